//! Rolled-up counts of events, by hour and by provider. They are written with the events and outlive them.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use synapsea_core::event::EventType;
use synapsea_core::id::ProjectId;

use super::database::Tx;
use super::sql::{FromColumn, Row, Sql, row, sql};
use super::{Fact, Result, Store};

const HOUR_MS: i64 = 3_600_000;
pub(super) const DAY_MS: i64 = 24 * HOUR_MS;

/// The start of the hour, in milliseconds.
pub(super) fn hour_of(time: Timestamp) -> i64 {
    time.as_millisecond() / HOUR_MS * HOUR_MS
}

pub(super) fn day_of(time: Timestamp) -> i64 {
    time.as_millisecond() / DAY_MS * DAY_MS
}

#[derive(Debug, Clone)]
pub struct Count<Key> {
    /// The hour, or the provider.
    pub key: Key,
    pub kind: EventType,
    /// The reason of a refusal, or the kind of machine behind an open or click; otherwise empty.
    pub detail: String,
    pub count: i64,
}

/// One batch's share of the counts.
#[derive(Default)]
pub(super) struct Tally {
    hourly: HashMap<(ProjectId, i64, EventType, String), i64>,
    by_provider: HashMap<(ProjectId, i64, Arc<str>, EventType, String), i64>,
}

impl Tally {
    pub fn add(&mut self, project: ProjectId, provider: &Arc<str>, Fact { kind, at, details }: &Fact) {
        let detail = details.reason.as_deref().or(details.by_machine()).unwrap_or_default();
        *self.hourly.entry((project, hour_of(*at), *kind, detail.into())).or_default() += 1;
        *self.by_provider.entry((project, day_of(*at), provider.clone(), *kind, detail.into())).or_default() += 1;
    }

    pub async fn write(self, tx: &mut Tx) -> Result<()> {
        let upsert = "INSERT INTO hourly_counts AS c (project_id, hour, type, detail, count) {rows}
            ON CONFLICT (project_id, hour, type, detail) DO UPDATE SET count = c.count + excluded.count";
        let rows = Vec::from_iter(self.hourly);
        tx.run_rows(upsert, &rows, |((project, hour, kind, detail), count), values| {
            row!(values; *project, *hour, *kind, detail, *count);
        })
        .await?;
        let upsert = "INSERT INTO provider_counts AS c (project_id, day, provider, type, detail, count) {rows}
            ON CONFLICT (project_id, day, provider, type, detail) DO UPDATE SET count = c.count + excluded.count";
        let rows = Vec::from_iter(self.by_provider);
        tx.run_rows(upsert, &rows, |((project, day, provider, kind, detail), count), values| {
            row!(values; *project, *day, provider, *kind, detail, *count);
        })
        .await?;
        Ok(())
    }
}

impl Store {
    pub async fn hourly_counts(&self, project: ProjectId, since: Timestamp) -> Result<Vec<Count<Timestamp>>> {
        let query =
            "SELECT hour, type, detail, count FROM hourly_counts WHERE project_id = ? AND hour >= ? ORDER BY hour";
        self.counts(sql!(query, project, hour_of(since))).await
    }

    /// Totals from the start of the UTC day of `since`.
    pub async fn provider_counts(&self, project: ProjectId, since: Timestamp) -> Result<Vec<Count<String>>> {
        let query = "SELECT provider, type, detail, CAST(SUM(count) AS BIGINT) FROM provider_counts
            WHERE project_id = ? AND day >= ? GROUP BY provider, type, detail";
        self.counts(sql!(query, project, day_of(since))).await
    }

    pub(super) async fn counts<Key: FromColumn>(&self, query: Sql) -> Result<Vec<Count<Key>>> {
        let read =
            |row: &mut Row| Ok(Count { key: row.read()?, kind: row.read()?, detail: row.read()?, count: row.read()? });
        self.database.all(query, read).await
    }
}
