//! Adding, moving and removing the rules on the Routes page.

use super::routes::{is_for_all_mail, problem};
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Owner, Ui};
use crate::error::Error;
use crate::routes;
use crate::store::routes::StoredRule;

pub async fn add(Owner(ui): Owner) -> Result {
    let chosen = ui.fields.iter().filter(|(field, name)| field == "routes" && !name.is_empty());
    let rule = StoredRule {
        project: ui.parsed("of_project")?,
        from_domain: ui.parsed("from_domain")?,
        to_domain: ui.parsed("to_domain")?,
        to_provider: ui.parsed("to_provider")?,
        list: ui.parsed("list")?,
        routes: chosen.map(|(_, name)| name.clone()).collect(),
        reroute_blocked: !ui.field("reroute_blocked").is_empty(),
    };
    // After a rule for all mail it would never be reached.
    let insert = |rules: &mut Vec<StoredRule>, _| {
        rules.insert(rules.iter().position(is_for_all_mail).unwrap_or(rules.len()), rule);
        Ok(())
    };
    routes::change_rules(&ui.service, ui.grant, insert).await.map_err(problem)?;
    ui.done("/routes", ui.t("saved")).await
}

pub async fn raise(Owner(ui): Owner) -> Result {
    change_one(&ui, |rules, index| rules.swap(index, index.saturating_sub(1))).await
}

pub async fn remove(Owner(ui): Owner) -> Result {
    change_one(&ui, |rules, index| {
        rules.remove(index);
    })
    .await
}

/// A rule is named by its place, which holds only while the rules are as the page showed them.
async fn change_one(ui: &Ui, change: fn(&mut Vec<StoredRule>, usize)) -> Result {
    let (index, shown) = (ui.parsed::<usize>("index")?, ui.parsed::<i64>("revision")?);
    let if_unchanged = |rules: &mut Vec<StoredRule>, revision| {
        let index = index.filter(|&index| index < rules.len() && shown == Some(revision));
        change(rules, index.ok_or_else(|| Error::Conflict("the rules have changed".into()))?);
        Ok(())
    };
    routes::change_rules(&ui.service, ui.grant, if_unchanged).await.map_err(|error| match error {
        Error::Conflict(_) => Problem::invalid("problem-rules-changed"),
        other => problem(other),
    })?;
    ui.done("/routes", ui.t("saved")).await
}
