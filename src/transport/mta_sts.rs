//! MTA-STS (RFC 8461). A policy, once fetched, holds for its whole lifetime whatever happens to DNS or its web server.

use std::time::Duration;

use hyper::header::CONTENT_TYPE;
use hyper::{Request, StatusCode};
use jiff::Timestamp;
use synapsea_core::address::DomainName;

use super::Transport;
use crate::net::records::tag;

// §3.2 and §3.3.
pub const MAX_AGE: u64 = 31_557_600;
const MAX_LENGTH: usize = 64 * 1024;
const REFRESH: Duration = Duration::from_secs(24 * 3600);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5 * 60);
/// Under the suggested minute, because a message is waiting.
const FETCH_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    Enforce,
    Testing,
    None,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Policy {
    /// From the TXT record that announced it.
    pub id: String,
    pub mode: Mode,
    /// Host names in lower case, each maybe starting with `*.`.
    pub mx: Vec<String>,
    pub max_age: Duration,
}

impl Policy {
    /// §3.2: unknown fields are ignored, and of a repeated one the first counts.
    pub fn parse(id: &str, text: &str) -> Option<Self> {
        let values = |name| {
            let fields = text.lines().filter_map(|line| line.split_once(':'));
            fields.filter(move |field| field.0.trim() == name).map(|field| field.1.trim())
        };
        let policy = Self {
            id: id.to_owned(),
            mode: values("mode").next()?.parse().ok()?,
            mx: values("mx").map(|host| host.trim_end_matches('.').to_ascii_lowercase()).collect(),
            max_age: Duration::from_secs(values("max_age").next()?.parse::<u64>().ok()?.min(MAX_AGE)),
        };
        let is_whole = values("version").next()? == "STSv1" && (policy.mode == Mode::None || !policy.mx.is_empty());
        (is_whole && !text.contains('\0')).then_some(policy)
    }

    /// §4.1: a star stands for exactly one label.
    pub fn allows(&self, host: &str) -> bool {
        self.mx.iter().any(|pattern| match pattern.strip_prefix("*.") {
            Some(parent) => host.split_once('.').is_some_and(|(_, rest)| rest == parent),
            None => pattern == host,
        })
    }
}

/// A policy as it is kept between deliveries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored {
    pub id: String,
    pub text: String,
    pub fetched_at: Timestamp,
}

impl Stored {
    pub fn policy(&self) -> Option<Policy> {
        Policy::parse(&self.id, &self.text)
    }

    fn is_younger(&self, now: Timestamp, limit: impl FnOnce(Duration) -> Duration) -> bool {
        self.policy().is_some_and(|policy| since(self.fetched_at, now) < limit(policy.max_age))
    }
}

fn since(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).try_into().unwrap_or_default()
}

impl Transport {
    /// The policy in force at `now`: `stored` while it is current or nothing newer can be had, else a fresh one.
    /// Through a relay there is none, since we never talk to the domain's servers.
    pub async fn current_policy(&self, domain: &DomainName, stored: Option<Stored>, now: Timestamp) -> Option<Stored> {
        if self.0.settings.relay.is_some() {
            return None;
        }
        let stored = stored.filter(|stored| stored.is_younger(now, |max_age| max_age));
        let Some(id) = self.announced_id(domain).await else { return stored };
        // §10.2: a refresh well before expiry leaves an attacker no moment at which to block the fetch.
        let is_current = |stored: &Stored| stored.id == id && stored.is_younger(now, |age| REFRESH.min(age / 2));
        let is_paused = |(failed, at): (String, Timestamp)| failed == id && since(at, now) < PAUSE_AFTER_FAILURE;
        if stored.as_ref().is_some_and(is_current) || self.0.failed_policies.get(domain).is_some_and(is_paused) {
            return stored;
        }
        match Box::pin(self.fetch_policy(domain, &id)).await {
            Ok(text) => Some(Stored { id, text, fetched_at: now }),
            Err(error) => {
                tracing::info!(%domain, "cannot fetch the MTA-STS policy: {error}");
                self.0.failed_policies.insert(domain.clone(), (id, now), PAUSE_AFTER_FAILURE);
                stored
            }
        }
    }

    /// §3.1.
    async fn announced_id(&self, domain: &DomainName) -> Option<String> {
        let mut records = self.0.dns.txt(&format!("_mta-sts.{domain}")).await.ok()?;
        records.retain(|record| record.split(';').next().is_some_and(|version| version.trim_end() == "v=STSv1"));
        let [record] = &records[..] else { return None };
        let is_valid = |id: &&str| (1..=32).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        tag(record, "id").filter(is_valid).map(str::to_owned)
    }

    async fn fetch_policy(&self, domain: &DomainName, id: &str) -> anyhow::Result<String> {
        let url = format!("https://mta-sts.{domain}:{}/.well-known/mta-sts.txt", self.0.settings.mta_sts_port);
        let request = Request::get(url).header("user-agent", "Synapsea").body(Default::default())?;
        let answer = self.0.http.send(request, FETCH_TIMEOUT, MAX_LENGTH + 1).await?;
        anyhow::ensure!(answer.status == StatusCode::OK, "the host answered {}", answer.status);
        // §3.2: the type keeps a page that the site's users can write from passing for a policy.
        let kind = answer.headers.get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
        anyhow::ensure!(kind.is_some_and(|kind| kind.starts_with(b"text/plain")), "it is not text/plain");
        let text = String::from_utf8(answer.body)?;
        anyhow::ensure!(text.len() <= MAX_LENGTH && Policy::parse(id, &text).is_some(), "it is not a valid policy");
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_exactly_one_label() {
        let text =
            "version: STSv1\r\nmode: enforce\nmode: none\nx: y\nmx: *.A.test\nmx:mx.b.test\nmax_age: 9999999999\n";
        let policy = Policy::parse("1", text).unwrap();
        assert_eq!((policy.mode, policy.max_age.as_secs()), (Mode::Enforce, MAX_AGE));
        let hosts = ["mx.a.test", "mx.b.test", "a.test", "x.mx.a.test", "mx.xa.test"];
        assert_eq!(hosts.map(|host| policy.allows(host)), [true, true, false, false, false]);
    }

    #[test]
    fn a_policy_with_a_part_missing_is_none() {
        let lines = ["version: STSv1\n", "mode: enforce\n", "mx: a.test\n", "max_age: 60\n"];
        assert!(Policy::parse("1", &lines.concat()).is_some());
        for line in lines {
            assert_eq!(Policy::parse("1", &lines.concat().replace(line, "")), None);
        }
    }
}
