//! Sending domains: the records to publish, and what DNS says of each.

use std::sync::Arc;

use askama::Template;
use jiff::Timestamp;

use crate::dashboard::edits::{Stored, checkbox, optional};
use crate::dashboard::language::Phrase;
use crate::dashboard::problem::{Problem, Result};
use crate::dashboard::ui::{Ui, render};
use crate::domains::{self, DnsFindings, TrackingChanges};
use crate::error::Error;
use crate::net::download::download;
use crate::net::records::{Purpose, Status, zone_file};
use crate::sending::copy::has_own_links;
use crate::store::domains::{Domain, TrackingDns, status};

/// While someone watches a domain that awaits its records, it is checked this often.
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

impl DomainPage<'_> {
    fn stored(&self) -> Stored {
        stored(&self.domain)
    }

    fn is_watched(&self) -> bool {
        domains::awaits_records(&self.ui.service, &self.domain)
    }

    fn retired(&self) -> Option<(String, Timestamp)> {
        domains::retired_record(&self.domain)
    }

    fn tracking_host(&self) -> Option<Phrase> {
        let key = match self.domain.tracking_dns {
            _ if has_own_links(&self.ui.service, &self.domain) => "tracking-host-in-use",
            TrackingDns::Pending => "tracking-host-pending",
            TrackingDns::Pointed | TrackingDns::Secured => "tracking-host-needs-certificate",
        };
        Some(self.ui.t(key).with("host", self.domain.tracking_host()?))
    }
}

fn stored(domain: &Domain) -> Stored {
    Stored(vec![
        ("opens", checkbox(domain.open_tracking)),
        ("clicks", checkbox(domain.click_tracking)),
        ("tracking_subdomain", optional(domain.tracking_label.as_ref())),
    ])
}

/// Whether a record that it needs was found missing or wrong.
fn is_faulty(findings: &DnsFindings) -> bool {
    findings.records.iter().any(|one| one.record.required && matches!(one.status, Status::Missing | Status::Wrong))
}

fn problem(error: Error) -> Problem {
    match error {
        Error::Conflict(detail) => Problem::invalid("problem-domain-taken").because(detail),
        other => other.into(),
    }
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
    let is_due = findings.checked_at.is_none_or(|at| at + WATCHED_PAUSE <= ui.now());
    if ui.is_script && is_due && domains::awaits_records(&ui.service, &domain) {
        domain = domains::check_in_passing(&ui.service, ui.grant, domain.id).await?;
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
    let (name, return_path) = (ui.field("name"), Some(ui.field("custom_return_path")));
    let domain =
        domains::add(&ui.service, ui.grant, name, return_path, TrackingChanges::default()).await.map_err(problem)?;
    ui.done(&format!("/domains/{}", domain.id), ui.t("domain-added")).await
}

pub async fn check(ui: Ui) -> Result {
    let domain = domains::check(&ui.service, ui.grant, ui.id("domain")?).await?;
    let findings = domains::findings(&ui.service, &domain).await?;
    let finding = match domain.verified {
        _ if findings.records.iter().any(|one| one.status == Status::Unknown) => "domain-found-nothing",
        true if is_faulty(&findings) => "domain-found-faulty",
        true if !domains::awaits_records(&ui.service, &domain) => "domain-found-verified",
        _ => "domain-found-pending",
    };
    ui.done(&format!("/domains/{}", domain.id), ui.t(finding)).await
}

pub async fn zone(ui: Ui) -> Result {
    let domain = domains::find(&ui.service, ui.grant, ui.id("domain")?).await?;
    Ok(download(
        &format!("{}.zone.txt", domain.name),
        zone_file(&domains::findings(&ui.service, &domain).await?.records),
    ))
}

pub async fn set_tracking(mut ui: Ui) -> Result {
    let domain = domains::find(&ui.service, ui.grant, ui.id("domain")?).await?;
    ui.merge(stored(&domain))?;
    let is_on = |name| Some(!ui.field(name).is_empty());
    let subdomain = Some(ui.field("tracking_subdomain").to_owned());
    let changes = TrackingChanges { opens: is_on("opens"), clicks: is_on("clicks"), subdomain };
    domains::set_tracking(&ui.service, ui.grant, domain.id, changes).await?;
    ui.done(&format!("/domains/{}", domain.id), ui.t("saved")).await
}

pub async fn rotate_dkim(ui: Ui) -> Result {
    let id = ui.id("domain")?;
    domains::rotate_dkim(&ui.service, ui.grant, id).await?;
    ui.done(&format!("/domains/{id}"), ui.t("dkim-rotating")).await
}

pub async fn remove(ui: Ui) -> Result {
    domains::remove(&ui.service, ui.grant, ui.id("domain")?).await?;
    ui.done("/domains", ui.t("domain-removed")).await
}
