//! Sending domains: the records to publish, and what DNS says of each.

use std::sync::Arc;

use askama::Template;

use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Ui, render};
use crate::domains::{self, DnsFindings};
use crate::error::Error;
use crate::net::records::Status;
use crate::store::domains::{Domain, status};

/// While someone watches a pending domain, it is checked this often.
const WATCHED_PAUSE: jiff::SignedDuration = jiff::SignedDuration::from_secs(10);

#[derive(Template)]
#[template(path = "dashboard/domains.html")]
struct ListPage<'a> {
    ui: &'a Ui,
    domains: Vec<Arc<Domain>>,
}

#[derive(Template)]
#[template(path = "dashboard/domain.html")]
struct DomainPage<'a> {
    ui: &'a Ui,
    domain: Arc<Domain>,
    findings: DnsFindings,
    /// If another project has a domain in this one's zone, that project's name, or nothing if the visitor is no member.
    rival: Option<Option<String>>,
}

pub async fn list(ui: Ui) -> Result {
    let mut domains = ui.store().refresh_directory().await?.domains_of(ui.project.id);
    domains.sort_by_key(|domain| domain.id);
    render(&ListPage { ui: &ui, domains })
}

/// The page itself never waits for DNS; the script's refreshes do.
pub async fn show(ui: Ui) -> Result {
    let mut domain = domains::find(&ui.service, ui.grant, ui.id("domain")?).await?;
    let mut findings = domains::findings(&ui.service, &domain).await?;
    if ui.is_script && !domain.verified && findings.checked_at.is_none_or(|at| at + WATCHED_PAUSE <= ui.now()) {
        domain = domains::check(&ui.service, ui.grant, domain.id).await?;
        findings = domains::findings(&ui.service, &domain).await?;
    }
    let all = ui.store().directory().all_domains();
    let mut rival = None;
    if let Some(other) = domain.rival(all.iter().map(Arc::as_ref)) {
        let is_open = ui.database().role_in(&ui.member, other.project).await?.is_some();
        rival = Some(ui.database().project(other.project).await?.filter(|_| is_open).map(|project| project.name));
    }
    render(&DomainPage { ui: &ui, domain, findings, rival })
}

pub async fn add(ui: Ui) -> Result {
    let domain = domains::add(&ui.service, ui.grant, ui.field("name")).await.map_err(|error| match error {
        Error::Conflict(detail) => Problem::invalid("problem-domain-taken").because(detail),
        other => other.into(),
    })?;
    ui.done(&format!("/domains/{}", domain.id), ui.t("domain-added")).await
}

pub async fn check(ui: Ui) -> Result {
    let domain = domains::check(&ui.service, ui.grant, ui.id("domain")?).await?;
    let finding = if domain.verified { "domain-found-verified" } else { "domain-found-pending" };
    ui.done(&format!("/domains/{}", domain.id), ui.t(finding)).await
}

pub async fn set_tracking(ui: Ui) -> Result {
    let (id, is_on) = (ui.id("domain")?, |name| Some(!ui.field(name).is_empty()));
    domains::set_tracking(&ui.service, ui.grant, id, is_on("opens"), is_on("clicks")).await?;
    ui.done(&format!("/domains/{id}"), ui.t("saved")).await
}

pub async fn remove(ui: Ui) -> Result {
    domains::remove(&ui.service, ui.grant, ui.id("domain")?).await?;
    ui.done("/domains", ui.t("domain-removed")).await
}
