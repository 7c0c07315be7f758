//! Removes old history in small transactions, which take turns with the writer's.
//!
//! Never removed: mail that is to be sent or sent again, waiting webhooks and their events, the stop-list, statistics.
//! A sweep meets each row once, as it comes of age. The rows that had to stay are looked at again by a second, slow
//! sweep, so a round costs the same however many of them there are.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use synapsea_core::id::{self, EndpointId, ProjectId};

use super::codes::PENDING;
use super::resends::WAITING;
use super::sql::{row, sql};
use super::transaction::Tx;
use super::{Database, Result};
use synapsea_core::mta_sts;

const BETWEEN_ROUNDS: Duration = Duration::from_secs(1);
/// How often the small tables are tidied, and the slow sweeps may start over.
const BETWEEN_TIDYINGS: Duration = Duration::from_mins(1);
/// The most that one transaction takes on.
pub(super) const STEP_ROWS: usize = 500;
pub(super) const STEP_BYTES: usize = 32 << 20;
/// An endpoint's health covers the last day.
const ENDPOINT_COUNTS_LAST: Duration = Duration::from_hours(25);
/// After this long without a commit, a process that has no lease is taken to be gone.
const WRITERS_LAST: Duration = Duration::from_hours(7 * 24);
const AUDIT_LOG_LASTS: Duration = Duration::from_hours(366 * 24);
/// Reports that name an erased address are turned away for this long.
const ERASURES_LAST: Duration = Duration::from_hours(366 * 24);

#[derive(Debug, Clone, Copy)]
pub struct Retention {
    pub history: Duration,
    pub bodies: Option<Duration>,
}

#[derive(Clone, Copy)]
enum Kind {
    Events,
    Emails,
    Bodies,
}

/// The ids above the first, up to and including the second.
pub(super) type Span = (i64, i64);

struct Sweep {
    kind: Kind,
    keep: Duration,
    /// Every row up to this id has been met once.
    front: i64,
    /// Where the second look at those that stayed has got to.
    revisit: Option<i64>,
    /// Whether another is to begin once that one has ended.
    is_revisit_due: bool,
}

impl Retention {
    pub async fn enforce(self, database: Database) {
        let bodies = self.bodies.filter(|&bodies| bodies < self.history).map(|keep| (Kind::Bodies, keep));
        let kinds = [(Kind::Events, self.history), (Kind::Emails, self.history)].into_iter().chain(bodies);
        let mut sweeps: Vec<_> =
            kinds.map(|(kind, keep)| Sweep { kind, keep, front: 0, revisit: None, is_revisit_due: false }).collect();
        let between_tidyings = sweeps.iter().map(|sweep| sweep.keep).fold(BETWEEN_TIDYINGS, Duration::min);
        let (mut next_tidying, mut is_tidy) = (database.clock.instant(), false);
        loop {
            let (began, instant) = database.clock.reading();
            if instant >= next_tidying {
                (next_tidying, is_tidy) = (instant + between_tidyings, false);
                for sweep in &mut sweeps {
                    sweep.is_revisit_due = true;
                }
            }
            // One step of each in turn, so that a long job holds up no other.
            let round = async {
                is_tidy = is_tidy || self.tidy(&database).await?;
                let mut has_more = !is_tidy;
                // Emails follow a little behind events, so that the first look at one finds its events gone.
                let mut events_reach = began - self.history;
                for sweep in &mut sweeps {
                    let before = match sweep.kind {
                        Kind::Emails => events_reach - self.history / 1000,
                        Kind::Events | Kind::Bodies => began - sweep.keep,
                    };
                    let is_behind = sweep.step(&database, before).await?;
                    if is_behind && matches!(sweep.kind, Kind::Events) {
                        events_reach = events_reach.min(id::time_of(sweep.front));
                    }
                    has_more |= is_behind;
                }
                Result::Ok(has_more)
            };
            match round.await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => tracing::warn!(%error, "old history cannot be removed now"),
            }
            database.clock.sleep(BETWEEN_ROUNDS.saturating_sub(database.clock.instant() - instant)).await;
        }
    }

    /// One step for each of the tables that are not swept. `true` if nothing is left to do.
    async fn tidy(self, database: &Database) -> Result<bool> {
        let now = database.clock.now();
        let ago = |age: Duration| (now - age).as_millisecond();
        let lapses = [
            ("idempotency_keys", "project_id, name", "expires_at", ago(Duration::ZERO)),
            ("suppressions", "id", "expires_at", ago(Duration::ZERO)),
            ("unmatched_reports", "id", "id", id::first_at(now - self.history)),
            ("audit_log", "id", "id", id::first_at(now - self.history.max(AUDIT_LOG_LASTS))),
            ("endpoint_counts", "endpoint_id, hour", "hour", ago(ENDPOINT_COUNTS_LAST)),
            ("writers", "id", "id NOT IN (SELECT writer FROM nodes) AND seen_at", ago(WRITERS_LAST)),
            ("erased_addresses", "project_id, digest", "erased_at", ago(ERASURES_LAST)),
            ("mta_sts_policies", "domain", "fetched_at", ago(Duration::from_secs(mta_sts::MAX_AGE))),
        ];
        let mut is_tidy = !forget_a_removed_endpoint(database).await?;
        for (table, key, condition, limit) in lapses {
            let lapsed = format!("SELECT {key} FROM {table} WHERE {condition} < ? LIMIT {STEP_ROWS}");
            // Looking first keeps a search that finds nothing out of the writer's way.
            if database.first(sql!(&lapsed, limit), |_| Ok(())).await?.is_some() {
                let delete = sql!(format!("DELETE FROM {table} WHERE ({key}) IN ({lapsed})"), limit);
                is_tidy &= database.write(delete).await? < STEP_ROWS as u64;
            }
        }
        Ok(is_tidy)
    }
}

