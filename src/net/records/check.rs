//! Records are checked by what they mean to a receiver, and not by how they are spelled.

use encodify::base64::STANDARD;

use super::fault::{Fault, or_empty};
use super::spf::{SpfNeeds, allows_relays};
use super::{CheckedRecord, Expected, Purpose, Record, Status};
use crate::net::dns::Dns;

/// What precedes the bare RSA key (PKCS #1) in a SubjectPublicKeyInfo of 2048 bits or more.
const SPKI_PREFIX: usize = 24;
/// Bounds on what is quoted back from a stranger's zone.
const MAX_FOUND: usize = 10;
const MAX_FOUND_LENGTH: usize = 1024;

impl Expected {
    /// Looks each record up now, past every cache of ours.
    pub async fn check(&self, dns: &Dns) -> Vec<CheckedRecord> {
        let dns = &dns.uncached();
        let checks = self.records().into_iter().map(|record| async move {
            let mut check = Check { dns, record, found: Vec::new() };
            let result = match check.record.purpose {
                Purpose::Dkim => check.dkim().await,
                Purpose::Spf if check.record.name == self.domain.as_str() => check
                    .find_spf()
                    .await
                    .and_then(|text| allows_relays(&text, &self.spf.senders.includes_of_the_domain)),
                Purpose::Spf => check.spf(&self.spf).await,
                Purpose::ReturnPath => check.return_path(&self.spf).await,
                Purpose::Dmarc => check.dmarc().await,
                Purpose::Tracking => check.tracking().await,
            };
            check.end(result)
        });
        futures_util::future::join_all(checks).await
    }
}

/// The operator's own record, which must allow every address and every relay. `None` without `SPF_INCLUDE`.
pub async fn check_spf_include(needs: &SpfNeeds, dns: &Dns) -> Option<CheckedRecord> {
    let record = Record::new(Purpose::Spf, needs.include.clone()?, needs.spelt_out(), needs.senders.is_direct);
    let mut check = Check { dns: &dns.uncached(), record, found: Vec::new() };
    let result = check.spf(needs).await.and_then(|()| allows_relays(&check.found.concat(), &needs.senders.includes));
    Some(check.end(result))
}

struct Check<'a> {
    dns: &'a Dns,
    record: Record,
    found: Vec<String>,
}

