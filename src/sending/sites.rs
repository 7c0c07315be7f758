//! Looking up where a domain's mail goes: its MX records, its MTA-STS policy and the first addresses.

use std::sync::Arc;
use std::time::{Duration, Instant};

use synapsea_core::address::DomainName;

use crate::cache::{self, Cache};
use crate::service::{SITE_MEMORY, Service};
use crate::store;
use crate::transport::{Site, SmtpResult};
use synapsea_core::mta_sts::Policy;

/// A lookup of this age is as good as a new one.
const FRESH: Duration = Duration::from_secs(1);
/// After a failure that took longer than `SLOW`, the domain's other mail does not wait to be told the same.
const SLOW: Duration = Duration::from_secs(2);
const FAILURE_MEMORY: Duration = Duration::from_secs(5);

/// The site, or what the attempt comes to without one.
pub type Found = Result<Arc<Site>, SmtpResult>;

pub fn recent(service: &Service, domain: &DomainName) -> Option<Arc<Site>> {
    no_older_than(SITE_MEMORY, service, domain)
}

fn no_older_than(age: Duration, service: &Service, domain: &DomainName) -> Option<Arc<Site>> {
    let (site, found_at) = service.network.sites.get(domain)?;
    (service.clock.instant() < found_at + age).then_some(site)
}

pub struct Lookups {
    /// By the domain and the canary name, which a failure may quote.
    slow_failures: Cache<(DomainName, String), (SmtpResult, Instant)>,
}

impl Lookups {
    pub fn new() -> Self {
        Self { slow_failures: cache::of_recent(4096, FAILURE_MEMORY) }
    }

    /// `canary_name` is a name that is known to have a TXT record.
    pub async fn site(&self, service: &Service, domain: &DomainName, canary_name: &str) -> store::Result<Found> {
        if let Some(site) = no_older_than(FRESH, service, domain) {
            return Ok(Ok(site));
        }
        let (key, began) = ((domain.clone(), canary_name.to_owned()), service.clock.instant());
        if let Some((failure, _)) = self.slow_failures.get(&key).filter(|(_, at)| began < *at + FAILURE_MEMORY) {
            return Ok(Err(failure));
        }
        // Boxed, so that a delivery does not carry the state of these lookups.
        let found = Box::pin(look_up(service, domain, canary_name)).await?.map(Arc::new);
        let now = service.clock.instant();
        match &found {
            Ok(site) => {
                service.network.rates.learn(domain, &site.provider);
                service.network.sites.insert(domain.clone(), (site.clone(), now));
            }
            Err(failure) if failure.is_deferred() && now > began + SLOW => {
                self.slow_failures.insert(key, (failure.clone(), now));
            }
            Err(_) => {}
        }
        Ok(found)
    }
}

async fn look_up(service: &Service, domain: &DomainName, canary_name: &str) -> store::Result<Result<Site, SmtpResult>> {
    let transport = &service.network.transport;
    let records = match transport.mail_hosts(domain, Some(canary_name)).await {
        Ok(records) => records,
        Err(failure) => return Ok(Err(failure)),
    };
    // Few domains have a policy, so the addresses do not wait for it.
    let (policy, site) = tokio::join!(policy_of(service, domain), transport.site(domain, &records, None));
    match policy? {
        Some(policy) => Ok(transport.site(domain, &records, Some(&policy)).await),
        None => Ok(site),
    }
}

/// From the database, unless the domain announces a newer one.
async fn policy_of(service: &Service, domain: &DomainName) -> store::Result<Option<Policy>> {
    let stored = service.store.policy(domain).await?;
    let current = service.network.transport.current_policy(domain, stored.clone(), service.clock.now()).await;
    if let Some(fetched) = current.as_ref().filter(|_| current != stored) {
        service.store.keep_policy(domain, fetched).await?;
    }
    Ok(current.and_then(|current| current.policy()))
}
