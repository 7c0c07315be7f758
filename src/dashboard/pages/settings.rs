//! A project's name, its alerts and its people.

use askama::Template;
use axum::response::{IntoResponse, Redirect};
use strum::IntoEnumIterator;
use synapsea_core::address::Address;

use crate::accounts::{Name, members, projects};
use crate::dashboard::ROOT;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Notice, Ui, render};
use crate::error::Error;
use crate::store::members::{Invitation, Member, Role};

#[derive(Template)]
#[template(path = "dashboard/settings.html")]
struct SettingsPage<'a> {
    ui: &'a Ui,
    members: Vec<Member>,
    invitations: Vec<Invitation>,
}

/// The name of a project or a key.
pub(super) fn name(ui: &Ui) -> Result<Name> {
    ui.field("name").parse().map_err(|_| Problem::invalid("problem-name"))
}

fn naming_problem(error: Error) -> Problem {
    match error {
        Error::Conflict(_) => Problem::invalid("problem-name-taken"),
        other => other.into(),
    }
}

pub async fn show(ui: Ui) -> Result {
    let members = members::list(ui.database(), ui.grant).await?;
    render(&SettingsPage { ui: &ui, members, invitations: members::invitations(ui.database(), ui.grant).await? })
}

pub async fn change(ui: Ui) -> Result {
    let alert_email = ui.parsed::<Address>("alert_email").map_err(|_| Problem::invalid("problem-address"))?;
    // Only an owner's form has the name.
    if ui.is_owner() {
        projects::rename(ui.database(), ui.grant, &name(&ui)?).await.map_err(naming_problem)?;
    }
    projects::set_alert_email(ui.database(), ui.grant, alert_email.as_ref()).await?;
    ui.done("/settings", ui.t("saved")).await
}

pub async fn create_project(ui: Ui) -> Result {
    let project = projects::create(ui.database(), ui.grant, &name(&ui)?).await.map_err(naming_problem)?;
    Ok(Redirect::to(&format!("{ROOT}/{}", project.id)).into_response())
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

pub async fn remove_member(ui: Ui) -> Result {
    members::remove(ui.database(), ui.grant, ui.id("member")?).await?;
    ui.done("/settings", ui.t("member-removed")).await
}
