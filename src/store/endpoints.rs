//! Webhook endpoints, their encrypted secrets and their health.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use synapsea_core::event::{EventType, EventTypes};
use synapsea_core::id::{EndpointId, ProjectId};
use synapsea_core::signature::Secret;

use super::audit::{Actor, Change, NewAuditEntry, changed_fields};
use super::codes::{DELIVERED, FAILED};
use super::directory_changes::Section;
use super::event_format::EventFormat;
use super::periods::hour_of;
use super::sql::{Row, Sql, sql};
use super::{Backend, Error, Result, Store};
use crate::net::request_fault::RequestFault;

#[derive(Debug, Clone)]
pub struct Endpoint {
    pub id: EndpointId,
    /// [`NO_PROJECT`](super::NO_PROJECT) for one that gets the events of all projects.
    pub project: ProjectId,
    pub url: hyper::Uri,
    pub types: EventTypes,
    pub format: EventFormat,
    pub paused: bool,
    pub max_concurrency: Option<u32>,
    /// Requests a second.
    pub rate_limit: Option<u32>,
    pub secrets: Secrets,
}

impl Endpoint {
    /// It is named by its host alone, since a path or a query often holds a token.
    fn audit_entry(&self, change: Change) -> NewAuditEntry {
        change.of(self.project, self.id, self.url.host().unwrap_or_default())
    }

    /// Under the names that the API gives them.
    fn settings(&self) -> Value {
        json!({
            "endpoint": self.url.to_string(),
            "events": self.types.0,
            "format": self.format,
            "status": self.paused,
            "max_concurrency": self.max_concurrency,
            "rate_limit": self.rate_limit,
            "headers": self.secrets.headers,
            "signing_secret": self.secrets.current,
        })
    }

