//! A site: the hosts that take a domain's mail, looked up as far as the first address to try.

use std::net::IpAddr;
use std::sync::Arc;

use synapsea_core::address::{DomainName, registrable_domain};
use synapsea_core::mta_sts::{Mode, Policy};
use synapsea_core::verdict::Reason;

use super::direct::summarise;
use super::{Egress, SmtpResult, Transport, provider_of};
use crate::net::dns::Mx;

#[derive(Debug)]
pub struct Site {
    /// The registrable domains of all its MX hosts. A stranger who names a provider's host beside their own has a
    /// site of their own.
    pub name: Arc<str>,
    pub provider: Arc<str>,
    /// The first to be tried.
    pub address: IpAddr,
    /// In the order to try them, from the first that has an address.
    pub(super) hosts: Vec<String>,
    /// Of the first host.
    pub(super) addresses: Vec<IpAddr>,
    /// What was wrong with the hosts before that.
    pub(super) failures: Vec<SmtpResult>,
    /// Whether MTA-STS demands a valid certificate.
    pub(super) is_verified: bool,
}

impl Transport {
    /// `records` are those of [`Self::mail_hosts`].
    pub async fn site(&self, domain: &DomainName, records: &[Mx], policy: Option<&Policy>) -> Result<Site, SmtpResult> {
        let mut operators: Vec<&str> =
            records.iter().map(|mx| registrable_domain(&mx.host).unwrap_or(domain.as_str())).collect();
        operators.sort_unstable();
        operators.dedup();

        let policy = policy.filter(|policy| policy.mode == Mode::Enforce);
        // RFC 8461 §5.1: a host outside the policy counts as unreachable.
        let mut usable: Vec<&Mx> =
            records.iter().filter(|mx| policy.is_none_or(|policy| policy.allows(&mx.host))).collect();
        fastrand::shuffle(&mut usable);
        usable.sort_by_key(|mx| mx.preference);

        let mut failures = Vec::new();
        for (place, mx) in usable.iter().enumerate() {
            match self.mail_addresses(&mx.host).await {
                Ok(addresses) => {
                    return Ok(Site {
                        name: operators.join(" ").into(),
                        provider: provider_of(domain, records),
                        address: addresses[0],
                        hosts: usable[place..].iter().map(|mx| mx.host.clone()).collect(),
                        addresses,
                        failures,
                        is_verified: policy.is_some(),
                    });
                }
                Err(failure) => failures.push(failure),
            }
        }
        Err(summarise(failures).unwrap_or_else(|| {
            SmtpResult::deferred(Reason::Tls, format!("the MTA-STS policy of {domain} allows none of its MX hosts"))
        }))
    }

    /// Whether the site's first address answered when it was last tried.
    pub fn has_answered(&self, egress: &Egress, site: &Site) -> bool {
        self.0.answering.get(&(egress.id, site.address)).is_some()
    }
}
