//! Times that were stored while the clock was ahead. Once it is right, nothing waits longer than its schedule says.

use std::time::Duration;

use jiff::Timestamp;
use synapsea_core::id::{self, EmailId, EndpointId, EventId};
use synapsea_core::schedule::{Schedule, spread};

use super::codes::{DELIVERED, PENDING};
use super::sql::{row, sql};
use super::{Result, Store};
use crate::clock::MOST_SKEW;

const STEP: usize = 1000;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

/// The times of past events, from which a pause or a lockout is counted.
const PAST_TIMES: [(&str, &str); 8] = [
    ("endpoint_health", "changed_at"),
    ("endpoint_health", "failing_since"),
    ("endpoint_health", "last_success_at"),
    ("endpoint_health", "exhausted_at"),
    ("endpoint_health", "alerted_at"),
    ("domains", "checked_at"),
    ("domains", "key_missing_since"),
    ("password_guesses", "at"),
];

impl Store {
    pub async fn keep_due_times_in_reach(&self, mail_retries: &Schedule, webhook_retries: &Schedule) {
        let (clock, mut has_seen_a_step) = (&self.database.clock, false);
        loop {
            let reading = clock.reading();
            let bring_back = async {
                // The clock may also have been set while no node ran.
                if has_seen_a_step || self.has_worked_in_the_future().await? {
                    tracing::warn!("the clock has been set back; what waits is rescheduled by the new time");
                    self.bring_mail_back(mail_retries).await?;
                    self.database.write_out_fan_outs().await?;
                    for endpoint in self.directory().all_endpoints() {
                        self.bring_webhooks_back(endpoint.id, webhook_retries).await?;
                    }
                    self.survey_everything().await?;
                }
                self.bring_past_times_back().await
            };
            if bring_back.await.is_ok() {
                clock.until_set_back(reading).await;
                has_seen_a_step = true;
            } else {
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }

    async fn has_worked_in_the_future(&self) -> Result<bool> {
        let query = "SELECT 1 FROM installation WHERE last_event_id > ? OR (SELECT MAX(id) FROM emails) > ?
            OR (SELECT MAX(changed_at) FROM endpoint_health) > ?";
        let future = self.database.clock.now() + MOST_SKEW;
        let first_id = id::first_at(future);
        Ok(self.database.first(sql!(query, first_id, first_id, future), |_| Ok(())).await?.is_some())
    }

    async fn bring_mail_back(&self, retries: &Schedule) -> Result<()> {
        let mut after = (EmailId(0), 0_u8);
        loop {
            let latest = latest_due("attempts", retries, self.database.clock.now());
            let find = format!(
                "SELECT email_id, position FROM mail_queue WHERE (email_id, position) > (?, ?) AND due_at > {latest}
                    AND (attempts > 0 OR (SELECT scheduled_at FROM emails WHERE id = email_id) IS NULL)
                ORDER BY email_id, position LIMIT {STEP}"
            );
            let rows = self.database.all(sql!(find, after.0, after.1), |row| Ok((row.read()?, row.read()?))).await?;
            let Some(&last) = rows.last() else { return Ok(()) };
            let update = format!(
                "WITH v (email_id, position) AS ({{rows}})
            UPDATE mail_queue AS q SET due_at = {latest}
                FROM v WHERE q.email_id = v.email_id AND q.position = v.position AND due_at + 0 > {latest}"
            );
            let mut tx = self.database.begin().await?;
            tx.run_rows(&update, &rows, |&(email, position), values| row!(values; email, position)).await?;
            tx.commit().await?;
            if rows.len() < STEP {
                return Ok(());
            }
            after = last;
        }
    }

    async fn bring_webhooks_back(&self, endpoint: EndpointId, retries: &Schedule) -> Result<()> {
        let table = self.database.backend.through("deliveries", "deliveries_undelivered");
        let mut after = EventId(0);
        loop {
            let latest = latest_due("failures", retries, self.database.clock.now());
            let find = format!(
                "SELECT event_id FROM {table} WHERE endpoint_id = ? AND status <> {DELIVERED} AND status = {PENDING} AND event_id > ?
                AND due_at > {latest} ORDER BY event_id LIMIT {STEP}"
            );
            let events = self.database.all(sql!(find, endpoint, after), |row| row.read()).await?;
            let Some(&last) = events.last() else { return Ok(()) };
            let update = format!(
                "WITH v (endpoint, event) AS ({{rows}})
            UPDATE deliveries SET due_at = {latest} FROM v
                WHERE endpoint_id = v.endpoint AND event_id = v.event AND status + 0 = {PENDING} AND due_at + 0 > {latest}"
            );
            let mut tx = self.database.begin().await?;
            tx.run_rows(&update, &events, |&event, values| row!(values; endpoint, event)).await?;
            tx.commit().await?;
            if events.len() < STEP {
                return Ok(());
            }
            after = last;
        }
    }

    async fn bring_past_times_back(&self) -> Result<()> {
        let mut tx = self.database.begin().await?;
        let now = self.database.clock.now();
        for (table, column) in PAST_TIMES {
            tx.run(sql!(format!("UPDATE {table} SET {column} = ? WHERE {column} > ?"), now, now + MOST_SKEW)).await?;
        }
        tx.commit().await
    }
}

/// SQL for the latest time at which a row can rightly be due, by the column that counts its failures. For rows that
/// have not been tried it lies before the step, so they stay ahead of those made since.
fn latest_due(failures: &str, retries: &Schedule, now: Timestamp) -> String {
    let after = |count| (now + spread(retries.repeating_wait_after(count), 1.0) + MOST_SKEW).as_millisecond();
    let mut cases = format!("CASE {failures} WHEN 0 THEN {}", (now - MOST_SKEW).as_millisecond());
    let mut count = 1;
    while retries.wait_after(count + 1).is_some() {
        cases += &format!(" WHEN {count} THEN {}", after(count));
        count += 1;
    }
    format!("{cases} ELSE {} END", after(count))
}
