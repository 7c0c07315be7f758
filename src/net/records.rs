//! The DNS records of a sending domain, checked by what they mean to a receiver and not by how they are spelled.

use std::net::IpAddr;

use encodify::base64::STANDARD;
use mail_auth::SpfResult;
use mail_auth::spf::verify::SpfParameters;
use serde::{Deserialize, Serialize};
use synapsea_core::address::DomainName;

use super::dns::{Dns, DnsError};
use super::guard;

/// What precedes the bare RSA key (PKCS #1) in a SubjectPublicKeyInfo of 2048 bits or more.
const SPKI_PREFIX: usize = 24;
/// Bounds on what is quoted back from a stranger's zone.
const MAX_FOUND: usize = 10;
const MAX_FOUND_LENGTH: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Dkim,
    Spf,
    ReturnPath,
    Dmarc,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub purpose: Purpose,
    /// `TXT` or `MX`.
    pub kind: String,
    pub name: String,
    pub value: String,
    pub priority: Option<u16>,
    pub required: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Verified,
    Missing,
    Wrong,
    /// DNS did not answer, so nothing was learnt.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckedRecord {
    pub record: Record,
    pub status: Status,
    pub found: Vec<String>,
    pub problem: Option<String>,
}

/// Everything that decides what a domain must publish.
#[derive(Debug, Clone)]
pub struct Expected {
    pub domain: DomainName,
    pub selector: String,
    /// The base64 SubjectPublicKeyInfo.
    pub dkim_public_key: String,
    pub hostname: String,
    /// If empty, mail is taken to come from the IPv4 addresses of `hostname`.
    pub public_ips: Vec<IpAddr>,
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

fn spf_text(mechanisms: impl IntoIterator<Item = String>, includes: &[&str]) -> String {
    let mut terms: Vec<String> = Vec::new();
    for term in mechanisms.into_iter().chain(includes.iter().map(|name| format!("include:{name}"))) {
        if !terms.contains(&term) {
            terms.push(term);
        }
    }
    format!("v=spf1 {} ~all", terms.join(" "))
}

/// Why a record is not verified.
struct Fault(Status, String);

impl From<DnsError> for Fault {
    fn from(error: DnsError) -> Self {
        Self(Status::Unknown, error.to_string())
    }
}

fn wrong<T>(problem: impl Into<String>) -> Result<T, Fault> {
    Err(Fault(Status::Wrong, problem.into()))
}

impl Expected {
    pub fn records(&self) -> Vec<Record> {
        let Self { domain, selector, hostname, senders, .. } = self;
        let record = |purpose, name, value, required| {
            let (kind, priority) = if purpose == Purpose::ReturnPath { ("MX", Some(10)) } else { ("TXT", None) };
            Record { purpose, kind: kind.to_owned(), name, value, priority, required }
        };
        let dkim = format!("v=DKIM1; k=rsa; p={}", self.dkim_public_key);
        let mut records = vec![record(Purpose::Dkim, format!("{selector}._domainkey.{domain}"), dkim, true)];
        if senders.gets_bounces || !senders.includes.is_empty() {
            let text = spf_text(self.own_mechanisms(), &senders.includes);
            records.push(record(Purpose::Spf, format!("bounces.{domain}"), text, senders.is_direct));
        }
        if !senders.includes_of_the_domain.is_empty() {
            records.push(record(
                Purpose::Spf,
                domain.to_string(),
                spf_text([], &senders.includes_of_the_domain),
                false,
            ));
        }
        records.push(record(Purpose::ReturnPath, format!("bounces.{domain}"), hostname.clone(), senders.gets_bounces));
        records.push(record(Purpose::Dmarc, format!("_dmarc.{domain}"), "v=DMARC1; p=none".to_owned(), false));
        records
    }

    fn own_mechanisms(&self) -> Vec<String> {
        let mut mechanisms = match &self.public_ips[..] {
            _ if !self.senders.has_own_host => Vec::new(),
            [] => vec![format!("a:{}", self.hostname)],
            ips => ips.iter().map(mechanism).collect(),
        };
        let of_source =
            |(ip, name): &(IpAddr, String)| if is_private(ip) { format!("a:{name}") } else { mechanism(ip) };
        mechanisms.extend(self.senders.sources.iter().map(of_source));
        mechanisms
    }

