//! Sending domains: making their keys, and checking their DNS. Only a definite answer changes a domain's status, and a
//! check that nobody asked for takes it away only after days.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use synapsea_core::address::DomainName;
use synapsea_core::id::{DomainId, ProjectId};

use crate::config::Config;
use crate::error::{Error, Result, quoted};
use crate::grant::{Action, Grant};
use crate::keyring::random_text;
use crate::message::dkim;
use crate::net::records::{CheckedRecord, Expected, Purpose, Status};
use crate::routing::Routing;
use crate::sending::alerts::{self, Alert};
use crate::service::Service;
use crate::store::domains::{CheckTimes, Domain, LastCheck};

const MAX_PER_PROJECT: usize = 1000;
/// The return path, with its token, must fit SMTP's 254 octets.
const MAX_NAME: usize = 200;
const ROUND: Duration = Duration::from_mins(1);
const CHECKS_AT_ONCE: usize = 8;
const LONGEST_PAUSE_WHILE_PENDING: Duration = Duration::from_hours(6);
const PAUSE_WHILE_VERIFIED: Duration = Duration::from_hours(24);
const PAUSE_WITHOUT_KEY: Duration = Duration::from_hours(1);
/// How long a verified domain stays so without its DKIM record. It outlasts a long weekend.
const GRACE: Duration = Duration::from_hours(4 * 24);

/// A domain's DNS as of its latest check.
pub struct DnsFindings {
    /// The records to publish, each with what was found.
    pub records: Vec<CheckedRecord>,
    pub checked_at: Option<Timestamp>,
    /// When it stops being verified, unless its DKIM record is back by then.
    pub verified_until: Option<Timestamp>,
}

pub async fn find(service: &Service, grant: Grant, id: DomainId) -> Result<Arc<Domain>> {
    let project = grant.may(Action::Manage)?;
    service.store.refresh_directory().await?.domain(project, id).ok_or(Error::NotFound("domain"))
}

/// `None` leaves a setting as it is.
pub async fn set_tracking(
    service: &Service,
    grant: Grant,
    id: DomainId,
    opens: Option<bool>,
    clicks: Option<bool>,
) -> Result<()> {
    service.store.set_domain_tracking(grant.actor, &*find(service, grant, id).await?, opens, clicks).await?;
    Ok(())
}

pub async fn remove(service: &Service, grant: Grant, id: DomainId) -> Result<()> {
    service.store.remove_domain(grant.actor, &*find(service, grant, id).await?).await?;
    Ok(())
}

pub async fn add(service: &Service, grant: Grant, name: &str) -> Result<Arc<Domain>> {
    let project = grant.may(Action::Manage)?;
    let name = DomainName::parse(name.trim().trim_end_matches('.')).map_err(|problem| {
        Error::invalid("name", format!("is {}, which {problem}; write it like example.com", quoted(name)))
    })?;
    if name.as_str().len() > MAX_NAME {
        return Err(Error::invalid("name", format!("must have at most {MAX_NAME} characters")));
    }
    if service.store.directory().domains_of(project).len() >= MAX_PER_PROJECT {
        return Err(Error::Conflict(format!("a project can have {MAX_PER_PROJECT} domains; remove one first")));
    }
    let key = tokio::task::spawn_blocking(dkim::generate).await?.map_err(Error::ours)?;
    // A selector of its own, so that two projects or installations can send from one domain.
    let selector = format!("syn{}", &random_text()[..8]);
    let id =
        service.store.add_domain(grant.actor, project, &name, &selector, &key.public_key, &key.private_der).await?;
    find(service, grant, id.ok_or_else(|| Error::Conflict(format!("this project has the domain {name} already")))?)
        .await
}

/// What the domain must publish. `hostname` is ours.
pub fn expected(config: &Config, hostname: &str, routing: &Routing, domain: &Domain) -> Expected {
    Expected {
        domain: domain.name.clone(),
        selector: domain.selector.clone(),
        dkim_public_key: domain.public_key.clone(),
        hostname: hostname.to_owned(),
        public_ips: config.public_ips.clone(),
        senders: routing.senders_of(domain.project, &domain.name),
    }
}

pub async fn findings(service: &Service, domain: &Domain) -> Result<DnsFindings> {
    let last = service.store.last_domain_check(domain.id).await?;
    let with_finding = |record| {
        let checked = last.iter().flat_map(|last| &last.records).find(|checked| checked.record == record);
        checked.cloned().unwrap_or(CheckedRecord { record, status: Status::Unknown, found: Vec::new(), problem: None })
    };
    let records = expected(&service.config, &service.network.hostname, &service.routing(), domain).records();
    let key_missing_since = last.as_ref().and_then(|last| last.key_missing_since);
    Ok(DnsFindings {
        records: records.into_iter().map(with_finding).collect(),
        checked_at: last.as_ref().map(|last| last.at),
        verified_until: key_missing_since.filter(|_| domain.verified).map(|since| since + GRACE),
    })
}

