//! A project's name, its alerts and its people. Only an owner changes who has access, or makes projects.

use askama::Template;
use axum::response::{IntoResponse, Redirect};
use strum::IntoEnumIterator;
use synapsea_core::address::Address;
use synapsea_core::id::MemberId;

use crate::dashboard::ROOT;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Notice, Ui, render};
use crate::store::members::{Invitation, Member, Role};
use crate::store::projects::parse_name;

const NAME_TAKEN: Problem = Problem::invalid("problem-name-taken");

#[derive(Template)]
#[template(path = "dashboard/settings.html")]
struct SettingsPage<'a> {
    ui: &'a Ui,
    members: Vec<Member>,
    invitations: Vec<Invitation>,
}

/// The name of a project or a key.
pub(super) fn name(ui: &Ui) -> Result<String> {
    parse_name(ui.field("name")).map_err(|_| Problem::invalid("problem-name"))
}

pub async fn show(ui: Ui) -> Result {
    let members = ui.database().members_of(ui.project.id).await?;
    render(&SettingsPage { ui: &ui, members, invitations: ui.database().invitations_to(ui.project.id).await? })
}

pub async fn change(ui: Ui) -> Result {
    let alert_email = ui.parsed::<Address>("alert_email").map_err(|_| Problem::invalid("problem-address"))?;
    if ui.is_owner() && !ui.database().rename_project(ui.project.id, &name(&ui)?).await? {
        return Err(NAME_TAKEN);
    }
    ui.database().set_alert_email(ui.project.id, alert_email.as_ref().map(Address::as_str)).await?;
    ui.done("/settings", ui.t("saved")).await
}

pub async fn create_project(ui: Ui) -> Result {
    ui.require_owner()?;
    let name = name(&ui)?;
    if ui.projects.iter().any(|project| project.name == name) {
        return Err(NAME_TAKEN);
    }
    Ok(Redirect::to(&format!("{ROOT}/{}", ui.database().ensure_project(&name).await?.id)).into_response())
}

pub async fn invite(ui: Ui) -> Result {
    ui.require_owner()?;
    let role = ui.parsed("role")?.unwrap_or(Role::Member);
    let token = ui.database().invite(role, Some((ui.member.id, ui.project.id))).await?;
    ui.done("/settings", Notice::revealing(ui.t("invitation-created"), format!("{}{ROOT}/join/{token}", ui.origin)))
        .await
}

pub async fn revoke_invitation(ui: Ui) -> Result {
    ui.require_owner()?;
    if !ui.database().revoke_invitation(ui.project.id, ui.id("invitation")?).await? {
        return Err(Problem::NOT_FOUND);
    }
    ui.done("/settings", ui.t("invitation-revoked")).await
}

/// Nobody removes themselves, so there is always an owner.
pub async fn remove_member(ui: Ui) -> Result {
    ui.require_owner()?;
    let (id, members) = (ui.id::<MemberId>("member")?, ui.database().members_of(ui.project.id).await?);
    if id == ui.member.id || members.iter().all(|member| member.id != id) {
        return Err(Problem::NOT_FOUND);
    }
    ui.database().remove_member(id, ui.project.id, ui.member.id).await?;
    ui.done("/settings", ui.t("member-removed")).await
}
