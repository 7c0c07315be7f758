//! Checking a domain's DNS. Only a definite answer changes its status, and a check that nobody asked for takes it away
//! only after days.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use hyper::Request;
use jiff::Timestamp;
use synapsea_core::id::ProjectId;

use crate::config::Config;
use crate::error::Result;
use crate::net::http_client::HttpError;
use crate::net::records::{CheckedRecord, Expected, Purpose, Record, Senders, SpfNeeds, Status};
use crate::routing::Routing;
use crate::sending::alerts::{self, Alert};
use crate::sending::copy::{OPEN_PATH, has_own_links};
use crate::service::Service;
use crate::store::domain_checks::{CheckTimes, Conclusions, LastCheck};
use crate::store::domains::{Domain, TrackingDns};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE_WHILE_RECORDS_ARE_AWAITED: Duration = Duration::from_mins(15);
const ROUND: Duration = Duration::from_mins(1);
const CHECKS_AT_ONCE: usize = 8;
const LONGEST_PAUSE_WHILE_PENDING: Duration = Duration::from_hours(6);
const PAUSE_WHILE_VERIFIED: Duration = Duration::from_hours(24);
const PAUSE_WITHOUT_KEY: Duration = Duration::from_hours(1);
/// How long a verified domain stays so without its DKIM record. It outlasts a long weekend.
pub(super) const GRACE: Duration = Duration::from_hours(4 * 24);

/// A domain's DNS as of its latest check.
pub struct DnsFindings {
    /// The records to publish, each with what was found.
    pub records: Vec<CheckedRecord>,
    pub checked_at: Option<Timestamp>,
    /// When it stops being verified, unless its DKIM record is back by then.
    pub verified_until: Option<Timestamp>,
}

/// `hostname` is ours.
pub fn spf_needs(config: &Config, hostname: &str, senders: Senders) -> SpfNeeds {
    SpfNeeds {
        hostname: hostname.to_owned(),
        public_ips: config.public_ips.clone(),
        include: config.spf_include.clone(),
        senders,
    }
}

/// What the domain must publish.
pub fn expected(config: &Config, hostname: &str, routing: &Routing, domain: &Domain) -> Expected {
    Expected {
        domain: domain.name.clone(),
        key: domain.key.clone(),
        next_key: domain.next_key.clone(),
        return_path_domain: domain.return_path_domain(),
        tracking: domain.tracking_host().map(|host| (host, config.tracking_target(hostname))),
        spf: spf_needs(config, hostname, routing.senders_of(domain.project, &domain.name)),
    }
}

/// Whether something will change as soon as a check finds it published.
pub fn awaits_records(service: &Service, domain: &Domain) -> bool {
    !domain.verified
        || domain.next_key.is_some()
        || (domain.tracking_label.is_some() && !has_own_links(service, domain))
}

pub async fn findings(service: &Service, domain: &Domain) -> Result<DnsFindings> {
    let last = service.store.last_domain_check(domain.id).await?;
    let with_finding = |record: Record| {
        let mut checked = last.iter().flat_map(|last| &last.records);
        match checked.find(|checked| checked.record.purpose == record.purpose && checked.record.name == record.name) {
            Some(checked) if checked.record.value == record.value => CheckedRecord { record, ..checked.clone() },
            _ => CheckedRecord { record, status: Status::Unknown, found: Vec::new(), problem: None },
        }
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

/// Every required record makes a domain verified. Only the loss of its DKIM key, which is the proof of ownership,
/// undoes that: a mistake in SPF is shown, but does not stop all its mail.
pub(super) async fn check(service: &Service, domain: &Domain, grace: Duration) -> Result<()> {
    let mut records = expected(&service.config, &service.network.hostname, &service.routing(), domain)
        .check(&service.network.dns)
        .await;
    let next_name = domain.next_key.as_ref().map(|key| key.name_in(&domain.name));
    let has_found_next_key =
        records.iter().any(|one| Some(&one.record.name) == next_name.as_ref() && one.status == Status::Verified);
    if has_found_next_key {
        records.retain(|one| one.record.name != domain.dkim_name());
    }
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
    let cname = records.iter().find(|one| one.record.purpose == Purpose::Tracking).map(|one| one.status);
    let tracking_dns = match cname {
        Some(Status::Unknown) => domain.tracking_dns,
        Some(Status::Verified) if verified => probe_tracking_host(service, domain).await,
        _ => TrackingDns::Pending,
    };
    let conclusions = Conclusions { verified, has_found_next_key, tracking_dns };
    service.store.record_domain_check(domain, &LastCheck { at: now, records, key_missing_since }, &conclusions).await?;
    match (domain.verified, verified) {
        (false, true) => tracing::info!(domain = %domain.name, "a domain is now verified"),
        (true, false) => tracing::warn!(domain = %domain.name, "a domain is no longer verified; its queued mail waits"),
        _ => {}
    }
    Ok(())
}

/// Whether whatever ends TLS for us has a certificate for a host that points here.
async fn probe_tracking_host(service: &Service, domain: &Domain) -> TrackingDns {
    let config = &service.config;
    let base =
        domain.tracking_host().and_then(|host| config.public_url_at(&host)).filter(|_| config.is_public_url_secure());
    let Some(Ok(request)) = base.map(|base| Request::head(format!("{base}{OPEN_PATH}-")).body(Default::default()))
    else {
        return TrackingDns::Pointed;
    };
    match service.network.http.send(request, PROBE_TIMEOUT, 0).await {
        Ok(_) => TrackingDns::Secured,
        Err(HttpError::Tls(..)) => TrackingDns::Pointed,
        Err(_) if domain.tracking_dns == TrackingDns::Secured => TrackingDns::Secured,
        Err(_) => TrackingDns::Pointed,
    }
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
fn is_due(service: &Service, domain: &Domain, times: &CheckTimes, now: Timestamp) -> bool {
    let pause = match (domain.verified, times.key_missing_since) {
        (true, _) if awaits_records(service, domain) => PAUSE_WHILE_RECORDS_ARE_AWAITED,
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
            if times.get(&domain.id).is_some_and(|times| is_due(&service, domain, times, now)) {
                checks.push(check(&service, domain, GRACE));
            }
        }
        stream::iter(checks).buffer_unordered(CHECKS_AT_ONCE).count().await;
    }
}
