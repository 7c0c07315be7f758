//! Recording the attempts of deliveries, and the endpoints' health.

use jiff::Timestamp;

use super::Batch;
use crate::store::Result;
use crate::store::codes::{DELIVERED, FAILED, PENDING, URGENT};
use crate::store::deliveries::{DeliveryResult, DeliveryStatus};
use crate::store::periods::hour_of;
use crate::store::sql::row;

/// What one batch does to an endpoint's health.
#[derive(Default)]
pub(super) struct HealthChange {
    pub backlog: i64,
    last_success_at: Option<Timestamp>,
    /// The first failure after that success.
    failing_since: Option<Timestamp>,
    last_error: Option<String>,
    last_fault: Option<String>,
    exhausted_at: Option<Timestamp>,
    attempts: i64,
    successes: i64,
    duration_ms: i64,
}

impl Batch<'_> {
    pub(super) async fn record_delivery_results(&mut self, mut results: Vec<&DeliveryResult>) -> Result<()> {
        // In the table's order, neighbouring rows are on the same pages.
        results.sort_by_key(|result| (result.id.endpoint, result.id.event));
        let (own, mut late): (Vec<&DeliveryResult>, Vec<&DeliveryResult>) =
            results.iter().partition(|result| Some(result.owner) == self.owner);
        // An endpoint's 2xx holds whoever has the row by now. After a failure, the next attempt is the new owner's.
        late.retain(|result| result.status == DeliveryStatus::Delivered);
        // Apart, since a statement changes a row only once.
        late.dedup_by_key(|result| result.id);
        self.update_deliveries(late).await?;
        self.update_deliveries(own).await
    }

    async fn update_deliveries(&mut self, mut results: Vec<&DeliveryResult>) -> Result<()> {
        results.retain(|result| self.directory.endpoint(result.id.endpoint).is_some());
        for result in &results {
            let health = self.health.entry(result.id.endpoint).or_default();
            health.attempts += 1;
            health.duration_ms += i64::from(result.duration_ms);
            if result.status == DeliveryStatus::Delivered {
                health.successes += 1;
                (health.last_success_at, health.failing_since) = (Some(self.now), None);
            } else {
                health.failing_since.get_or_insert(self.now);
                health.last_error.clone_from(&result.error);
                health.last_fault.clone_from(&result.fault);
            }
            if result.status == DeliveryStatus::Pending {
                self.deliveries.note_due(&result.id.endpoint, result.flow, result.due);
            }
        }
        let or_fail = self.tx.backend.or_fail();
        // A delivery that is named only in a fan-out gets its row here.
        let update = format!(
            "WITH v (endpoint, event, status, due_at, failures, line) AS ({{rows}})
            INSERT {or_fail} INTO deliveries AS d (endpoint_id, event_id, status, due_at, failures, history, class, owner, attempts)
            SELECT endpoint, event, status, due_at, failures, line, {URGENT}, 0, 1 FROM v
            WHERE (SELECT id FROM events WHERE id = v.event) IS NOT NULL
            ON CONFLICT (endpoint_id, event_id) DO UPDATE
            SET status = CASE WHEN excluded.status = {FAILED} AND d.was_delivered = 1 THEN {DELIVERED} ELSE excluded.status END,
                owner = 0, due_at = excluded.due_at, attempts = d.attempts + 1, failures = excluded.failures,
                history = d.history || excluded.history, resume_at = NULL
            WHERE d.status = {PENDING}
            RETURNING endpoint_id, status"
        );
        let updated = self.tx.all_rows(
            &update,
            &results,
            |result, values| {
                row!(values; result.id.endpoint, result.id.event, result.status as u8, result.due);
                row!(values; result.failures, &result.line);
            },
            |row| Ok((row.read()?, DeliveryStatus::from_repr(row.read()?))),
        );
        for (endpoint, status) in updated.await? {
            let health = self.health.entry(endpoint).or_default();
            health.backlog -= i64::from(status != Some(DeliveryStatus::Pending));
            if status == Some(DeliveryStatus::Failed) {
                health.exhausted_at = Some(self.now);
            }
        }
        Ok(())
    }

    pub(super) async fn write_health(&mut self) -> Result<()> {
        let mut changes: Vec<_> = std::mem::take(&mut self.health).into_iter().collect();
        let now = self.now;
        let update = "WITH v (endpoint, added, success_at, failure_at, error, fault, exhaustion_at, now) AS ({rows})
            UPDATE endpoint_health SET backlog = backlog + v.added,
                last_success_at = COALESCE(v.success_at, last_success_at),
                failing_since = CASE WHEN v.success_at IS NULL THEN COALESCE(failing_since, v.failure_at) ELSE v.failure_at END,
                last_error = COALESCE(v.error, last_error),
                last_fault = CASE WHEN v.error IS NULL THEN last_fault ELSE v.fault END, exhausted_at = COALESCE(exhausted_at, v.exhaustion_at),
                changed_at = v.now
            FROM v WHERE endpoint_id = v.endpoint";
        self.tx
            .write_rows("endpoint_health", update, &changes, |(endpoint, change), values| {
                row!(values; *endpoint, change.backlog, change.last_success_at, change.failing_since);
                row!(values; change.last_error.as_ref(), change.last_fault.as_ref(), change.exhausted_at, now);
            })
            .await?;

        changes.retain(|(_, change)| change.attempts > 0);
        let upsert = "INSERT INTO endpoint_counts AS c (endpoint_id, hour, attempts, successes, duration_ms) {rows}
            ON CONFLICT (endpoint_id, hour) DO UPDATE SET attempts = c.attempts + excluded.attempts,
                successes = c.successes + excluded.successes, duration_ms = c.duration_ms + excluded.duration_ms";
        let hour = hour_of(self.now);
        self.tx
            .write_rows("endpoint_counts", upsert, &changes, |(endpoint, change), values| {
                row!(values; *endpoint, hour, change.attempts, change.successes, change.duration_ms);
            })
            .await?;
        Ok(())
    }
}