    /// Those that receivers see our own connections come from.
    async fn own_addresses(&self, dns: &Dns) -> Result<Vec<IpAddr>, Fault> {
        let (mut ips, mut names) = (Vec::new(), Vec::new());
        if self.senders.has_own_host {
            ips.extend(&self.public_ips);
            names.extend(ips.is_empty().then_some((&self.hostname, ", or set SYNAPSEA_PUBLIC_IPS")));
        }
        for (ip, name) in &self.senders.sources {
            if is_private(ip) { names.push((name, "")) } else { ips.push(*ip) }
        }
        for (name, alternative) in names {
            let known = ips.len();
            ips.extend(or_empty(dns.addresses(name).await)?.into_iter().filter(IpAddr::is_ipv4));
            if ips.len() == known {
                return wrong(format!("{name} has no A record; publish one{alternative}"));
            }
        }
        Ok(ips)
    }

    /// Looks each record up now, past every cache of ours.
    pub async fn check(&self, dns: &Dns) -> Vec<CheckedRecord> {
        let dns = &dns.uncached();
        let checks = self.records().into_iter().map(|record| async move {
            let mut found = Vec::new();
            let result = match record.purpose {
                Purpose::Dkim => self.check_dkim(dns, &record.name, &mut found).await,
                Purpose::Spf => self.check_spf(dns, &record.name, &mut found).await,
                Purpose::ReturnPath => self.check_return_path(dns, &record.name, &mut found).await,
                Purpose::Dmarc => self.check_dmarc(dns, &record.name, &mut found).await,
            };
            let quote = |text: &String| text[..text.floor_char_boundary(MAX_FOUND_LENGTH)].replace('\0', " ");
            let found = found.iter().take(MAX_FOUND).map(quote).collect();
            match result {
                Ok(()) => CheckedRecord { record, status: Status::Verified, found, problem: None },
                Err(Fault(status, problem)) => CheckedRecord { record, status, found, problem: Some(problem) },
            }
        });
        futures_util::future::join_all(checks).await
    }

    async fn check_dkim(&self, dns: &Dns, name: &str, found: &mut Vec<String>) -> Result<(), Fault> {
        *found = or_empty(dns.txt(name).await)?;
        let record = self.the_only(dns, name, "DKIM", found).await?;
        let lists = |name, wanted: &[&str]| {
            tag(record, name).is_none_or(|list| list.split(':').any(|item| wanted.contains(&item.trim())))
        };
        let decode = |text: &str| STANDARD.decode(text.split_whitespace().collect::<String>()).unwrap_or_default();
        let (ours, theirs) = (decode(&self.dkim_public_key), decode(tag(record, "p").unwrap_or_default()));
        // RFC 6376 §3.6.1 names the bare key while its example shows the wrapped one; verifiers take both.
        if theirs.is_empty() || (theirs != ours && ours.get(SPKI_PREFIX..) != Some(&theirs)) {
            return wrong("the record holds another key, or only a part of this one; copy the whole value again");
        }
        if !(lists("v", &["DKIM1"]) && lists("k", &["rsa"]) && lists("h", &["sha256"]) && lists("s", &["*", "email"])) {
            return wrong("the key is right, but a v=, k=, h= or s= tag forbids its use for RSA-SHA256 mail");
        }
        Ok(())
    }

    async fn check_spf(&self, dns: &Dns, name: &str, found: &mut Vec<String>) -> Result<(), Fault> {
        *found = or_empty(dns.txt(name).await)?;
        found.retain(|text| text.split(' ').next().is_some_and(|version| version.eq_ignore_ascii_case("v=spf1")));
        let record = self.the_only(dns, name, "SPF", found).await?.to_ascii_lowercase();

        let is_the_domains = name == self.domain.as_str();
        let (hostname, ips) =
            (&self.hostname, if is_the_domains { Vec::new() } else { self.own_addresses(dns).await? });
        // A relay's addresses are not known, so its name is looked for. Where we send ourselves, only that decides.
        let includes = if is_the_domains { &self.senders.includes_of_the_domain } else { &self.senders.includes };
        let names = |include: &&str| record.split([' ', ':', '=']).any(|word| word == *include);
        if let Some(missing) = includes.iter().find(|include| !names(include)).filter(|_| ips.is_empty()) {
            return wrong(format!("the record does not allow the relay; add include:{missing} to it"));
        }
        let (authenticator, sender) = (dns.authenticator(), format!("postmaster@{name}"));
        for ip in ips {
            let question = SpfParameters::verify_mail_from(ip, hostname, hostname, &sender);
            match authenticator.verify_spf(question).await.result() {
                SpfResult::Pass => {}
                SpfResult::TempError => return Err(DnsError::Unavailable("SPF could not be followed".into()).into()),
                SpfResult::PermError | SpfResult::None => {
                    return wrong("the record has a syntax error, a broken include or more than 10 DNS lookups");
                }
                _ => return wrong(format!("the record does not allow mail from {ip}")),
            }
        }
        Ok(())
    }