    pub fn wants(&self, kind: EventType) -> bool {
        let counts_as_a_bounce = self.format == EventFormat::Resend && kind == EventType::Rejected;
        self.types.contains(kind) || (counts_as_a_bounce && self.types.contains(EventType::Bounced))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Secrets {
    pub current: Secret,
    /// Oldest first. There is more than one only if a rotation came before the last had ended.
    pub previous: Vec<Previous>,
    /// Custom headers, which often hold credentials.
    pub headers: BTreeMap<String, String>,
}

impl Secrets {
    /// The secrets that sign at `now`, starting with the one that last worked.
    pub fn live(&self, now: Timestamp) -> Vec<&Secret> {
        let previous = |preferred| {
            let live = self.previous.iter().filter(move |old| old.expires_at > now && old.preferred == preferred);
            live.map(|old| &old.secret)
        };
        previous(true).chain([&self.current]).chain(previous(false)).collect()
    }

    /// When the current secret becomes the only one.
    pub fn overlap_ends_at(&self, now: Timestamp) -> Option<Timestamp> {
        self.previous.iter().map(|old| old.expires_at).filter(|&end| end > now).max()
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secrets(…)")
    }
}

/// A secret that a rotation is replacing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Previous {
    pub secret: Secret,
    pub expires_at: Timestamp,
    /// Whether it is the one that last worked.
    pub preferred: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Health {
    /// Deliveries that are pending.
    pub backlog: i64,
    pub failing_since: Option<Timestamp>,
    pub last_error: Option<String>,
    pub last_fault: Option<RequestFault>,
    pub last_success_at: Option<Timestamp>,
    /// When deliveries began to run out of retries, unless the endpoint has recovered since.
    pub exhausted_at: Option<Timestamp>,
    pub alerted_at: Option<Timestamp>,
    /// These three cover the last 24 hours.
    pub attempts: i64,
    pub successes: i64,
    pub duration_ms: i64,
}

impl Health {
    pub fn success_rate(&self) -> Option<f64> {
        (self.attempts > 0).then(|| self.successes as f64 / self.attempts as f64)
    }

    pub fn mean_latency_ms(&self) -> Option<i64> {
        self.duration_ms.checked_div(self.attempts)
    }
}

const ENDPOINTS: &str =
    "SELECT id, project_id, url, types, format, paused, max_concurrency, rate_limit, sealed_secrets FROM endpoints";

impl Store {
    fn read_endpoint(&self, row: &mut Row) -> Result<Endpoint> {
        let id: EndpointId = row.read()?;
        Ok(Endpoint {
            id,
            project: row.read()?,
            url: row.read::<String>()?.parse().map_err(|_| Error::unreadable("an endpoint's URL"))?,
            types: row.read()?,
            format: row.read()?,
            paused: row.read()?,
            max_concurrency: row.optional()?,
            rate_limit: row.optional()?,
            secrets: serde_json::from_slice(&self.keyring.open(id.0, &row.read::<Vec<u8>>()?)?)?,
        })
    }

    fn upsert(&self, endpoint: &Endpoint) -> Result<Sql> {
        let Endpoint { id, project, url, types, format, paused, max_concurrency, rate_limit, secrets } =
            endpoint.clone();
        let sealed = self.keyring.seal(id.0, &serde_json::to_vec(&secrets)?)?;
        let upsert = "INSERT INTO endpoints (id, project_id, url, types, format, paused, max_concurrency, rate_limit,
                sealed_secrets) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (id) DO UPDATE SET url = excluded.url, types = excluded.types, paused = excluded.paused,
                max_concurrency = excluded.max_concurrency, rate_limit = excluded.rate_limit,
                format = excluded.format, sealed_secrets = excluded.sealed_secrets";
        Ok(sql!(
            upsert,
            id,
            project,
            url.to_string(),
            types,
            format,
            paused,
            max_concurrency,
            rate_limit,
            sealed.as_slice()
        ))
    }

    pub(super) async fn load_endpoints(&self, project: Option<ProjectId>) -> Result<Vec<Endpoint>> {
        let query = sql!(ENDPOINTS).maybe("WHERE project_id = ?", project).then("ORDER BY project_id, id");
        self.database.all(query, |row| self.read_endpoint(row)).await
    }

    pub async fn add_endpoint(&self, by: Actor, endpoint: &Endpoint) -> Result<()> {
        let health = sql!("INSERT INTO endpoint_health (endpoint_id) VALUES (?)", endpoint.id);
        let audit = self.database.audit(by, endpoint.audit_entry(Change::WebhookCreated));
        self.change_directory(endpoint.project, Section::Endpoints, [self.upsert(endpoint)?, health, audit]).await?;
        Ok(())
    }

    /// Changes the endpoint as it is now, so that two changes at once both take effect.
    pub async fn change_endpoint<E: From<Error>>(
        &self,
        by: Actor,
        id: EndpointId,
        change: impl FnOnce(&mut Endpoint) -> std::result::Result<(), E>,
    ) -> std::result::Result<Option<Endpoint>, E> {
        let mut tx = self.database.begin().await?;
        let found = tx.first(sql!(ENDPOINTS, id).then("WHERE id = ?"), |row| self.read_endpoint(row)).await?;
        let Some(mut endpoint) = found else { return Ok(None) };
        let before = endpoint.settings();
        change(&mut endpoint)?;
        let fields = changed_fields(&before, &endpoint.settings());
        if !fields.is_empty() {
            tx.run(self.database.audit(by, endpoint.audit_entry(Change::WebhookUpdated).in_fields(fields))).await?;
        }
        tx.run(self.upsert(&endpoint)?).await?;
        tx.directory_changed(endpoint.project, Section::Endpoints).await?;
        self.commit_directory_change(tx, None).await?;
        Ok(Some(endpoint))
    }

    /// Its deliveries may be millions, so retention removes them a few at a time.
    pub async fn remove_endpoint(&self, by: Actor, endpoint: &Endpoint) -> Result<bool> {
        let delete = sql!("DELETE FROM endpoints WHERE id = ?", endpoint.id);
        let audit = self.database.audit(by, endpoint.audit_entry(Change::WebhookDeleted));
        self.change_directory(endpoint.project, Section::Endpoints, [delete, audit]).await
    }

    pub async fn endpoint_health(&self, id: EndpointId) -> Result<Health> {
        let query = "SELECT backlog, failing_since, last_error, last_fault, last_success_at, exhausted_at, alerted_at,
                day.attempts, day.successes, day.duration_ms
            FROM endpoint_health, (
                SELECT CAST(COALESCE(SUM(attempts), 0) AS BIGINT) AS attempts,
                    CAST(COALESCE(SUM(successes), 0) AS BIGINT) AS successes,
                    CAST(COALESCE(SUM(duration_ms), 0) AS BIGINT) AS duration_ms
                FROM endpoint_counts WHERE endpoint_id = ? AND hour > ?
            ) AS day WHERE endpoint_id = ?";
        let since = hour_of(self.database.clock.now() - Duration::from_hours(24));
        let health = self.database.first(sql!(query, id, since, id), |row| {
            Ok(Health {
                backlog: row.read()?,
                failing_since: row.optional()?,
                last_error: row.optional()?,
                last_fault: row.json_or_default()?,
                last_success_at: row.optional()?,
                exhausted_at: row.optional()?,
                alerted_at: row.optional()?,
                attempts: row.read()?,
                successes: row.read()?,
                duration_ms: row.read()?,
            })
        });
        Ok(health.await?.unwrap_or_default())
    }

    /// The endpoints that have run out of retries and are not yet known to have recovered.
    pub async fn exhausted_endpoints(&self) -> Result<Vec<EndpointId>> {
        let query =
            sql!("SELECT id FROM endpoints JOIN endpoint_health ON endpoint_id = id WHERE exhausted_at IS NOT NULL");
        self.database.all(query, |row| row.read()).await
    }

    /// `outage` is the `exhausted_at` that was read. The answer is `false` if another node has been quicker.
    pub async fn note_alerted(&self, id: EndpointId, outage: Timestamp) -> Result<bool> {
        let update = "UPDATE endpoint_health SET alerted_at = ?
            WHERE endpoint_id = ? AND exhausted_at = ? AND COALESCE(alerted_at, 0) < exhausted_at";
        Ok(self.database.write(sql!(update, self.database.clock.now().max(outage), id, outage)).await? > 0)
    }

    /// Ends the outage as of `healthy_at`. A delivery that has failed since then begins the next one.
    pub async fn note_recovered(&self, id: EndpointId, outage: Timestamp, healthy_at: Timestamp) -> Result<bool> {
        let failed = failed_deliveries(self.database.backend);
        let update = format!(
            "UPDATE endpoint_health SET exhausted_at = (SELECT MIN(due_at) {failed} AND due_at > ?)
            WHERE endpoint_id = ? AND exhausted_at = ?"
        );
        Ok(self.database.write(sql!(update, id, healthy_at, id, outage)).await? > 0)
    }
}

/// `FROM … WHERE …` for the failed deliveries of the endpoint that is bound next.
pub(super) fn failed_deliveries(backend: Backend) -> String {
    // A partial index serves only a query that repeats its condition.
    let table = backend.through("deliveries", "deliveries_undelivered");
    format!("FROM {table} WHERE endpoint_id = ? AND status <> {DELIVERED} AND status = {FAILED}")
}
