//! Inviting people, and removing them with their keys.

use askama::Template;
use synapsea_core::id::KeyId;
use url::{Host, Url};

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
    let role = ui.parsed("role")?.unwrap_or(Role::Member);
    let token = members::invite(ui.database(), ui.grant, role, ui.parsed("invitee")?).await?;
    let title =
        if role == Role::Owner && ui.uses_projects() { "owner-invitation-created" } else { "invitation-created" };
    ui.done("/settings", Notice::revealing(title, format!("{}{ROOT}/join/{token}", origin_for_others(&ui)))).await
}

/// A tunnel to this machine is of no use to anyone else. With a listener of its own, or under a path, the public URL
/// does not lead to the dashboard.
fn origin_for_others(ui: &Ui) -> &str {
    let is_local = |url: Url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => true,
    };
    let config = &ui.service.config;
    let has_the_dashboard =
        |url: &&str| config.tracking_listen.is_none() && Url::parse(url).is_ok_and(|url| url.path() == "/");
    match config.public_url.as_deref().filter(has_the_dashboard) {
        Some(public) if !ui.is_dev() && Url::parse(&ui.origin).is_ok_and(is_local) => public,
        _ => &ui.origin,
    }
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
