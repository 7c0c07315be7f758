//! The MTA-STS policy for an attempt: from memory, else from the database, else from the domain.

use std::sync::Arc;
use std::time::Duration;

use synapsea_core::address::DomainName;

use crate::net::expiring::Expiring;
use crate::service::Service;
use crate::store;
use crate::transport::mta_sts::Policy;

const MEMORY: Duration = Duration::from_mins(1);

pub struct Policies(Expiring<DomainName, Option<Arc<Policy>>>);

impl Policies {
    pub fn new() -> Self {
        Self(Expiring::new(10_000))
    }

    /// A retry looks afresh: it may be the old policy that stood in its way (RFC 8461 §5.1).
    pub async fn of(
        &self,
        service: &Service,
        domain: &DomainName,
        is_retry: bool,
    ) -> store::Result<Option<Arc<Policy>>> {
        if let Some(known) = self.0.get(domain).filter(|_| !is_retry) {
            return Ok(known);
        }
        let stored = service.store.policy(domain).await?;
        let current = service.network.transport.current_policy(domain, stored.clone(), service.clock.now()).await;
        if let Some(fetched) = current.as_ref().filter(|_| current != stored) {
            service.store.keep_policy(domain, fetched).await?;
        }
        let policy = current.and_then(|current| current.policy()).map(Arc::new);
        self.0.insert(domain.clone(), policy.clone(), MEMORY);
        Ok(policy)
    }
}