impl Check<'_> {
    fn end(self, result: Result<(), Fault>) -> CheckedRecord {
        let quote = |text: &String| text[..text.floor_char_boundary(MAX_FOUND_LENGTH)].replace('\0', " ");
        let status = match result {
            Ok(()) => Status::Verified,
            Err(Fault::Missing { .. } | Fault::Doubled { .. }) => Status::Missing,
            Err(Fault::Unavailable { .. }) => Status::Unknown,
            Err(_) => Status::Wrong,
        };
        let found = self.found.iter().take(MAX_FOUND).map(quote).collect();
        CheckedRecord { record: self.record, status, found, problem: result.err() }
    }

    async fn dkim(&mut self) -> Result<(), Fault> {
        self.found = or_empty(self.dns.txt(&self.record.name).await)?;
        let text = &self.the_only("DKIM").await?;
        let lists = |name, wanted: &[&str]| {
            tag(text, name).is_none_or(|list| list.split(':').any(|item| wanted.contains(&item.trim())))
        };
        let key_in = |text| {
            let base64: String = tag(text, "p").unwrap_or_default().split_whitespace().collect();
            STANDARD.decode(base64).unwrap_or_default()
        };
        let (ours, theirs) = (key_in(&self.record.value), key_in(text));
        // RFC 6376 §3.6.1 names the bare key while its example shows the wrapped one; verifiers take both.
        if theirs.is_empty() || (theirs != ours && ours.get(SPKI_PREFIX..) != Some(&theirs)) {
            return Err(if is_quoted(text) { Fault::InQuotes } else { Fault::OtherKey });
        }
        if !(lists("v", &["DKIM1"]) && lists("k", &["rsa"]) && lists("h", &["sha256"]) && lists("s", &["*", "email"])) {
            return Err(Fault::ForbiddingTag);
        }
        Ok(())
    }

    async fn spf(&mut self, needs: &SpfNeeds) -> Result<(), Fault> {
        let text = self.find_spf().await?;
        needs.judge(self.dns, &self.record.name, &text).await
    }

    async fn find_spf(&mut self) -> Result<String, Fault> {
        let is_spf = |text: &str| text.split(' ').next().is_some_and(|version| version.eq_ignore_ascii_case("v=spf1"));
        let texts = or_empty(self.dns.txt(&self.record.name).await)?;
        self.pick(texts, is_spf, "v=spf1", &["spf", "include:", "ip4:", "~all", "-all"])?;
        self.the_only("SPF").await
    }

    async fn dmarc(&mut self) -> Result<(), Fault> {
        // RFC 7489 §6.6.3: without a policy of its own, a domain has that of its organisation.
        for name in [self.record.name.clone(), format!("_dmarc.{}", self.record.zone())] {
            if self.found.is_empty() {
                let is_dmarc = |text: &str| text.starts_with('v') && tag(text, "v") == Some("DMARC1");
                self.pick(or_empty(self.dns.txt(&name).await)?, is_dmarc, "v=DMARC1", &["dmarc", "p="])?;
            }
        }
        let text = self.the_only("DMARC").await?;
        let policy = tag(&text, "p").unwrap_or_default();
        let is_known = ["none", "quarantine", "reject"].iter().any(|known| policy.eq_ignore_ascii_case(known));
        if is_known { Ok(()) } else { Err(Fault::NoPolicy) }
    }

    async fn return_path(&mut self, SpfNeeds { hostname, public_ips, .. }: &SpfNeeds) -> Result<(), Fault> {
        let records = or_empty(self.dns.mx(&self.record.name).await)?;
        self.found = records.iter().map(|mx| format!("{} {}", mx.preference, mx.host)).collect();
        let Some(best) = records.first() else { return Err(self.missing("MX").await) };
        // Reports go to the most preferred hosts, so each of them must be us, under whatever name.
        for mx in records.iter().take_while(|mx| mx.preference == best.preference).take(MAX_FOUND) {
            if mx.host.eq_ignore_ascii_case(hostname) {
                continue;
            }
            let ours = [or_empty(self.dns.addresses(hostname).await)?, public_ips.clone()].concat();
            if !or_empty(self.dns.addresses(&mx.host).await)?.iter().any(|ip| ours.contains(ip)) {
                return Err(Fault::BouncesElsewhere { host: mx.host.clone(), ours: hostname.clone() });
            }
        }
        Ok(())
    }

    async fn tracking(&mut self) -> Result<(), Fault> {
        self.found = or_empty(self.dns.cname(&self.record.name).await)?;
        match self.found.first() {
            _ if self.found.contains(&self.record.value) => Ok(()),
            Some(host) => Err(Fault::PointsElsewhere { host: host.clone(), ours: self.record.value.clone() }),
            None => Err(self.missing("CNAME").await),
        }
    }

    /// Keeps the texts of one kind. If there are none, one with any of `hints` in it was meant to be such.
    fn pick(&mut self, texts: Vec<String>, is_one: fn(&str) -> bool, start: &str, hints: &[&str]) -> Result<(), Fault> {
        let (sound, mut others): (Vec<_>, Vec<_>) = texts.into_iter().partition(|text| is_one(text));
        others.retain(|text| hints.iter().any(|hint| text.to_lowercase().contains(hint)));
        if !sound.is_empty() || others.is_empty() {
            self.found = sound;
            return Ok(());
        }
        self.found = others;
        Err(if is_quoted(&self.found[0]) { Fault::InQuotes } else { Fault::Misspelt { start: start.to_owned() } })
    }

    /// Receivers treat several records of one kind as an error, or pick one at random.
    async fn the_only(&self, what: &str) -> Result<String, Fault> {
        match &self.found[..] {
            [] => Err(self.missing(what).await),
            [text] => Ok(text.clone()),
            _ => Err(Fault::Several { what: what.to_owned() }),
        }
    }

    /// Many DNS panels append the zone to the name they are given, which is the usual reason for a missing record.
    async fn missing(&self, what: &str) -> Fault {
        let Self { dns, record, .. } = self;
        let doubled = format!("{}.{}", record.name, record.zone());
        let is_doubled = match what {
            "MX" => dns.mx(&doubled).await.is_ok_and(|found| found.iter().any(|mx| mx.host == record.value)),
            "CNAME" => dns.cname(&doubled).await.is_ok_and(|found| found.contains(&record.value)),
            _ => dns.txt(&doubled).await.is_ok_and(|found| found.iter().any(|text| text.to_uppercase().contains(what))),
        };
        let (what, name) = (what.to_owned(), record.name.clone());
        if is_doubled {
            Fault::Doubled { what, name, doubled, short: record.relative_name().to_owned() }
        } else {
            Fault::Missing { what, name }
        }
    }
}

fn is_quoted(text: &str) -> bool {
    text.trim_start().starts_with(['"', '\'', '“', '«'])
}

/// A value from a list of the form `a=1; b=2` (RFC 6376 §3.2).
pub fn tag<'a>(record: &'a str, name: &str) -> Option<&'a str> {
    record
        .split(';')
        .filter_map(|pair| pair.split_once('='))
        .find(|pair| pair.0.trim() == name)
        .map(|pair| pair.1.trim())
}
