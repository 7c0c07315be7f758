//! A project's name and its alerts, with the list of its people.

use askama::Template;
use strum::IntoEnumIterator;
use synapsea_core::address::Address;

use crate::accounts::projects::{self, Changes};
use crate::accounts::{Name, members};
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Ui, render};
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

pub async fn show(ui: Ui) -> Result {
    let members = members::list(ui.database(), ui.grant).await?;
    render(&SettingsPage { ui: &ui, members, invitations: members::invitations(ui.database(), ui.grant).await? })
}

pub async fn change(ui: Ui) -> Result {
    let alert_email = ui.parsed::<Address>("alert_email").map_err(|_| Problem::invalid("problem-address"))?;
    // Only an owner's form has the name.
    let name = if ui.is_owner() { Some(name(&ui)?) } else { None };
    projects::change(&ui.service, ui.grant, Changes { name, alert_email: Some(alert_email), ..Changes::default() })
        .await?;
    ui.done("/settings", ui.t("saved")).await
}
