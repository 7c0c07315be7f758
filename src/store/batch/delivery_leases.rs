//! Leasing deliveries that wait in the table, and giving them back.

use std::time::Instant;

use bytes::Bytes;
use jiff::Timestamp;
use synapsea_core::id::{DeliveryId, EndpointId};

use super::Batch;
use crate::fair::Class;
use crate::queue::{Claim, Claimed};
use crate::store::codes::PENDING;
use crate::store::deliveries::DeliveryJob;
use crate::store::sql::{row, sql};
use crate::store::{Owner, Result};

fn waiting() -> String {
    format!("status = {PENDING} AND owner = 0 AND endpoint_id = ? AND class = ?")
}

impl Batch<'_> {
    pub(super) async fn give_back_deliveries(&mut self, jobs: &[DeliveryJob]) -> Result<()> {
        self.tx.write_out_fan_outs().await?;
        for job in jobs {
            self.deliveries.note_due(&job.id.endpoint, job.flow, self.now);
        }
        let update = "WITH v (endpoint, event, node) AS ({rows})
            UPDATE deliveries SET owner = 0 FROM v
            WHERE endpoint_id = v.endpoint AND event_id = v.event AND owner + 0 = v.node";

        self.tx.run_rows(update, jobs, |job, values| row!(values; job.id.endpoint, job.id.event, job.owner.0)).await?;
        Ok(())
    }

    pub(super) async fn claim_deliveries(&mut self, claim: &Claim<EndpointId>) -> Result<()> {
        let claimed = self.lease_deliveries(claim).await?;
        self.deliveries.claimed(claim, claimed);
        Ok(())
    }

    async fn lease_deliveries(&mut self, claim: &Claim<EndpointId>) -> Result<Claimed<DeliveryJob>> {
        let (endpoint, class) = (claim.lane, claim.flow.class);
        let Some(owner) = self.owner else { return Ok(Claimed::NotNow) };
        if self.directory.endpoint(endpoint).is_none() {
            return Ok(Claimed::Jobs { jobs: Vec::new(), next_due: None });
        }
        let others = format!(
            "SELECT 1 FROM nodes n CROSS JOIN deliveries d
            WHERE n.id <> ? AND d.status = {PENDING} AND d.owner = n.id AND d.endpoint_id = ? LIMIT 1"
        );
        if !self.is_alone && self.tx.first(sql!(others, owner.0, endpoint), |_| Ok(())).await?.is_some() {
            return Ok(Claimed::NotNow);
        }

        let mut found = self.find_due_deliveries(claim, owner).await?;
        // Deliveries that are only noted can stay so for as long as older ones fill the claims.
        let mut leaves_notes = false;
        if let Some(first_noted) = self.notes.oldest_with_unleased.filter(|_| class == Class::Urgent) {
            leaves_notes = found.len() == claim.limit && found.iter().all(|(_, job)| job.id.event < first_noted);
            if !leaves_notes && self.write_out_unleased(endpoint).await? {
                found = self.find_due_deliveries(claim, owner).await?;
            }
        }

        if let Some((due, job)) = found.last() {
            let lease = format!("UPDATE deliveries SET owner = ? WHERE {} AND (due_at, event_id) <= (?, ?)", waiting());
            self.tx.run(sql!(lease, owner.0, endpoint, class, *due, job.id.event)).await?;
        }
        let next = format!("SELECT due_at FROM deliveries WHERE {} ORDER BY due_at LIMIT 1", waiting());
        let next_row = self.tx.first(sql!(next, endpoint, class), |row| row.read()).await?;
        let next_due = next_row.into_iter().chain(leaves_notes.then_some(self.now)).min();
        Ok(Claimed::Jobs { jobs: found.into_iter().map(|(_, job)| job).collect(), next_due })
    }

    /// Each comes with the time at which it was due.
    async fn find_due_deliveries(
        &mut self,
        &Claim { lane: endpoint, flow, limit }: &Claim<EndpointId>,
        owner: Owner,
    ) -> Result<Vec<(Timestamp, DeliveryJob)>> {
        let query = format!(
            "SELECT due_at, event_id, attempts, failures, resume_at, e.email_id, e.position, e.created_at, e.body
            FROM deliveries CROSS JOIN events e
            WHERE {} AND due_at <= ? AND e.id = event_id ORDER BY due_at, event_id LIMIT ?",
            waiting()
        );
        let leased_at = Instant::now();
        let found = self.tx.all(sql!(query, endpoint, flow.class, self.now, limit), |row| {
            let (due, event) = (row.read()?, row.read()?);
            let job = DeliveryJob {
                id: DeliveryId { event, endpoint },
                owner,
                leased_at,
                flow,
                attempts: row.read()?,
                failures: row.read()?,
                resume_at: row.optional()?,
                recipient: row.recipient()?,
                created_at: row.optional()?.unwrap_or(event.created_at()),
                body: Bytes::from(row.read::<String>()?),
            };
            Ok((due, job))
        });
        found.await
    }
}
