//! The audit log, for owners.

use askama::Template;

use crate::accounts::audit;
use crate::dashboard::listing::Pager;
use crate::dashboard::problem::Result;
use crate::dashboard::ui::{Ui, render};
use crate::dashboard::visitor::Visitor;
use crate::store::NO_PROJECT;
use crate::store::audit::{AuditEntry, Change};

#[derive(Template)]
#[template(path = "dashboard/audit.html")]
struct ListPage<'a> {
    ui: &'a Ui,
    entries: Vec<AuditEntry>,
    pager: Pager,
}

impl ListPage<'_> {
    fn target_name(&self, entry: &AuditEntry) -> String {
        let is_a_role =
            matches!(entry.change, Change::InvitationCreated | Change::InvitationRevoked | Change::MemberJoined);
        if is_a_role { self.ui.word("role", &entry.target_name).to_string() } else { entry.target_name.clone() }
    }
}

impl Visitor {
    /// Whoever has acted, or has made a key.
    pub fn actor(&self, name: &str) -> String {
        match name {
            "operator" => self.t("command-line").to_string(),
            "synapsea" => "Synapsea".to_owned(),
            other => other.to_owned(),
        }
    }
}

pub async fn list(ui: Ui) -> Result {
    let scope = if ui.field("scope") == "project" { ui.project.id } else { NO_PROJECT };
    let (grant, paging) = (ui.grant.moved_to(scope)?, ui.paging()?);
    let page = audit::list(ui.database(), grant, paging).await?;
    render(&ListPage { ui: &ui, pager: ui.pager(paging, &page, |entry| entry.id.0), entries: page.items })
}
