//! Deliveries: an event on its way to an endpoint, with the history of its attempts.

use std::time::{Duration, Instant};

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use synapsea_core::event::EventType;
use synapsea_core::id::{self, DeliveryId, EmailId, EndpointId, EventId, ProjectId, RecipientId};
use synapsea_core::progress::Status;

use super::NO_PROJECT;
use super::codes::{BULK, DELIVERED, FAILED, PENDING, URGENT};
use super::endpoints::{Endpoint, failed_deliveries};
use super::event_format::EventFormat;
use super::mail_queue::MOST_COUNTED;
use super::sql::{Row, Sql, sql};
use super::{Backend, Error, Owner, Page, Paging, Result, Store};
use crate::fair::{Class, Flow};
use crate::net::request_fault::RequestFault;
use crate::queue::Job;

/// How many deliveries one transaction of a recovery reopens; live events are committed in between.
const RECOVERY_STEP: usize = 500;
/// For this long, a leased delivery counts as still pending without a look.
const STAYS_FRESH: Duration = Duration::from_secs(1);

/// The numbers are stored in the database.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
    strum::FromRepr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum DeliveryStatus {
    Pending = PENDING,
    Delivered = DELIVERED,
    Failed = FAILED,
}

#[derive(Debug)]
pub struct DeliveryJob {
    pub id: DeliveryId,
    pub owner: Owner,
    pub(super) leased_at: Instant,
    pub flow: Flow,
    pub attempts: u32,
    /// Its place in the retry schedule.
    pub failures: u32,
    /// Set for a retry that someone has asked for: when the schedule's own next attempt is due.
    pub resume_at: Option<Timestamp>,
    pub recipient: RecipientId,
    /// Of the event.
    pub created_at: Timestamp,
    pub body: Bytes,
}

impl Job for DeliveryJob {
    type Lane = EndpointId;

    fn lane(&self) -> &EndpointId {
        &self.id.endpoint
    }

    fn flow(&self) -> Flow {
        self.flow
    }

    /// A first attempt waits for that of the recipient's event before.
    fn order(&self) -> Option<RecipientId> {
        (self.attempts == 0).then_some(self.recipient)
    }
}

/// One line of a delivery's history. The short names are the stored format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    /// Its start, in the seconds of the timestamp header.
    #[serde(rename = "t")]
    pub timestamp: i64,
    #[serde(rename = "u")]
    pub url: String,
    #[serde(rename = "ms")]
    pub duration_ms: u32,
    #[serde(rename = "c", skip_serializing_if = "Option::is_none")]
    pub status_code: Option<u16>,
    #[serde(rename = "e", skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The same as a value.
    #[serde(rename = "k", skip_serializing_if = "Option::is_none")]
    pub fault: Option<RequestFault>,
    /// The names of the custom headers that it had.
    #[serde(rename = "h", skip_serializing_if = "Vec::is_empty")]
    pub custom_headers: Vec<String>,
    #[serde(rename = "r", skip_serializing_if = "String::is_empty")]
    pub response: String,
    /// The answer was longer than `response`, or did not arrive whole.
    #[serde(rename = "x", skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
    #[serde(rename = "f", skip_serializing_if = "EventFormat::is_default")]
    pub format: EventFormat,
    #[serde(rename = "s")]
    pub signature: String,
    #[serde(rename = "w")]
    pub standard_signature: String,
}

impl Attempt {
    pub fn at(&self) -> Timestamp {
        Timestamp::from_second(self.timestamp).unwrap_or_default()
    }
}

pub struct DeliveryResult {
    pub(super) id: DeliveryId,
    pub(super) owner: Owner,
    pub(super) flow: Flow,
    pub(super) status: DeliveryStatus,
    pub(super) due: Timestamp,
    pub(super) failures: u32,
    pub(super) duration_ms: u32,
    pub(super) error: Option<String>,
    /// As JSON.
    pub(super) fault: Option<String>,
    pub(super) line: String,
}

