//! Sending domains: making their keys, and checking their DNS. Only a definite answer changes a domain's status.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use synapsea_core::address::DomainName;
use synapsea_core::id::{DomainId, ProjectId};

use crate::config::Config;
use crate::error::{Error, Result, quoted};
use crate::keyring::random_text;
use crate::message::dkim;
use crate::net::records::{Checked, Expected, Purpose, Status};
use crate::service::Service;
use crate::store::domains::Domain;

const MAX_PER_PROJECT: usize = 1000;
/// The return path, with its token, must fit SMTP's 254 octets.
const MAX_NAME: usize = 200;
const ROUND: Duration = Duration::from_mins(1);
const LONGEST_PAUSE: Duration = Duration::from_hours(6);

pub async fn find(service: &Service, project: ProjectId, id: DomainId) -> Result<Arc<Domain>> {
    service.store.refresh_directory().await?.domain(project, id).cloned().ok_or(Error::NotFound("domain"))
}

pub async fn add(service: &Service, project: ProjectId, name: &str) -> Result<Arc<Domain>> {
    let name = DomainName::parse(name.trim().trim_end_matches('.')).map_err(|problem| {
        Error::invalid("name", format!("is {}, which {problem}; write it like example.com", quoted(name)))
    })?;
    if name.as_str().len() > MAX_NAME {
        return Err(Error::invalid("name", format!("must have at most {MAX_NAME} characters")));
    }
    if service.store.directory().domains_of(project).count() >= MAX_PER_PROJECT {
        return Err(Error::Conflict(format!("a project can have {MAX_PER_PROJECT} domains; remove one first")));
    }
    let key = tokio::task::spawn_blocking(dkim::generate).await?.map_err(Error::ours)?;
    // A selector of its own, so that two projects or installations can send from one domain.
    let selector = format!("syn{}", &random_text()[..8]);
    let id = service.store.add_domain(project, &name, &selector, &key).await?;
    find(service, project, id.ok_or_else(|| Error::Conflict(format!("this project has the domain {name} already")))?)
        .await
}

/// What the domain must publish. `hostname` is ours.
pub fn expected(config: &Config, hostname: &str, domain: &Domain) -> Expected {
    Expected {
        domain: domain.name.clone(),
        selector: domain.selector.clone(),
        dkim_public_key: domain.public_key.clone(),
        hostname: hostname.to_owned(),
        public_ips: config.public_ips.clone(),
        through_relay: config.relay_url.is_some(),
    }
}

/// The records to publish, each with what the latest check found, and when that was.
pub async fn records(service: &Service, domain: &Domain) -> Result<(Vec<Checked>, Option<Timestamp>)> {
    let last = service.store.last_domain_check(domain.id).await?;
    let with_finding = |record| {
        let checked = last.iter().flat_map(|last| &last.records).find(|checked| checked.record == record);
        checked.cloned().unwrap_or(Checked { record, status: Status::Unknown, found: Vec::new(), problem: None })
    };
    let records = expected(&service.config, &service.network.hostname, domain).records();
    Ok((records.into_iter().map(with_finding).collect(), last.as_ref().map(|last| last.at)))
}

/// Looks the records up now, and gives the domain as it is after that.
pub async fn check(service: &Service, domain: &Domain) -> Result<Arc<Domain>> {
    let checked = expected(&service.config, &service.network.hostname, domain).check(&service.network.dns).await;
    service.store.record_domain_check(domain.id, &checked, verdict(&checked, domain.verified)).await?;
    find(service, domain.project, domain.id).await
}

/// Every required record makes a domain verified. Only the loss of its DKIM key, which is the proof of ownership,
/// undoes that: a mistake in SPF is shown, but does not fail all its mail.
fn verdict(checked: &[Checked], was_verified: bool) -> Option<bool> {
    let mut deciding = checked.iter().filter(|one| one.record.required);
    if was_verified {
        let key = deciding.find(|one| one.record.purpose == Purpose::Dkim)?;
        return (key.status != Status::Unknown).then_some(key.status == Status::Verified);
    }
    Some(deciding.all(|one| one.status == Status::Verified))
}

/// Checks pending domains: each minute at first, and more rarely as they age.
pub async fn keep_checking(service: Arc<Service>) {
    loop {
        service.clock.sleep(ROUND).await;
        for domain in service.store.directory().all_domains().filter(|domain| !domain.verified) {
            let now = service.clock.now();
            let pause = (now.duration_since(domain.id.created_at()).unsigned_abs() / 30).min(LONGEST_PAUSE);
            let last = service.store.last_domain_check(domain.id).await;
            if last.is_ok_and(|last| last.is_none_or(|last| last.at + pause <= now))
                && check(&service, domain).await.is_ok_and(|domain| domain.verified)
            {
                tracing::info!(domain = %domain.name, "a domain is now verified");
            }
        }
    }
}
