//! Which hosts take a domain's mail (RFC 5321 §5.1). A failed lookup is never read as a missing record.

use std::net::IpAddr;
use std::sync::Arc;

use synapsea_core::address::{DomainName, registrable_domain};
use synapsea_core::verdict::{Judgement, Reason, Verdict};

use super::{SmtpResult, Transport};
use crate::net::dns::{Dns, DnsError, Mx};

const MAX_HOSTS: usize = 10;

/// Who runs a domain's mail: the registrable domain of its best MX, or else the domain itself.
pub fn provider_of(domain: &DomainName, records: &[Mx]) -> Arc<str> {
    records.first().and_then(|best| registrable_domain(&best.host)).unwrap_or(domain.as_str()).into()
}

impl Transport {
    /// Holds another server's word that a domain takes no mail against DNS: with a broken resolver it would say so of
    /// every address. `canary_name` is a name that must have a TXT record. Gives our own words if the word is not taken.
    pub async fn confirm_in_dns(
        &self,
        judgement: &mut Judgement,
        domain: &DomainName,
        canary_name: Option<&str>,
    ) -> Option<String> {
        let otherwise = judgement.if_the_domain_takes_mail()?;
        let is_denied = |end: SmtpResult| end.judgement.verdict == Verdict::Bounced;
        // Boxed, so that the usual delivery does not carry the state of these lookups.
        if canary_name.is_some() && Box::pin(self.mail_hosts(domain, canary_name)).await.is_err_and(is_denied) {
            return None;
        }
        *judgement = otherwise;
        (otherwise.verdict == Verdict::Rejected)
            .then(|| format!("a server says that {domain} takes no mail, which DNS does not confirm"))
    }

    /// The records that we may use, the most preferred first; at least one.
    pub async fn mail_hosts(&self, domain: &DomainName, canary_name: Option<&str>) -> Result<Vec<Mx>, SmtpResult> {
        let mut records = match (mail_records(&self.0.dns, domain).await, canary_name) {
            (Err(denial), Some(canary_name)) if !denial.is_deferred() => {
                Box::pin(self.ask_again(domain, canary_name)).await?
            }
            (found, _) => found?,
        };
        records.retain(|mx| !mx.host.is_empty());
        if records.is_empty() {
            // RFC 7505.
            let detail = format!("{domain} declares with a null MX that it takes no mail");
            return Err(SmtpResult::found(Verdict::Bounced, Reason::NullMx, detail));
        }
        let ours = records.iter().find(|mx| mx.host.eq_ignore_ascii_case(&self.0.settings.hostname));
        if let Some(&Mx { preference, .. }) = ours {
            records.retain(|mx| mx.preference < preference);
        }
        if records.is_empty() {
            let detail = format!("the best MX of {domain} is our own SYNAPSEA_HOSTNAME, so the mail would loop");
            return Err(SmtpResult::found(Verdict::Rejected, Reason::Routing, detail));
        }
        records.truncate(MAX_HOSTS);
        Ok(records)
    }

    /// A denial may be left in the cache from a moment when the resolver denied everything. It counts only if it is
    /// given anew, just after the resolver has been seen to work.
    async fn ask_again(&self, domain: &DomainName, canary_name: &str) -> Result<Vec<Mx>, SmtpResult> {
        let dns = self.0.dns.uncached();
        if dns.txt(canary_name).await.unwrap_or_default().is_empty() {
            let detail = format!("DNS finds neither a mail host for {domain} nor our own {canary_name}");
            return Err(SmtpResult::deferred(Reason::Dns, format!("{detail}, so the resolver may be at fault")));
        }
        mail_records(&dns, domain).await
    }

    /// The addresses of a mail host that we may connect to; at least one.
    pub(super) async fn mail_addresses(&self, host: &str) -> Result<Vec<IpAddr>, SmtpResult> {
        // An address in an MX record is against the rules, but it is seen, and other senders accept it.
        let found = match host.parse() {
            Ok(ip) => Ok(vec![ip]),
            Err(_) if self.0.settings.use_ipv6 => self.0.dns.addresses(host).await,
            // Providers refuse mail from an IPv6 address that SPF and reverse DNS do not vouch for.
            Err(_) => self.0.dns.ipv4_or_else_ipv6(host).await,
        };
        let mut addresses = match found {
            Ok(found) if !found.is_empty() => self.0.guard.filter(found).map_err(|forbidden| {
                SmtpResult::deferred(Reason::Connection, format!("mail host {host}: {forbidden}"))
            })?,
            Ok(_) => return Err(SmtpResult::deferred(Reason::Dns, format!("mail host {host} has no address"))),
            Err(error) => return Err(SmtpResult::deferred(Reason::Dns, format!("mail host {host}: {error}"))),
        };
        fastrand::shuffle(&mut addresses);
        Ok(addresses)
    }
}

/// At least one. A domain without MX records is its own mail host; its addresses are asked for even after an NXDOMAIN,
/// which some name servers give for a type that they merely lack.
async fn mail_records(dns: &Dns, domain: &DomainName) -> Result<Vec<Mx>, SmtpResult> {
    match dns.mx(domain.as_str()).await {
        Ok(records) if !records.is_empty() => return Ok(records),
        Ok(_) | Err(DnsError::NoSuchName) => {}
        Err(error) => return Err(SmtpResult::deferred(Reason::Dns, format!("MX of {domain}: {error}"))),
    }
    Err(match dns.addresses(domain.as_str()).await {
        Ok(found) if !found.is_empty() => return Ok(vec![Mx { preference: 0, host: domain.to_string() }]),
        Ok(_) => SmtpResult::found(Verdict::Rejected, Reason::Routing, format!("{domain} has no MX and no address")),
        Err(DnsError::NoSuchName) => {
            SmtpResult::found(Verdict::Bounced, Reason::NoSuchDomain, format!("the domain {domain} does not exist"))
        }
        Err(error) => SmtpResult::deferred(Reason::Dns, format!("{domain}: {error}")),
    })
}