/// `false` if there is none.
async fn forget_a_removed_endpoint(database: &Database) -> Result<bool> {
    let removed = "SELECT endpoint_id FROM endpoint_health WHERE endpoint_id NOT IN (SELECT id FROM endpoints) LIMIT 1";
    let Some(endpoint) = database.first(sql!(removed), |row| row.read::<EndpointId>()).await? else { return Ok(false) };
    let mut tx = database.begin().await?;
    tx.write_out_fan_outs().await?;
    let delete = "DELETE FROM deliveries WHERE endpoint_id = ?
        AND event_id IN (SELECT event_id FROM deliveries WHERE endpoint_id = ? LIMIT ?)";
    if tx.run(sql!(delete, endpoint, endpoint, STEP_ROWS)).await? == 0 {
        tx.run(sql!("DELETE FROM endpoint_counts WHERE endpoint_id = ?", endpoint)).await?;
        tx.run(sql!("DELETE FROM endpoint_health WHERE endpoint_id = ?", endpoint)).await?;
    }
    tx.commit().await.map(|()| true)
}

impl Sweep {
    /// Goes on among the rows made before a time. `true` if another step should follow at once.
    async fn step(&mut self, database: &Database, before: Timestamp) -> Result<bool> {
        let through = match self.kind {
            Kind::Events => database.last_event_before(before).await?,
            Kind::Emails | Kind::Bodies => id::first_at(before) - 1,
        };
        // The clock may have been set back since, and what lies behind the front must be old enough.
        self.front = self.front.min(through);
        let mut has_more = false;
        if self.revisit.is_none() && std::mem::take(&mut self.is_revisit_due) {
            self.revisit = Some(0);
        }
        if let Some(after) = self.revisit {
            let passed = self.pass(database, (after, self.front), before).await?;
            self.revisit = passed.as_ref().filter(|passed| passed.is_full).map(|passed| passed.last);
            has_more = passed.is_some_and(|passed| passed.removed > 0);
        }
        if let Some(passed) = self.pass(database, (self.front, through), before).await? {
            self.front = passed.last;
            has_more |= passed.is_full;
        }
        Ok(has_more)
    }