impl DeliveryResult {
    /// `due` is the next attempt of a pending delivery, and the end of this one otherwise.
    pub fn new(job: &DeliveryJob, attempt: Attempt, status: DeliveryStatus, due: Timestamp) -> Self {
        Self {
            id: job.id,
            owner: job.owner,
            flow: job.flow,
            status,
            due,
            failures: job.failures + u32::from(status != DeliveryStatus::Delivered && job.resume_at.is_none()),
            duration_ms: attempt.duration_ms,
            line: serde_json::to_string(&attempt).unwrap_or_default() + "\n",
            error: attempt.error,
            fault: attempt.fault.and_then(|fault| serde_json::to_string(&fault).ok()),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Delivery {
    pub id: DeliveryId,
    pub kind: EventType,
    pub email: EmailId,
    pub status: DeliveryStatus,
    pub created_at: Timestamp,
    pub next_attempt_at: Option<Timestamp>,
    /// Oldest first.
    pub history: Vec<Attempt>,
    pub body: String,
}

/// What a person may have in hand to find a delivery by.
#[derive(Debug, Clone)]
pub enum DeliverySearch {
    Event(EventId),
    Email(EmailId),
    /// An [`Address::key`](synapsea_core::address::Address::key).
    Recipient(String),
}

#[derive(Debug, Clone, Default)]
pub struct DeliveryFilter {
    pub search: Option<DeliverySearch>,
    /// Only those that have been attempted.
    pub is_attempted: bool,
    pub status: Option<DeliveryStatus>,
    pub kind: Option<EventType>,
}

const COLUMNS: &str =
    "SELECT d.event_id, d.endpoint_id, e.type, e.email_id, d.status, e.created_at, d.due_at, d.history, e.body";

fn read_delivery(row: &mut Row) -> Result<Delivery> {
    let (id, kind, email) = (DeliveryId { event: row.read()?, endpoint: row.read()? }, row.read()?, row.read()?);
    let status = DeliveryStatus::from_repr(row.read()?).ok_or_else(|| Error::unreadable("a delivery's status"))?;
    let created_at = row.optional()?.unwrap_or(id.event.created_at());
    let next_attempt_at = Some(row.read()?).filter(|_| status == DeliveryStatus::Pending);
    let history = row.read::<String>()?.lines().map(serde_json::from_str).collect::<serde_json::Result<_>>()?;
    Ok(Delivery { id, kind, email, status, created_at, next_attempt_at, history, body: row.read()? })
}

impl Store {
    /// While a job waited in memory, a node that had lost its lease may have come back with the endpoint's 2xx.
    pub async fn is_still_pending(&self, job: &DeliveryJob) -> bool {
        if self.database.backend == Backend::Sqlite || job.leased_at.elapsed() < STAYS_FRESH {
            return true;
        }
        let query = "SELECT owner FROM deliveries WHERE endpoint_id = ? AND event_id = ?";
        let owner = self.database.first(sql!(query, job.id.endpoint, job.id.event), |row| row.read()).await;
        // Posting is safe if the row cannot be read, or is not there yet; skipping would leave it leased for good.
        owner.ok().flatten().is_none_or(|owner: i64| owner == job.owner.0)
    }

    pub async fn delivery(&self, id: DeliveryId) -> Result<Option<Delivery>> {
        self.database.write_out_for_a_reader().await;
        let query = sql!(COLUMNS, id.endpoint, id.event)
            .then("FROM deliveries d JOIN events e ON e.id = d.event_id WHERE d.endpoint_id = ? AND d.event_id = ?");
        self.database.first(query, read_delivery).await
    }

    /// The paging's ids are those of events.
    pub async fn deliveries_to(
        &self,
        &Endpoint { id: endpoint, project, .. }: &Endpoint,
        filter: DeliveryFilter,
        paging: Paging,
    ) -> Result<Page<Delivery>> {
        self.database.write_out_for_a_reader().await;
        let backend = self.database.backend;
        // An event's id can lie ahead of its time, so the ids only narrow the search.
        let (since, until) = (paging.since, paging.until);
        let mut paging = Paging { until: None, ..paging };
        if let Some(until) = until {
            let end = self.database.last_event_before(until).await? + 1;
            paging.after = Some(paging.after.map_or(end, |after| after.min(end)));
        }
        let join = |outer: &str, inner: &str| {
            let from =
                format!("{COLUMNS} FROM {outer} CROSS JOIN {inner} WHERE e.id = d.event_id AND d.endpoint_id = ?");
            let query = sql!(from, endpoint).maybe("AND COALESCE(e.created_at >= ?, TRUE)", since);
            let query = if filter.is_attempted { query.then("AND d.attempts > 0") } else { query };
            match until {
                Some(until) => {
                    query.then("AND COALESCE(e.created_at < ?, e.id < ?)").bind(until).bind(id::first_at(until))
                }
                None => query,
            }
        };
        if let Some(search) = &filter.search {
            let by_email = backend.through("events e", "events_by_email");
            let query = match search {
                DeliverySearch::Event(id) => join("events e", "deliveries d").then("AND e.id = ?").bind(*id),
                DeliverySearch::Email(id) => join(&by_email, "deliveries d").then("AND e.email_id = ?").bind(*id),
                DeliverySearch::Recipient(key) => {
                    let recipients = backend.through("recipients r", "recipients_by_address");
                    let projects = backend.among("SELECT id FROM projects WHERE ? IN (id, ?)");
                    // An email that fails whole has one event for all its recipients.
                    let condition = format!(
                        "AND r.project_id {projects} AND r.address_key = ? AND e.email_id = r.email_id
                         AND (e.position = r.position OR (e.type = ? AND r.status = ?))"
                    );
                    let query = join(&format!("{recipients} CROSS JOIN {by_email}"), "deliveries d").then(&condition);
                    query.bind(project).bind(NO_PROJECT).bind(key).bind(EventType::Failed).bind(Status::Failed)
                }
            };
            let query = query.maybe("AND d.status + 0 = ?", filter.status.map(|status| status as u8));
            let query = paging.restrict(query.maybe("AND e.type + 0 = ?", filter.kind), "e.id + 0");
            return Ok(paging.page(self.database.all(query, read_delivery).await?));
        }
        let query = match (filter.status, filter.kind) {
            // Most deliveries are delivered, so a rare type is found sooner among the events.
            (None | Some(DeliveryStatus::Delivered), Some(kind)) if project != NO_PROJECT => {
                let mut found = Vec::new();
                for project in [project, NO_PROJECT] {
                    let query = join(&backend.through("events e", "events_by_type"), "deliveries d")
                        .then("AND e.project_id = ? AND e.type = ?")
                        .bind(project)
                        .bind(kind)
                        .maybe("AND d.status = ?", filter.status.map(|status| status as u8));
                    found.extend(self.database.all(paging.restrict(query, "e.id"), read_delivery).await?);
                }
                return Ok(paging.select(found.into_iter(), |delivery| delivery.id.event.0));
            }
            (None, kind) => join("deliveries d", "events e").maybe("AND e.type = ?", kind),
            (Some(DeliveryStatus::Delivered), kind) => join("deliveries d", "events e")
                .then(&format!("AND d.status = {DELIVERED}"))
                .maybe("AND e.type = ?", kind),
            (Some(status), kind) => join(&backend.through("deliveries d", "deliveries_undelivered"), "events e")
                .then(&format!("AND d.status <> {DELIVERED} AND d.status = ?"))
                .bind(status as u8)
                .maybe("AND e.type = ?", kind),
        };
        Ok(paging.page(self.database.all(paging.restrict(query, "d.event_id"), read_delivery).await?))
    }

    /// The webhooks that an email has caused, oldest first, with those to the endpoints of all projects.
    pub async fn deliveries_of_email(&self, project: ProjectId, email: EmailId) -> Result<Vec<Delivery>> {
        self.database.write_out_for_a_reader().await;
        let endpoints = self.database.backend.among("SELECT id FROM endpoints WHERE project_id IN (?, ?)");
        let query = sql!(COLUMNS, email, project, NO_PROJECT).then(&format!(
            "FROM events e CROSS JOIN deliveries d
            WHERE e.email_id = ? AND d.endpoint_id {endpoints} AND d.event_id = e.id ORDER BY e.id LIMIT 1000"
        ));
        self.database.all(query, read_delivery).await
    }

    /// Makes a delivery due now. One that had ended gets the whole schedule again, one that waits keeps its schedule
    /// besides, and one under way is left to it; the answer is then `false`.
    pub async fn retry_delivery(&self, id: DeliveryId) -> Result<bool> {
        let now = self.database.clock.now();
        let mut tx = self.database.begin().await?;
        tx.write_out_fan_outs().await?;
        let this = "endpoint_id = ? AND event_id = ?";
        let reopen =
            format!("UPDATE deliveries SET status = {PENDING}, failures = 0, was_delivered = CASE WHEN status = {DELIVERED} THEN 1 ELSE 0 END
             WHERE {this} AND status <> {PENDING}");
        let reopened = tx.run(sql!(reopen, id.endpoint, id.event)).await?;
        tx.run(add_to_backlog(id.endpoint, reopened as usize)).await?;
        // A first attempt keeps its place, or it could fall behind the recipient's next event.
        let hasten = format!(
            "UPDATE deliveries SET resume_at = CASE WHEN due_at > ? AND failures > 0 THEN due_at ELSE resume_at END,
                due_at = ?, class = {URGENT}
            WHERE {this} AND owner = 0 AND attempts > 0"
        );
        let hastened = tx.run(sql!(hasten, now, now, id.endpoint, id.event)).await?;
        tx.commit().await?;
        self.note_deliveries_due(id.endpoint, Class::Urgent, now);
        Ok(hastened > 0)
    }

    /// Up to [`MOST_COUNTED`].
    pub async fn count_failed_deliveries(&self, endpoint: EndpointId) -> Result<i64> {
        let query =
            format!("SELECT COUNT(*) FROM (SELECT 1 {} LIMIT ?) AS found", failed_deliveries(self.database.backend));
        Ok(self.database.first(sql!(query, endpoint, MOST_COUNTED), |row| row.read()).await?.unwrap_or_default())
    }

    /// Reopens, as bulk work, every delivery that failed at `since` or later, and counts them.
    pub async fn recover_deliveries(&self, endpoint: EndpointId, since: Timestamp) -> Result<usize> {
        let failed = failed_deliveries(self.database.backend);
        let reopen = format!(
            "UPDATE deliveries SET status = {PENDING}, class = {BULK}, failures = 0, due_at = ?
            WHERE endpoint_id = ? AND event_id IN (
                SELECT event_id {failed} AND event_id > ? AND due_at >= ? ORDER BY event_id LIMIT ?
            ) RETURNING event_id"
        );
        let (now, mut total, mut after) = (self.database.clock.now(), 0, EventId(0));
        loop {
            let mut tx = self.database.begin().await?;
            let step = sql!(&reopen, now, endpoint, endpoint, after, since, RECOVERY_STEP);
            let reopened: Vec<EventId> = tx.all(step, |row| row.read()).await?;
            let Some(&last) = reopened.iter().max() else { break };
            tx.run(add_to_backlog(endpoint, reopened.len())).await?;
            tx.commit().await?;
            (total, after) = (total + reopened.len(), last);
        }
        // Only now, or the caller would wait for their commits as well.
        self.note_deliveries_due(endpoint, Class::Bulk, now);
        Ok(total)
    }

    pub(super) fn note_deliveries_due(&self, endpoint: EndpointId, class: Class, due: Timestamp) {
        if let Some(endpoint) = self.directory().endpoint(endpoint) {
            self.deliveries.note_due(&endpoint.id, Flow { project: endpoint.project, class }, due);
        }
    }
}

fn add_to_backlog(endpoint: EndpointId, count: usize) -> Sql {
    sql!("UPDATE endpoint_health SET backlog = backlog + ? WHERE endpoint_id = ?", count, endpoint)
}
