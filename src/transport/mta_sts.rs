//! MTA-STS (RFC 8461). A policy, once fetched, holds for its whole lifetime whatever happens to DNS or its web server.

use std::time::Duration;

use hyper::header::CONTENT_TYPE;
use hyper::{Request, StatusCode};
use jiff::Timestamp;
use synapsea_core::address::DomainName;
use synapsea_core::mta_sts::{Policy, StoredPolicy};

use super::Transport;
use crate::net::http_client::USER_AGENT;
use crate::net::records::tag;

// §3.3.
const MAX_LENGTH: usize = 64 * 1024;
const REFRESH: Duration = Duration::from_secs(24 * 3600);
pub const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5 * 60);
/// Under the suggested minute, because a message is waiting.
const FETCH_TIMEOUT: Duration = Duration::from_secs(20);

impl Transport {
    /// The policy in force at `now`: `stored` while it is current or nothing newer can be had, else a fresh one.
    pub async fn current_policy(
        &self,
        domain: &DomainName,
        stored: Option<StoredPolicy>,
        now: Timestamp,
    ) -> Option<StoredPolicy> {
        let stored = stored.filter(|stored| stored.is_younger(now, |max_age| max_age));
        let Some(id) = self.announced_id(domain).await else { return stored };
        // §10.2: a refresh well before expiry leaves an attacker no moment at which to block the fetch.
        let is_current = |stored: &StoredPolicy| stored.id == id && stored.is_younger(now, |age| REFRESH.min(age / 2));
        let is_paused = |(failed, at): (String, Timestamp)| failed == id && now < at + PAUSE_AFTER_FAILURE;
        if stored.as_ref().is_some_and(is_current) || self.0.failed_policies.get(domain).is_some_and(is_paused) {
            return stored;
        }
        match Box::pin(self.fetch_policy(domain, &id)).await {
            Ok(text) => Some(StoredPolicy { id, text, fetched_at: now }),
            Err(error) => {
                tracing::info!(%domain, "cannot fetch the MTA-STS policy: {error}");
                self.0.failed_policies.insert(domain.clone(), (id, now));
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
        let request = Request::get(url).header("user-agent", USER_AGENT).body(Default::default())?;
        let answer = self.0.http.send(request, FETCH_TIMEOUT, MAX_LENGTH).await?;
        anyhow::ensure!(answer.status == StatusCode::OK, "the host answered {}", answer.status);
        // §3.2: the type keeps a page that the site's users can write from passing for a policy.
        let kind = answer.headers.get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
        anyhow::ensure!(kind.is_some_and(|kind| kind.starts_with(b"text/plain")), "it is not text/plain");
        let text = String::from_utf8(answer.body)?;
        anyhow::ensure!(!answer.is_cut && Policy::parse(id, &text).is_some(), "it is not a valid policy");
        Ok(text)
    }
}