/// The project's domains that had been verified and have lost their DKIM record.
pub async fn without_key(service: &Service, project: ProjectId) -> Result<Vec<Arc<Domain>>> {
    let times = service.store.domain_check_times(Some(project)).await?;
    let mut domains = service.store.directory().domains_of(project);
    domains.retain(|domain| times.get(&domain.id).is_some_and(|times| times.key_missing_since.is_some()));
    Ok(domains)
}

/// Looks the records up now, and gives the domain as it is after that.
pub async fn check(service: &Service, grant: Grant, id: DomainId) -> Result<Arc<Domain>> {
    check_with_grace(service, &*find(service, grant, id).await?, Duration::ZERO).await?;
    find(service, grant, id).await
}

/// Every required record makes a domain verified. Only the loss of its DKIM key, which is the proof of ownership,
/// undoes that: a mistake in SPF is shown, but does not stop all its mail.
async fn check_with_grace(service: &Service, domain: &Domain, grace: Duration) -> Result<()> {
    let records = expected(&service.config, &service.network.hostname, &service.routing(), domain)
        .check(&service.network.dns)
        .await;
    let (last, now) = (service.store.last_domain_check(domain.id).await?, service.clock.now());
    let known_missing_since = last.as_ref().and_then(|last| last.key_missing_since);
    let key = records.iter().find(|one| one.record.purpose == Purpose::Dkim).map_or(Status::Unknown, |key| key.status);
    let (verified, key_missing_since) = match (domain.verified, key) {
        (true, Status::Verified) => (true, None),
        (true, Status::Unknown) => (true, known_missing_since),
        (true, Status::Missing | Status::Wrong) => {
            let since = known_missing_since.unwrap_or(now);
            (now < since + grace, Some(since))
        }
        (false, _) if records.iter().all(|one| !one.record.required || one.status == Status::Verified) => (true, None),
        (false, _) => (false, known_missing_since),
    };
    if let Some(until) =
        key_missing_since.filter(|_| verified && known_missing_since.is_none()).map(|since| since + grace)
    {
        let email = alerts::send(service, domain.project, warning(domain, last.map(|last| last.at), until)).await?;
        tracing::warn!(domain = %domain.name, %until, email, "a domain has lost its DKIM record, and will stop sending");
    }
    service.store.record_domain_check(domain, &LastCheck { at: now, records, key_missing_since }, verified).await?;
    match (domain.verified, verified) {
        (false, true) => tracing::info!(domain = %domain.name, "a domain is now verified"),
        (true, false) => tracing::warn!(domain = %domain.name, "a domain is no longer verified; its queued mail waits"),
        _ => {}
    }
    Ok(())
}

/// The check before names the loss, so two nodes that find it at once send one alert.
fn warning(domain: &Domain, check_before: Option<Timestamp>, until: Timestamp) -> Alert {
    Alert {
        key: format!("synapsea alert: {} lost its key after {}", domain.id, check_before.unwrap_or_default()),
        subject: format!("The DKIM record of {} is gone", domain.name),
        text: format!(
            "DNS no longer has this domain's key at {}, so receivers cannot check its mail.\n\n\
             Publish the record again; the dashboard's Domains page has it. If it is still missing at {until:.0}, \
             the domain stops being verified, and new mail from it fails.\n",
            domain.dkim_name()
        ),
    }
}

/// A pending domain is checked each minute at first, and more rarely as it ages.
fn is_due(domain: &Domain, times: &CheckTimes, now: Timestamp) -> bool {
    let pause = match (domain.verified, times.key_missing_since) {
        (true, None) => PAUSE_WHILE_VERIFIED,
        (true, Some(_)) => PAUSE_WITHOUT_KEY,
        (false, since) => {
            let pending_for = now.duration_since(since.unwrap_or(domain.id.created_at()));
            (Duration::try_from(pending_for).unwrap_or_default() / 30).min(LONGEST_PAUSE_WHILE_PENDING)
        }
    };
    times.checked_at.is_none_or(|last| last + pause <= now)
}

pub async fn keep_checking(service: Arc<Service>) {
    loop {
        service.clock.sleep(ROUND).await;
        // Whatever fails here has been logged, and is still due in the next round.
        let times = service.store.domain_check_times(None).await.unwrap_or_default();
        let (domains, now) = (service.store.directory().all_domains(), service.clock.now());
        let mut checks = Vec::new();
        for domain in &domains {
            if times.get(&domain.id).is_some_and(|times| is_due(domain, times, now)) {
                checks.push(check_with_grace(&service, domain, GRACE));
            }
        }
        stream::iter(checks).buffer_unordered(CHECKS_AT_ONCE).count().await;
    }
}
