//! The figures of a project's overview. None of them takes longer as the history or the queue grows.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use synapsea_core::id::{EmailId, ProjectId};
use synapsea_core::progress::Status;

use super::counts::{Count, DAY_MS, day_of};
use super::sql::{Sql, row, sql};
use super::{Result, Store};
use synapsea_core::address::SIMULATOR_DOMAIN;

/// Waiting mail is counted up to here.
pub const MOST_COUNTED: i64 = 10_000;
/// A provider's day with less than this share of an average day is too small to put it among the largest.
const NEGLIGIBLE_SHARE: i64 = 5000;

#[derive(Debug, Clone, Copy)]
pub struct Waiting {
    pub status: Status,
    /// Of recipients, at most [`MOST_COUNTED`].
    pub count: i64,
}

impl Store {
    /// Counts by step, numbered from 0 at `since`. A `detail` is only empty or not.
    pub async fn counts_by_step(
        &self,
        project: ProjectId,
        since: Timestamp,
        step: Duration,
    ) -> Result<Vec<Count<usize>>> {
        let query =
            "SELECT (hour - ?) / ?, type, CASE WHEN detail = '' THEN '' ELSE 'some' END, CAST(SUM(count) AS BIGINT)
            FROM hourly_counts WHERE project_id = ? AND hour >= ? GROUP BY 1, 2, 3";
        self.counts(sql!(query, since, step.as_millis() as i64, project, since)).await
    }

    /// The totals of the largest providers and the simulator, from the start of the UTC day of `since`. `events` is
    /// about how many events that time has had; it lets the long tail of small providers be passed over unsorted.
    pub async fn largest_providers(
        &self,
        project: ProjectId,
        since: Timestamp,
        events: i64,
        limit: usize,
    ) -> Result<Vec<Count<String>>> {
        let days: Vec<i64> = (day_of(since)..=day_of(self.database.clock.now())).step_by(DAY_MS as usize).collect();
        let floor = events / NEGLIGIBLE_SHARE / days.len().max(1) as i64;
        let largest = "SELECT provider FROM provider_counts WHERE project_id = ? AND day >= ? AND count > ?
            GROUP BY provider ORDER BY SUM(count) DESC, provider LIMIT ?";
        let mut largest: BTreeSet<String> = BTreeSet::from_iter(
            self.database.all(sql!(largest, project, day_of(since), floor, limit), |row| row.read()).await?,
        );
        largest.insert(SIMULATOR_DOMAIN.to_owned());
        let pairs: Vec<_> = days.iter().flat_map(|&day| largest.iter().map(move |name| (day, name))).collect();
        if pairs.is_empty() {
            return Ok(Vec::new());
        }
        let totals = "WITH v (day, provider) AS ({rows})
            SELECT c.provider, c.type, c.detail, CAST(SUM(c.count) AS BIGINT)
            FROM v CROSS JOIN provider_counts c
            WHERE c.project_id = ? AND c.day = v.day AND c.provider = v.provider GROUP BY 1, 2, 3";
        self.counts(Sql::rows(totals, &pairs, |&(day, name), values| row!(values; day, name)).bind(project)).await
    }

    pub async fn waiting(&self, project: ProjectId, status: Status) -> Result<Waiting> {
        let query = "SELECT COUNT(*) FROM (SELECT DISTINCT email_id FROM recipients WHERE project_id = ? AND status = ? LIMIT ?) AS few";
        let count = self.database.first(sql!(query, project, status, MOST_COUNTED), |row| row.read()).await?;
        Ok(Waiting { status, count: count.unwrap_or_default() })
    }

    /// When each of an email's recipients who is still in the queue is due, by position.
    pub async fn next_mail_attempts(&self, email: EmailId) -> Result<Vec<(u8, Timestamp)>> {
        let query = sql!("SELECT position, due_at FROM mail_queue WHERE email_id = ?", email);
        self.database.all(query, |row| Ok((row.read()?, row.read()?))).await
    }
}