    /// Removes what may go from the first rows of the span. `None` if it has no rows.
    async fn pass(&self, database: &Database, (after, through): Span, before: Timestamp) -> Result<Option<Passed>> {
        let rows = match self.kind {
            Kind::Events => "SELECT id, 0 FROM events WHERE id > ? AND id <= ? ORDER BY id LIMIT ?",
            Kind::Emails => "SELECT id, size FROM emails WHERE id > ? AND id <= ? ORDER BY id LIMIT ?",
            Kind::Bodies => {
                "SELECT email_id, COALESCE((SELECT size FROM emails WHERE id = email_id), 0) FROM bodies
                WHERE email_id > ? AND email_id <= ? ORDER BY email_id LIMIT ?"
            }
        };
        let rows = database.all(sql!(rows, after, through, STEP_ROWS), |row| Ok((row.read()?, row.read::<usize>()?)));
        let (rows, mut bytes) = (rows.await?, 0);
        let fitting = rows.iter().take_while(|(_, size)| {
            let has_room = bytes < STEP_BYTES;
            bytes += size;
            has_room
        });
        let Some(&(last, _)) = fitting.last() else { return Ok(None) };

        // What ended late, such as mail scheduled far ahead or a webhook that was long paused, is not gone at once.
        let lately = database.clock.now() - self.keep.mul_f64(0.9);
        let mut tx = database.begin().await?;
        let removed = match self.kind {
            Kind::Events => remove_events(&mut tx, (after, last), before, lately).await?,
            Kind::Emails => remove_emails(&mut tx, (after, last), lately).await?,
            Kind::Bodies => {
                let delete = format!(
                    "DELETE FROM bodies WHERE email_id > ? AND email_id <= ?
                    AND NOT EXISTS (SELECT 1 FROM mail_queue q WHERE q.email_id = bodies.email_id)
                    AND NOT EXISTS (SELECT 1 FROM recipients r WHERE r.email_id = bodies.email_id AND r.resend = {WAITING})"
                );
                tx.run(sql!(delete, after, last)).await?
            }
        };
        tx.commit().await?;
        Ok(Some(Passed { last, removed, is_full: rows.len() == STEP_ROWS || bytes >= STEP_BYTES }))
    }
}

struct Passed {
    last: i64,
    removed: u64,
    is_full: bool,
}

async fn remove_events(tx: &mut Tx, (after, last): Span, before: Timestamp, lately: Timestamp) -> Result<u64> {
    tx.write_out_fan_outs().await?;
    let endpoints = tx.backend.among("SELECT id FROM endpoints");
    let in_span = format!("endpoint_id {endpoints} AND event_id > ? AND event_id <= ?");
    let delete = format!("DELETE FROM deliveries WHERE {in_span} AND status <> {PENDING} AND due_at < ?");
    tx.run(sql!(delete, after, last, lately)).await?;
    let delete = format!(
        "DELETE FROM events WHERE id > ? AND id <= ? AND id NOT IN (SELECT event_id FROM deliveries WHERE {in_span})
            AND (id + 0 < ? OR created_at + 0 < ?)
        RETURNING project_id, id"
    );
    let delete = sql!(delete, after, last, after, last, id::first_at(before), before);
    let mut removed: Vec<(ProjectId, i64)> = tx.all(delete, |row| Ok((row.read()?, row.read()?))).await?;
    removed.sort_unstable();
    let newest = Vec::from_iter(HashMap::<ProjectId, i64>::from_iter(removed.iter().copied()));
    let update = "WITH v (project_id, event_id) AS ({rows})
            UPDATE projects SET purged_through = v.event_id
        FROM v WHERE id = v.project_id AND purged_through < v.event_id";
    tx.run_rows(update, &newest, |&(project, event), values| row!(values; project, event)).await?;
    Ok(removed.len() as u64)
}

/// An email outlives its events, since erasure finds them only through its recipients.
async fn remove_emails(tx: &mut Tx, (after, last): Span, lately: Timestamp) -> Result<u64> {
    let delete = format!("DELETE FROM emails WHERE id > ? AND id <= ?
        AND NOT EXISTS (SELECT 1 FROM mail_queue q WHERE q.email_id = emails.id)
        AND NOT EXISTS (SELECT 1 FROM events v WHERE v.email_id = emails.id)
        AND NOT EXISTS (SELECT 1 FROM recipients r WHERE r.email_id = emails.id AND (r.changed_at >= ? OR r.resend = {WAITING}))");
    let removed = tx.run(sql!(delete, after, last, lately)).await?;
    if removed > 0 {
        remove_remains(tx, (after, last)).await?;
    }
    Ok(removed)
}

/// Removes what belonged to the emails of the span that are gone.
pub(super) async fn remove_remains(tx: &mut Tx, (after, last): Span) -> Result<()> {
    for table in ["bodies", "email_tags", "recipients"] {
        let delete = format!(
            "DELETE FROM {table} WHERE email_id > ? AND email_id <= ?
            AND NOT EXISTS (SELECT 1 FROM emails e WHERE e.id = {table}.email_id)"
        );
        tx.run(sql!(delete, after, last)).await?;
    }
    Ok(())
}
