//! The state of one project's queues, for monitoring.

use jiff::Timestamp;
use synapsea_core::event::EventType;
use synapsea_core::id::{EmailId, EndpointId, EventId, ProjectId};

use super::codes::{DELIVERED, PENDING};
use super::sql::sql;
use super::{Result, Store};

/// What has to be counted row by row, so that it takes longer as the backlog grows.
#[derive(Default)]
pub struct QueueTotals {
    /// Recipients still to be sent to, scheduled ones included.
    pub queued: i64,
    /// Those of them that have failed before.
    pub retrying: i64,
    /// The earliest time at which one of them is or was due.
    pub due: Option<Timestamp>,
    /// Of the oldest email among those that have failed before.
    pub retrying_since: Option<Timestamp>,
    /// Every event there has ever been.
    pub events: Vec<(EventType, i64)>,
}

pub struct EndpointGauges {
    pub id: EndpointId,
    pub paused: bool,
    pub backlog: i64,
    pub waiting_since: Option<Timestamp>,
    pub failing_since: Option<Timestamp>,
    pub is_exhausted: bool,
}

impl Store {
    pub async fn totals(&self, project: ProjectId) -> Result<QueueTotals> {
        // A database that takes no writes still tells what it had counted by then.
        let _ = self.fold_stats().await;
        let query = "SELECT type, count FROM event_totals WHERE project_id = ?";
        let events = self.database.all(sql!(query, project), |row| Ok((row.read()?, row.read()?))).await?;
        let query = "SELECT COUNT(*), COUNT(NULLIF(attempts, 0)), MIN(due_at),
            MIN(CASE WHEN attempts > 0 THEN email_id END) FROM mail_queue WHERE project_id = ?";
        let totals = self.database.first(sql!(query, project), |row| {
            let (queued, retrying, due) = (row.read()?, row.read()?, row.optional()?);
            Ok(QueueTotals {
                queued,
                retrying,
                due,
                retrying_since: row.optional()?.map(EmailId::created_at),
                events: vec![],
            })
        });
        Ok(QueueTotals { events, ..totals.await?.unwrap_or_default() })
    }

    pub async fn endpoint_gauges(&self, project: ProjectId) -> Result<Vec<EndpointGauges>> {
        let query = format!("SELECT p.id, p.paused, h.backlog,
                e.id, e.created_at, h.failing_since, h.exhausted_at
            FROM endpoints p JOIN endpoint_health h ON h.endpoint_id = p.id
            LEFT JOIN events e ON e.id = (
                SELECT event_id FROM deliveries d WHERE d.endpoint_id = p.id AND d.status <> {DELIVERED} AND d.status = {PENDING}
                ORDER BY event_id LIMIT 1
            ) WHERE p.project_id = ? ORDER BY p.id");
        let gauges = self.database.all(sql!(query, project), |row| {
            Ok(EndpointGauges {
                id: row.read()?,
                paused: row.read()?,
                backlog: row.read()?,
                waiting_since: {
                    let by_id = row.optional()?.map(EventId::created_at);
                    row.optional()?.or(by_id)
                },
                failing_since: row.optional()?,
                is_exhausted: row.optional::<Timestamp>()?.is_some(),
            })
        });
        gauges.await
    }
}
