//! Inviting people, and removing them with their keys.

use askama::Template;
use synapsea_core::id::KeyId;

use crate::accounts::members;
use crate::dashboard::ROOT;
use crate::dashboard::problem::Result;
use crate::dashboard::ui::{Notice, Ui, render};
use crate::store::keys::ApiKey;
use crate::store::members::{Member, Role};

#[derive(Template)]
#[template(path = "dashboard/member_removal.html")]
struct RemovalPage<'a> {
    ui: &'a Ui,
    member: Member,
    /// Each with the name of its project, if that is not this one.
    keys: Vec<(ApiKey, Option<String>)>,
}

pub async fn invite(ui: Ui) -> Result {
    let token = members::invite(ui.database(), ui.grant, ui.parsed("role")?.unwrap_or(Role::Member)).await?;
    let link = format!("{}{ROOT}/join/{token}", ui.origin);
    ui.done("/settings", Notice::revealing(ui.t("invitation-created"), link)).await
}

pub async fn revoke_invitation(ui: Ui) -> Result {
    members::revoke_invitation(ui.database(), ui.grant, ui.id("invitation")?).await?;
    ui.done("/settings", ui.t("invitation-revoked")).await
}

pub async fn ask_before_removing(ui: Ui) -> Result {
    let (member, made) = members::removable(ui.database(), ui.grant, ui.id("member")?).await?;
    let mut keys = Vec::new();
    for key in made {
        let elsewhere = if key.project == ui.project.id { None } else { ui.database().project(key.project).await? };
        keys.push((key, elsewhere.map(|project| project.name)));
    }
    render(&RemovalPage { ui: &ui, member, keys })
}

/// A key is kept if the form has shown it, and its box has been cleared.
pub async fn remove(ui: Ui) -> Result {
    let shown = ui.fields.iter().filter(|(name, _)| name == "shown").filter_map(|(_, id)| id.parse().ok());
    let kept: Vec<KeyId> = shown.filter(|id: &KeyId| ui.field(&id.to_string()).is_empty()).collect();
    members::remove(ui.store(), ui.grant, ui.id("member")?, &kept).await?;
    ui.done("/settings", ui.t("member-removed")).await
}
