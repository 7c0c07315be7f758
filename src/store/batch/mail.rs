//! The mail queue's writes: adding recipients, leasing them, and ending their attempts.

use std::sync::Arc;
use std::time::Instant;

use synapsea_core::id::RecipientId;

use super::Batch;
use super::accept::RecipientRow;
use crate::queue::{Claim, Claimed, Class};
use crate::store::Result;
use crate::store::mail_queue::{AttemptEnd, LARGE_BODY, MailJob, Outgoing};
use crate::store::sql::{row, sql};

/// The largest stored body that a new job carries with it. The queue's window may hold thousands.
const CARRIED_BODY: usize = 8 * 1024;

impl RecipientRow<'_> {
    fn outgoing(&self) -> Option<Box<Outgoing>> {
        let Self { new, recipient, progress, .. } = *self;
        (new.recipients.len() == 1 && new.body.len() <= CARRIED_BODY && new.email.size <= LARGE_BODY).then(|| {
            let (email, address) = (new.email.clone(), recipient.address.to_string());
            Box::new(Outgoing { email, address, progress, is_suppressed: false, body: Some(new.body.clone()) })
        })
    }
}

impl Batch<'_> {
    pub(super) async fn enqueue_mail(&mut self, recipients: &[RecipientRow<'_>]) -> Result<()> {
        let mut rows = Vec::with_capacity(recipients.len());
        for row in recipients.iter().filter(|row| row.is_queued) {
            let (recipient, email, lane) = (row.id, &row.new.email, &row.recipient.lane);
            let class = if email.list.is_some() { Class::Bulk } else { Class::Urgent };
            let due = email.scheduled_at.unwrap_or(self.now);
            let owner =
                self.owner.filter(|_| due <= self.now && self.mail.take_room(&self.store.mail, lane, class, self.now));
            match owner {
                Some(owner) => {
                    let fresh = row.outgoing().map(|outgoing| (outgoing, Instant::now()));
                    self.mail.leased.push(MailJob { recipient, owner, lane: lane.clone(), class, attempts: 0, fresh });
                }
                None => self.mail.note_due(lane, class, due),
            }
            rows.push((recipient, email.project, lane, class, owner.map_or(0, |owner| owner.0), due));
        }
        let insert =
            "INSERT INTO mail_queue (email_id, position, project_id, lane, class, owner, due_at, attempts) {rows}";
        let insert = self.tx.run_rows(insert, &rows, |&(recipient, project, lane, class, owner, due), values| {
            row!(values; recipient.email, recipient.position, project, lane, class, owner, due, 0_u32);
        });
        insert.await.map(drop)
    }

    pub(super) async fn end_mail_attempts(&mut self, ends: Vec<&AttemptEnd>) -> Result<()> {
        let (mut finished, mut waiting) = (Vec::new(), Vec::new());
        for AttemptEnd { job, again_at } in ends {
            match *again_at {
                None => finished.push(job.recipient),
                Some(due) => {
                    self.mail.note_due(&job.lane, job.class, due);
                    waiting.push((job, due));
                }
            }
        }
        let delete =
            "DELETE FROM mail_queue WHERE (email_id, position) IN (SELECT column1, column2 FROM ({rows}) AS v)";
        self.tx.run_rows(delete, &finished, |id, values| row!(values; id.email, id.position)).await?;
        let update = "UPDATE mail_queue SET owner = 0, lane = v.column3, due_at = v.column4, attempts = v.column5
            FROM ({rows}) AS v WHERE email_id = v.column1 AND position = v.column2";
        let update = self.tx.run_rows(update, &waiting, |&(job, due), values| {
            row!(values; job.recipient.email, job.recipient.position, &job.lane, due, job.attempts);
        });
        update.await.map(drop)
    }

    pub(super) async fn claim_mail(&mut self, claim: &Claim<Arc<str>>) -> Result<()> {
        let claimed = self.lease_mail(claim).await?;
        self.mail.claims.push((claim.clone(), claimed));
        Ok(())
    }

    async fn lease_mail(&mut self, Claim { lane, class, limit }: &Claim<Arc<str>>) -> Result<Claimed<MailJob>> {
        const WAITING: &str = "FROM mail_queue WHERE owner = 0 AND lane = ? AND class = ?";
        let Some(owner) = self.owner else { return Ok(Claimed::NotNow) };
        let lease = format!(
            "UPDATE mail_queue SET owner = ?
            WHERE (email_id, position) IN (SELECT email_id, position {WAITING} AND due_at <= ? ORDER BY due_at LIMIT ?)
            RETURNING email_id, position, attempts"
        );
        let jobs = self.tx.all(sql!(lease, owner.0, lane, *class, self.now, *limit), |row| {
            let recipient = RecipientId { email: row.read()?, position: row.read()? };
            Ok(MailJob { recipient, owner, lane: lane.clone(), class: *class, attempts: row.read()?, fresh: None })
        });
        let mut jobs = jobs.await?;
        jobs.sort_unstable_by_key(|job| job.recipient);
        let next = sql!(format!("SELECT due_at {WAITING} ORDER BY due_at LIMIT 1"), lane, *class);
        Ok(Claimed::Jobs { jobs, next_due: self.tx.first(next, |row| row.read()).await? })
    }
}
