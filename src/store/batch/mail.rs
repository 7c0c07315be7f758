//! The mail queue's writes: adding recipients, leasing them, and ending their attempts.

use std::sync::Arc;
use std::time::Instant;

use synapsea_core::id::RecipientId;

use super::Batch;
use super::accept::RecipientRow;
use crate::fair::{Class, Flow};
use crate::queue::{Claim, Claimed};
use crate::store::itinerary::Itinerary;
use crate::store::mail_queue::{AttemptEnd, CARRIED_BODY, MailJob, Outgoing};
use crate::store::sql::{row, sql};
use crate::store::{MailLane, Owner, Result};

impl RecipientRow<'_> {
    fn outgoing(&self) -> Option<Box<Outgoing>> {
        let Self { new, recipient, progress, .. } = *self;
        (new.recipients.len() == 1 && new.body.len() <= CARRIED_BODY).then(|| {
            Box::new(Outgoing {
                email: Arc::new(new.email.clone()),
                address: recipient.address.to_string(),
                progress,
                itinerary: Itinerary::default(),
                is_suppressed: false,
                body: Some(new.body.clone()),
                read_at: Instant::now(),
            })
        })
    }
}

impl Batch<'_> {
    pub(super) async fn enqueue_mail(&mut self, recipients: &[RecipientRow<'_>]) -> Result<()> {
        let mut rows = Vec::with_capacity(recipients.len());
        for row in recipients.iter().filter(|row| row.is_queued) {
            let (recipient, email, lane) = (row.id, &row.new.email, &row.recipient.lane);
            let is_bulk = email.list.is_some() || row.new.resend.as_ref().is_some_and(|resend| resend.is_bulk);
            let class = if is_bulk { Class::Bulk } else { Class::Urgent };
            let (flow, due) = (Flow { project: email.project, class }, email.scheduled_at.unwrap_or(self.now));
            let job = |owner| {
                let (lane, fresh) = (lane.clone(), row.outgoing());
                MailJob { recipient, owner, lane, flow, due, attempts: 0, provider: None, itinerary: None, fresh }
            };
            let owner = self.owner.filter(|&owner| due <= self.now && self.mail.lease(lane, flow, due, || job(owner)));
            if owner.is_none() {
                self.mail.note_due(lane, flow, due);
            }
            rows.push((recipient, email, lane, class, owner.map_or(0, |owner| owner.0), due));
        }
        let insert = "INSERT INTO mail_queue (email_id, position, project_id, lane, class, owner, due_at, attempts, expires_at) {rows}";
        self.tx
            .write_rows("mail_queue", insert, &rows, |&(recipient, email, lane, class, owner, due), values| {
                row!(values; recipient.email, recipient.position, email.project, lane, class, owner, due, 0_u32);
                row!(values; email.expires_at());
            })
            .await?;
        Ok(())
    }

    /// The rows of those that are `finished` go too.
    pub(super) async fn end_mail_attempts(
        &mut self,
        ends: Vec<&AttemptEnd>,
        mut finished: Vec<RecipientId>,
    ) -> Result<()> {
        let mut waiting = Vec::new();
        for AttemptEnd { job, again_at } in ends {
            match *again_at {
                None => finished.push(job.recipient),
                Some(due) => {
                    self.mail.note_due(&job.lane, job.flow, due);
                    waiting.push((job, due));
                }
            }
        }
        let delete = "WITH v (email_id, position) AS ({rows})
            DELETE FROM mail_queue WHERE (email_id, position) IN (SELECT email_id, position FROM v)";
        self.tx.write_rows("mail_queue", delete, &finished, |id, values| row!(values; id.email, id.position)).await?;
        let update = "WITH v (email_id, position, lane, due_at, attempts) AS ({rows})
            UPDATE mail_queue AS q SET owner = 0, lane = v.lane, due_at = v.due_at, attempts = v.attempts
            FROM v WHERE q.email_id = v.email_id AND q.position = v.position";
        self.tx
            .write_rows("mail_queue", update, &waiting, |&(job, due), values| {
                row!(values; job.recipient.email, job.recipient.position, &job.lane, due, job.attempts);
            })
            .await?;
        Ok(())
    }

    pub(super) async fn claim_mail(&mut self, claims: &[&Claim<MailLane>]) -> Result<()> {
        let mut leased = Vec::new();
        for claim in claims {
            let claimed = match self.owner {
                Some(owner) => self.find_due_mail(claim, owner).await?,
                None => Claimed::NotNow,
            };
            if let Claimed::Jobs { jobs, .. } = &claimed {
                leased.extend(jobs.iter().map(|job| (job.recipient, job.owner)));
            }
            self.mail.claimed(claim, claimed);
        }
        let lease = "WITH v (email_id, position, owner) AS ({rows})
            UPDATE mail_queue AS q SET owner = v.owner FROM v WHERE q.email_id = v.email_id AND q.position = v.position";

        self.tx
            .write_rows(
                "mail_queue",
                lease,
                &leased,
                |(id, owner), values| row!(values; id.email, id.position, owner.0),
            )
            .await?;
        Ok(())
    }

    async fn find_due_mail(&mut self, claim: &Claim<MailLane>, owner: Owner) -> Result<Claimed<MailJob>> {
        let Claim { lane, flow, limit } = claim;
        // One row more, to learn when the next is due.
        let query = "SELECT email_id, position, due_at, attempts FROM mail_queue
            WHERE owner = 0 AND lane = ? AND project_id = ? AND class = ? ORDER BY due_at, email_id, position LIMIT ?";
        let jobs = self.tx.all(sql!(query, lane, flow.project, flow.class, limit + 1), |row| {
            let recipient = row.recipient()?;
            let (due, attempts) = (row.read()?, row.read()?);
            Ok(MailJob {
                recipient,
                owner,
                lane: lane.clone(),
                flow: *flow,
                due,
                attempts,
                provider: None,
                itinerary: None,
                fresh: None,
            })
        });
        let mut jobs = jobs.await?;
        let count = jobs.partition_point(|job| job.due <= self.now).min(*limit);
        let next_due = jobs.get(count).map(|job| job.due);
        jobs.truncate(count);
        Ok(Claimed::Jobs { jobs, next_due })
    }
}
