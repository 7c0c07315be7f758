//! The list of templates, and making and removing one.

use askama::Template;
use strum::IntoEnumIterator;

use super::{compose, settings};
use crate::dashboard::problem::Result;
use crate::dashboard::ui::{Ui, render};
use crate::store::templates::Summary;
use crate::templates::starters::{self, Starter};
use crate::templates::{self, Changes};

#[derive(Template)]
#[template(path = "dashboard/templates.html")]
struct ListPage<'a> {
    ui: &'a Ui,
    templates: Vec<Summary>,
}

impl Summary {
    /// Its status, which tells a published template with a newer draft from one without.
    pub(super) fn standing(&self) -> &'static str {
        if self.version.is_some() && self.has_unpublished_changes { "changed" } else { self.status() }
    }
}

pub async fn list(ui: Ui) -> Result {
    let mut templates = templates::list(&ui.service, ui.grant).await?;
    templates.sort_by_cached_key(|template| (template.name.to_lowercase(), template.id));
    render(&ListPage { ui: &ui, templates })
}

pub async fn create(ui: Ui) -> Result {
    let changes = Changes {
        name: Some(settings::name(&ui)?.as_str().to_owned()),
        alias: Some(ui.parsed("alias")?),
        from: Some(Some(compose::suggestion(&ui).from)),
        ..Changes::default()
    };
    let id = match ui.parsed::<Starter>("starter")? {
        Some(starter) => {
            let language = ui.parsed("language")?.unwrap_or(ui.language);
            starters::add(&ui.service, ui.grant, starter, language, changes, ui.t("shared-layout").to_string()).await?
        }
        None => templates::create(&ui.service, ui.grant, changes).await?,
    };
    ui.done(&format!("/templates/{id}"), ui.t("template-created")).await
}

pub async fn duplicate(ui: Ui) -> Result {
    let id = templates::duplicate(&ui.service, ui.grant, ui.field("template")).await?;
    ui.done(&format!("/templates/{id}"), ui.t("template-created")).await
}

pub async fn remove(ui: Ui) -> Result {
    templates::remove(&ui.service, ui.grant, ui.field("template")).await?;
    ui.done("/templates", ui.t("template-removed")).await
}
