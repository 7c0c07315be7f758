//! A project's name and its alerts, with the list of its people.

use askama::Template;
use strum::IntoEnumIterator;
use synapsea_core::address::Address;

use crate::accounts::projects::{self, Changes};
use crate::accounts::{Name, members};
use crate::dashboard::edits::{Stored, optional};
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Ui, render};
use crate::sending::alerts;
use crate::store::members::{Invitation, Member, Role};

#[derive(Template)]
#[template(path = "dashboard/settings.html")]
struct SettingsPage<'a> {
    ui: &'a Ui,
    members: Vec<Member>,
    invitations: Vec<Invitation>,
}

impl SettingsPage<'_> {
    fn can_send_alerts(&self) -> bool {
        let to = self.ui.project.alert_email.as_deref().unwrap_or(&self.ui.member.email);
        Address::parse(to).is_ok_and(|to| alerts::sender(&self.ui.service, self.ui.project.id, &to).is_some())
    }
}

/// Only an owner's form has the name.
fn stored(ui: &Ui) -> Stored {
    let mut fields = vec![("alert_email", optional(ui.project.alert_email.as_ref()))];
    fields.extend(ui.is_owner().then(|| ("name", ui.project.name.clone())));
    Stored(fields)
}

/// The name of a project or a key.
pub(super) fn name(ui: &Ui) -> Result<Name> {
    ui.field("name").parse().map_err(|_| Problem::invalid("problem-name"))
}

pub async fn show(ui: Ui) -> Result {
    let members = members::list(ui.database(), ui.grant).await?;
    render(&SettingsPage { ui: &ui, members, invitations: members::invitations(ui.database(), ui.grant).await? })
}

pub async fn change(mut ui: Ui) -> Result {
    let now = stored(&ui);
    ui.merge(now)?;
    let alert_email =
        ui.parsed::<Address>("alert_email").map_err(|_| Problem::invalid("problem-address").in_field("alert_email"))?;
    let name = if ui.is_owner() { Some(name(&ui)?) } else { None };
    projects::change(&ui.service, ui.grant, Changes { name, alert_email: Some(alert_email), ..Changes::default() })
        .await?;
    ui.done("/settings", ui.t("saved")).await
}
