//! Which hosts take a domain's mail (RFC 5321 §5.1). A failed lookup is never read as a missing record.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use synapsea_core::address::DomainName;
use synapsea_core::verdict::{Reason, Verdict};

use super::{Handover, Transport};
use crate::net::dns::{DnsError, Mx};

const MAX_HOSTS: usize = 10;
const PROVIDER_MEMORY: Duration = Duration::from_secs(3600);
const GUESS_MEMORY: Duration = Duration::from_secs(60);

impl Transport {
    /// The answer of [`Self::provider`], if it is at hand without a lookup.
    pub fn known_provider(&self, domain: &DomainName) -> Option<Arc<str>> {
        self.0.providers.get(domain)
    }

    /// Who runs the domain's mail: the registrable domain of its best MX, or else the domain itself.
    pub async fn provider(&self, domain: &DomainName) -> Arc<str> {
        if let Some(known) = self.known_provider(domain) {
            return known;
        }
        let records = self.0.dns.mx(domain.as_str()).await.unwrap_or_default();
        let (provider, lifetime) = match records.first().and_then(|best| psl::domain_str(&best.host)) {
            Some(provider) => (Arc::<str>::from(provider), PROVIDER_MEMORY),
            None => (domain.as_str().into(), GUESS_MEMORY),
        };
        self.0.providers.insert(domain.clone(), provider.clone(), lifetime);
        provider
    }

    /// Whether DNS proves that the domain is gone or has a null MX. `control` is a name that must have a TXT record.
    pub async fn takes_no_mail(&self, domain: &DomainName, control: &str) -> bool {
        self.mail_hosts(domain, Some(control)).await.is_err_and(|end| end.judgement.verdict == Verdict::Bounced)
    }

    /// The hosts to try, in order; at least one.
    pub(super) async fn mail_hosts(&self, domain: &DomainName, control: Option<&str>) -> Result<Vec<String>, Handover> {
        let mut records = match self.0.dns.mx(domain.as_str()).await {
            Ok(records) if !records.is_empty() => records,
            Ok(_) | Err(DnsError::NoSuchName) => vec![self.implicit_mx(domain, control).await?],
            Err(error) => return Err(Handover::deferred(Reason::Dns, format!("MX of {domain}: {error}"))),
        };
        records.retain(|mx| !mx.host.is_empty());
        if records.is_empty() {
            // RFC 7505.
            let detail = format!("{domain} declares with a null MX that it takes no mail");
            return Err(Handover::found(Verdict::Bounced, Reason::NullMx, detail));
        }
        let ours = records.iter().find(|mx| mx.host.eq_ignore_ascii_case(&self.0.settings.hostname));
        if let Some(&Mx { preference, .. }) = ours {
            records.retain(|mx| mx.preference < preference);
        }
        if records.is_empty() {
            let detail = format!("the best MX of {domain} is our own SYNAPSEA_HOSTNAME, so the mail would loop");
            return Err(Handover::found(Verdict::Rejected, Reason::Routing, detail));
        }
        fastrand::shuffle(&mut records);
        records.sort_by_key(|mx| mx.preference);
        Ok(records.into_iter().take(MAX_HOSTS).map(|mx| mx.host).collect())
    }

    /// A domain without MX records is its own mail host. Its addresses are asked for even after an NXDOMAIN, which
    /// some name servers give for a type that they merely lack.
    async fn implicit_mx(&self, domain: &DomainName, control: Option<&str>) -> Result<Mx, Handover> {
        Err(match self.0.dns.addresses(domain.as_str()).await {
            Ok(found) if !found.is_empty() => return Ok(Mx { preference: 0, host: domain.to_string() }),
            Err(error @ DnsError::Unavailable(_)) => Handover::deferred(Reason::Dns, format!("{domain}: {error}")),
            _ if let Some(name) = control
                && self.0.dns.uncached().txt(name).await.unwrap_or_default().is_empty() =>
            {
                let detail = format!("DNS finds neither a mail host for {domain} nor our own {name}");
                Handover::deferred(Reason::Dns, format!("{detail}, so the resolver may be at fault"))
            }
            Ok(_) => Handover::found(Verdict::Rejected, Reason::Routing, format!("{domain} has no MX and no address")),
            Err(DnsError::NoSuchName) => {
                Handover::found(Verdict::Bounced, Reason::NoSuchDomain, format!("the domain {domain} does not exist"))
            }
        })
    }

    /// The addresses of a mail host that we may connect to; at least one.
    pub(super) async fn mail_addresses(&self, host: &str) -> Result<Vec<IpAddr>, Handover> {
        // An address in an MX record is against the rules, but it is seen, and other senders accept it.
        let found = match host.parse() {
            Ok(ip) => Ok(vec![ip]),
            Err(_) => self.0.dns.addresses(host).await,
        };
        let mut addresses = match found {
            Ok(found) if !found.is_empty() => self.0.guard.filter(found).map_err(|forbidden| {
                Handover::deferred(Reason::Connection, format!("mail host {host}: {forbidden}"))
            })?,
            Ok(_) => return Err(Handover::deferred(Reason::Dns, format!("mail host {host} has no address"))),
            Err(error) => return Err(Handover::deferred(Reason::Dns, format!("mail host {host}: {error}"))),
        };
        // Providers refuse mail from an IPv6 address that SPF and reverse DNS do not vouch for.
        if !self.0.settings.use_ipv6 && addresses.iter().any(IpAddr::is_ipv4) {
            addresses.retain(IpAddr::is_ipv4);
        }
        fastrand::shuffle(&mut addresses);
        Ok(addresses)
    }
}
