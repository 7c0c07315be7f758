//! Telling the queues of rows that nobody has leased. A node knows of its own; this finds those from elsewhere.
//!
//! It hops through the index from one backlog to the next, so its cost follows their number and not their size.

use jiff::Timestamp;
use synapsea_core::id::{EndpointId, ProjectId};

use super::codes::PENDING;
use super::sql::sql;
use super::{MailLane, Result, Store};
use crate::fair::{Class, Flow};

const ROWS_IN_A_HOP: usize = 64;
/// What an idle node spends on a round of each queue, however many backlogs there are.
const HOPS_IN_A_ROUND: usize = 8;

/// Where in each index the next hop begins.
#[derive(Default)]
pub(super) struct Survey {
    mail: (String, i64, i64),
    deliveries: (i64, i64),
}

impl Store {
    pub(super) async fn survey_everything(&self) -> Result<()> {
        self.survey(&mut Survey::default(), usize::MAX).await
    }

    /// Goes on from where the last round has stopped.
    pub(super) async fn survey_a_part(&self, survey: &mut Survey) -> Result<()> {
        self.survey(survey, HOPS_IN_A_ROUND).await
    }

    async fn survey(&self, survey: &mut Survey, hops: usize) -> Result<()> {
        for _ in 0..hops {
            let next = self.hop_through_mail(&survey.mail).await?;
            survey.mail = next.clone().unwrap_or_default();
            if next.is_none() {
                break;
            }
        }
        for _ in 0..hops {
            let next = self.hop_through_deliveries(survey.deliveries).await?;
            survey.deliveries = next.unwrap_or_default();
            if next.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Gives the place after the last backlog that it has seen, unless the index ends there.
    async fn hop_through_mail(
        &self,
        (lane, project, class): &(String, i64, i64),
    ) -> Result<Option<(String, i64, i64)>> {
        let query = "SELECT lane, project_id, class, due_at FROM mail_queue
            WHERE owner = 0 AND (lane, project_id, class) >= (?, ?, ?) ORDER BY lane, project_id, class, due_at LIMIT ?";
        let rows = self.database.all(sql!(query, lane, *project, *class, ROWS_IN_A_HOP), |row| {
            let (lane, project, class) = (row.read::<MailLane>()?, row.read::<ProjectId>()?, row.read()?);
            Ok((lane, Flow { project, class }, row.read::<Timestamp>()?))
        });
        let mut rows = rows.await?;
        let is_full = rows.len() == ROWS_IN_A_HOP;
        rows.dedup_by(|later, first| later.0 == first.0 && later.1 == first.1);
        for (lane, flow, due) in &rows {
            self.mail.note_due(lane, *flow, *due);
        }
        Ok(rows
            .pop()
            .filter(|_| is_full)
            .map(|(lane, flow, _)| (lane.to_string(), flow.project.0, flow.class as i64 + 1)))
    }

    async fn hop_through_deliveries(&self, (endpoint, class): (i64, i64)) -> Result<Option<(i64, i64)>> {
        let table = self.database.backend.through("deliveries", "deliveries_queue");
        let query = format!(
            "SELECT endpoint_id, class, due_at FROM {table}
            WHERE status = {PENDING} AND owner = 0 AND (endpoint_id, class) >= (?, ?) ORDER BY endpoint_id, class, due_at LIMIT ?"
        );
        let rows = self.database.all(sql!(query, endpoint, class, ROWS_IN_A_HOP), |row| {
            Ok((row.read::<EndpointId>()?, row.read::<Class>()?, row.read::<Timestamp>()?))
        });
        let mut rows = rows.await?;
        let is_full = rows.len() == ROWS_IN_A_HOP;
        rows.dedup_by_key(|(endpoint, class, _)| (*endpoint, *class));
        for &(endpoint, class, due) in &rows {
            self.note_deliveries_due(endpoint, class, due);
        }
        Ok(rows.pop().filter(|_| is_full).map(|(endpoint, class, _)| (endpoint.0, class as i64 + 1)))
    }
}
