//! The state of the queues, for monitoring.

use std::collections::BTreeMap;

use jiff::Timestamp;
use synapsea_core::event::EventType;
use synapsea_core::id::{EmailId, EndpointId, EventId, ProjectId};

use super::codes::{DELIVERED, PENDING, URGENT};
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
    /// The same for mail without a list.
    pub urgent_due: Option<Timestamp>,
    /// Of the oldest email among those that have failed before.
    pub retrying_since: Option<Timestamp>,
    /// Every event of an email that there has ever been.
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
    /// Of one project, or of each.
    pub async fn totals(&self, project: Option<ProjectId>) -> Result<BTreeMap<ProjectId, QueueTotals>> {
        // A database that takes no writes still tells what it had counted by then.
        let _ = self.fold_stats().await;
        let projects = sql!("SELECT id FROM projects").maybe("WHERE id = ?", project);
        let mut totals =
            BTreeMap::from_iter(self.database.all(projects, |row| Ok((row.read()?, QueueTotals::default()))).await?);

        let query = sql!(format!(
            "SELECT project_id, COUNT(*), COUNT(NULLIF(attempts, 0)), MIN(due_at),
                    MIN(CASE WHEN class = {URGENT} THEN due_at END), MIN(CASE WHEN attempts > 0 THEN email_id END)
             FROM mail_queue"
        ));
        let queues =
            self.database.all(query.maybe("WHERE project_id = ?", project).then("GROUP BY project_id"), |row| {
                let project: ProjectId = row.read()?;
                let queue = QueueTotals {
                    queued: row.read()?,
                    retrying: row.read()?,
                    due: row.optional()?,
                    urgent_due: row.optional()?,
                    retrying_since: row.optional()?.map(EmailId::created_at),
                    events: Vec::new(),
                };
                Ok((project, queue))
            });
        for (project, queue) in queues.await? {
            totals.entry(project).and_modify(|totals| *totals = queue);
        }

        let query = sql!("SELECT project_id, type, count FROM event_totals").maybe("WHERE project_id = ?", project);
        for (project, count) in self.database.all(query, |row| Ok((row.read()?, (row.read()?, row.read()?)))).await? {
            totals.entry(project).and_modify(|totals| totals.events.push(count));
        }
        Ok(totals)
    }

    /// Of one project, or all.
    pub async fn endpoint_gauges(&self, project: Option<ProjectId>) -> Result<Vec<EndpointGauges>> {
        self.database.write_out_for_a_reader().await;
        let query = format!("SELECT p.id, p.paused, h.backlog,
                e.id, e.created_at, h.failing_since, h.exhausted_at
            FROM endpoints p JOIN endpoint_health h ON h.endpoint_id = p.id
            LEFT JOIN events e ON e.id = (
                SELECT event_id FROM deliveries d WHERE d.endpoint_id = p.id AND d.status <> {DELIVERED} AND d.status = {PENDING}
                ORDER BY event_id LIMIT 1
            )");
        let gauges =
            self.database.all(sql!(query).maybe("WHERE p.project_id = ?", project).then("ORDER BY p.id"), |row| {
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