    async fn check_return_path(&self, dns: &Dns, name: &str, found: &mut Vec<String>) -> Result<(), Fault> {
        let records = or_empty(dns.mx(name).await)?;
        *found = records.iter().map(|mx| format!("{} {}", mx.preference, mx.host)).collect();
        let Some(best) = records.first() else { return Err(self.missing(dns, name, "MX").await) };
        // Reports go to the most preferred hosts, so each of them must be us, under whatever name.
        for mx in records.iter().take_while(|mx| mx.preference == best.preference).take(MAX_FOUND) {
            if mx.host.eq_ignore_ascii_case(&self.hostname) {
                continue;
            }
            let ours = [or_empty(dns.addresses(&self.hostname).await)?, self.public_ips.clone()].concat();
            if !or_empty(dns.addresses(&mx.host).await)?.iter().any(|ip| ours.contains(ip)) {
                return wrong(format!("bounces would go to \"{}\" and not to {}", mx.host, self.hostname));
            }
        }
        Ok(())
    }

    async fn check_dmarc(&self, dns: &Dns, name: &str, found: &mut Vec<String>) -> Result<(), Fault> {
        // RFC 7489 §6.6.3: without a policy of its own, a domain has that of its organisation.
        let organisation = psl::domain_str(self.domain.as_str()).unwrap_or(self.domain.as_str());
        for name in [name, &format!("_dmarc.{organisation}")] {
            if found.is_empty() {
                *found = or_empty(dns.txt(name).await)?;
                found.retain(|text| text.starts_with('v') && tag(text, "v") == Some("DMARC1"));
            }
        }
        let policy = tag(self.the_only(dns, name, "DMARC", found).await?, "p").unwrap_or_default();
        if !["none", "quarantine", "reject"].iter().any(|known| policy.eq_ignore_ascii_case(known)) {
            return wrong("the record needs p=none, p=quarantine or p=reject");
        }
        Ok(())
    }

    /// Receivers treat several records of one kind as an error, or pick one at random.
    async fn the_only<'a>(&self, dns: &Dns, name: &str, what: &str, found: &'a [String]) -> Result<&'a str, Fault> {
        match found {
            [] => Err(self.missing(dns, name, what).await),
            [record] => Ok(record),
            _ => wrong(format!("there are {} {what} records, and there must be exactly one", found.len())),
        }
    }

    /// Many DNS panels append the zone to the name they are given, which is the usual reason for a missing record.
    async fn missing(&self, dns: &Dns, name: &str, what: &str) -> Fault {
        let zone = psl::domain_str(name).unwrap_or(self.domain.as_str());
        let doubled = format!("{name}.{zone}");
        let is_doubled = match what {
            "MX" => dns.mx(&doubled).await.is_ok_and(|found| found.iter().any(|mx| mx.host == self.hostname)),
            _ => dns.txt(&doubled).await.is_ok_and(|found| found.iter().any(|text| text.to_uppercase().contains(what))),
        };
        let short = name.strip_suffix(zone).unwrap_or(name).trim_end_matches('.');
        let advice =
            if is_doubled { format!("; it is at {doubled}, so give its name as {short}") } else { String::new() };
        Fault(Status::Missing, format!("there is no {what} record at {name}{advice}"))
    }
}

fn or_empty<T>(result: Result<Vec<T>, DnsError>) -> Result<Vec<T>, DnsError> {
    match result {
        Err(DnsError::NoSuchName) => Ok(Vec::new()),
        other => other,
    }
}

/// A value from a list of the form `a=1; b=2` (RFC 6376 §3.2).
pub fn tag<'a>(record: &'a str, name: &str) -> Option<&'a str> {
    record
        .split(';')
        .filter_map(|pair| pair.split_once('='))
        .find(|pair| pair.0.trim() == name)
        .map(|pair| pair.1.trim())
}
