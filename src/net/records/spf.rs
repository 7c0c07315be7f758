//! What an SPF record must allow, and whether one does.

use std::net::IpAddr;

use mail_auth::SpfResult;
use mail_auth::spf::verify::SpfParameters;

use super::fault::{Fault, or_empty};
use crate::net::dns::Dns;
use crate::net::guard;

#[derive(Debug, Clone)]
pub struct SpfNeeds {
    pub hostname: String,
    /// If empty, mail is taken to come from the IPv4 addresses of `hostname`.
    pub public_ips: Vec<IpAddr>,
    /// The operator's name, whose record allows all that the others would have to.
    pub include: Option<String>,
    pub senders: Senders,
}

/// The ways by which a domain's mail can leave.
#[derive(Debug, Clone, Default)]
pub struct Senders {
    /// Only then is SPF required: a relay sends from addresses that we do not know.
    pub is_direct: bool,
    /// Whether some reports go to the return path. A hosted relay keeps them, and a mailbox's server has its own.
    pub gets_bounces: bool,
    pub has_own_host: bool,
    /// Each local address with its name.
    pub sources: Vec<(IpAddr, String)>,
    /// The hosts of relays elsewhere that are given the return path. They may send from any address.
    pub unknown_relays: Vec<String>,
    /// Of relays that are given the return path.
    pub includes: Vec<&'static str>,
    /// Of relays that are given an address of the domain itself.
    pub includes_of_the_domain: Vec<&'static str>,
}

fn mechanism(ip: &IpAddr) -> String {
    format!("{}:{ip}", if ip.is_ipv4() { "ip4" } else { "ip6" })
}

/// Such an address is behind NAT, and receivers see the one that its name has.
fn is_private(ip: &IpAddr) -> bool {
    !guard::is_public(*ip) && !ip.is_loopback()
}

fn by_host(host: &str) -> String {
    host.parse().map_or_else(|_| format!("a:{host}"), |ip| mechanism(&ip))
}

fn spf_text(mechanisms: impl IntoIterator<Item = String>, includes: &[&str], others: &str) -> String {
    let mut terms: Vec<String> = Vec::new();
    for term in mechanisms.into_iter().chain(includes.iter().map(|name| format!("include:{name}"))) {
        if !terms.contains(&term) {
            terms.push(term);
        }
    }
    format!("v=spf1 {} {others}", terms.join(" "))
}

/// Whether the record includes this name, or is redirected to it.
fn names(record: &str, name: &str) -> bool {
    record.split([' ', ':', '=']).any(|word| word.trim_end_matches('.').eq_ignore_ascii_case(name))
}

impl SpfNeeds {
    pub(super) fn for_a_return_path(&self) -> String {
        self.include.as_ref().map_or_else(|| self.spelt_out(), |name| spf_text([], &[name], self.for_other_addresses()))
    }

    pub(super) fn for_the_domain(&self) -> String {
        spf_text([], &self.senders.includes_of_the_domain, "~all")
    }

    /// They fail only if all that may send are known.
    fn for_other_addresses(&self) -> &'static str {
        if self.senders.unknown_relays.is_empty() { "~all" } else { "?all" }
    }

    /// With every address and relay named in it.
    pub(super) fn spelt_out(&self) -> String {
        let mut mechanisms = match &self.public_ips[..] {
            _ if !self.senders.has_own_host => Vec::new(),
            [] => vec![format!("a:{}", self.hostname)],
            ips => ips.iter().map(mechanism).collect(),
        };
        let of_source =
            |(ip, name): &(IpAddr, String)| if is_private(ip) { format!("a:{name}") } else { mechanism(ip) };
        mechanisms.extend(self.senders.sources.iter().map(of_source));
        mechanisms.extend(self.senders.unknown_relays.iter().map(|host| by_host(host)));
        spf_text(mechanisms, &self.senders.includes, self.for_other_addresses())
    }

    /// Those that receivers see our own connections come from.
    async fn own_addresses(&self, dns: &Dns) -> Result<Vec<IpAddr>, Fault> {
        let (mut ips, mut names) = (Vec::new(), Vec::new());
        if self.senders.has_own_host {
            ips.extend(&self.public_ips);
            names.extend(ips.is_empty().then_some(&self.hostname));
        }
        for (ip, name) in &self.senders.sources {
            if is_private(ip) { names.push(name) } else { ips.push(*ip) }
        }
        for name in names {
            let known = ips.len();
            ips.extend(or_empty(dns.addresses(name).await)?.into_iter().filter(IpAddr::is_ipv4));
            if ips.len() == known {
                return Err(Fault::NoAddress { name: name.clone() });
            }
        }
        Ok(ips)
    }

    /// Judges the record of a return path. Where we send ourselves, a hosted relay's name is not asked for.
    pub(super) async fn judge(&self, dns: &Dns, name: &str, record: &str) -> Result<(), Fault> {
        let ips = self.own_addresses(dns).await?;
        if ips.is_empty() && !self.include.as_ref().is_some_and(|ours| names(record, ours)) {
            allows_relays(record, &self.senders.includes)?;
        }
        for ip in ips {
            if !self.allows(dns, name, ip).await? {
                return Err(Fault::AddressNotAllowed { ip });
            }
        }
        self.allows_unknown_relays(dns, name, record).await
    }

    /// Whatever else a record names may be such a relay, so only one that is all about this host can be wrong.
    async fn allows_unknown_relays(&self, dns: &Dns, name: &str, record: &str) -> Result<(), Fault> {
        let mut own = vec![by_host(&self.hostname), "~all".to_owned(), "-all".to_owned()];
        own.extend(self.public_ips.iter().map(mechanism));
        own.extend(self.include.iter().map(|name| format!("include:{name}")));
        if !record.split_whitespace().skip(1).all(|term| own.iter().any(|own| own.eq_ignore_ascii_case(term))) {
            return Ok(());
        }
        for relay in &self.senders.unknown_relays {
            // It may be this host under another name, or behind the same NAT.
            if let Some(&ip) = or_empty(dns.url_host(relay).await)?.first()
                && !is_private(&ip)
                && !self.allows(dns, name, ip).await?
            {
                return Err(Fault::OnlyThisHost { relay: relay.clone() });
            }
        }
        Ok(())
    }

    async fn allows(&self, dns: &Dns, name: &str, ip: IpAddr) -> Result<bool, Fault> {
        let sender = format!("postmaster@{name}");
        let question = SpfParameters::verify_mail_from(ip, &self.hostname, &self.hostname, &sender);
        match dns.authenticator().verify_spf(question).await.result() {
            SpfResult::TempError => Err(Fault::Unavailable { detail: "SPF could not be followed".into() }),
            SpfResult::PermError | SpfResult::None => Err(Fault::BrokenSpf),
            result => Ok(result == SpfResult::Pass),
        }
    }
}

/// A relay's addresses are not known, so its name is looked for.
pub(super) fn allows_relays(record: &str, includes: &[&str]) -> Result<(), Fault> {
    match includes.iter().find(|include| !names(record, include)) {
        Some(missing) => Err(Fault::RelayNotAllowed { include: missing.to_string() }),
        None => Ok(()),
    }
}
