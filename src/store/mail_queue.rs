//! The mail queue: a row for each recipient who is still to be sent to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use synapsea_core::id::{EmailId, ProjectId, RecipientId};
use synapsea_core::progress::{Progress, Status};

use super::emails::{EMAIL_COLUMNS, Email, read_email, read_progress};
use super::sql::sql;
use super::{Owner, Result, Store};
use crate::queue::{Class, Job};

/// A body above this size is not read along with each recipient, but once for all of them.
pub const LARGE_BODY: usize = 256 * 1024;
/// For this long, what was read or written for an attempt counts as read at its start.
const STAYS_FRESH: Duration = Duration::from_millis(100);

pub struct MailJob {
    pub recipient: RecipientId,
    pub owner: Owner,
    /// The relay, the receiving provider or, until that is known, the recipient's domain.
    pub lane: Arc<str>,
    pub class: Class,
    pub attempts: u32,
    /// A small new email as it was just stored, and when. It spares the first attempt a query, which is a fifth of
    /// the work on an email apart from signing and sending it.
    pub(super) fresh: Option<(Box<Outgoing>, Instant)>,
}

impl Job for MailJob {
    type Lane = Arc<str>;

    fn lane(&self) -> &Arc<str> {
        &self.lane
    }

    fn class(&self) -> Class {
        self.class
    }

    fn order(&self) -> Option<RecipientId> {
        None
    }
}

/// Gives up the lease: the row goes, or waits with the job's lane and count of attempts.
pub struct AttemptEnd {
    pub job: MailJob,
    pub again_at: Option<Timestamp>,
}

/// All that an attempt needs, as it is at its start.
pub struct Outgoing {
    pub email: Email,
    pub address: String,
    pub progress: Progress,
    pub is_suppressed: bool,
    /// The stored body, unless it is large.
    pub body: Option<Vec<u8>>,
}

#[derive(Debug, Clone)]
pub struct LaneBacklog {
    pub lane: String,
    pub waiting: i64,
    /// The earliest time at which one of them is or was due.
    pub due: Timestamp,
}

impl Store {
    /// `None` if the job is no longer ours, or a former owner has finished it after all.
    pub async fn outgoing(&self, job: &mut MailJob) -> Result<Option<Outgoing>> {
        let (id, now) = (job.recipient, self.database.clock.now());
        if let Some((outgoing, _)) = job.fresh.take().filter(|(_, stored_at)| stored_at.elapsed() < STAYS_FRESH) {
            return Ok(Some(*outgoing));
        }
        let query = format!(
            "SELECT {EMAIL_COLUMNS}, r.address, r.status, r.sequence, r.seen, r.opens, r.clicks,
                (SELECT 1 FROM suppressions s WHERE s.project_id = r.project_id AND s.address_key = r.address_key
                    AND (s.scope = '' OR s.scope = e.list OR (s.scope = '*' AND e.list IS NOT NULL))
                    AND COALESCE(s.expires_at > ?, TRUE) LIMIT 1),
                (SELECT content FROM bodies WHERE email_id = e.id AND e.size <= {LARGE_BODY})
            FROM recipients r JOIN emails e ON e.id = r.email_id WHERE r.email_id = ? AND r.position = ?
                AND (SELECT owner FROM mail_queue q WHERE q.email_id = r.email_id AND q.position = r.position) = ?"
        );
        let outgoing = self.database.first(sql!(query, now, id.email, id.position, job.owner.0), |row| {
            Ok(Outgoing {
                email: read_email(row)?,
                address: row.read()?,
                progress: read_progress(row)?,
                is_suppressed: row.optional::<bool>()?.is_some(),
                body: row.optional()?,
            })
        });
        outgoing.await
    }

    pub(super) async fn survey_mail(&self) -> Result<()> {
        // It hops through the index from lane to lane, so its cost does not grow with the backlog.
        let query = sql!(
            "WITH RECURSIVE lanes (name) AS (
                SELECT (SELECT lane FROM mail_queue WHERE owner = 0 ORDER BY lane LIMIT 1)
                UNION ALL SELECT (SELECT lane FROM mail_queue WHERE owner = 0 AND lane > name ORDER BY lane LIMIT 1)
                FROM lanes WHERE name IS NOT NULL
            )
            SELECT name, c.column1,
                (SELECT MIN(due_at) FROM mail_queue WHERE owner = 0 AND lane = name AND class = c.column1)
            FROM lanes CROSS JOIN (VALUES (0), (1)) AS c WHERE name IS NOT NULL"
        );
        for (lane, class, due) in
            self.database.all(query, |row| Ok((row.read()?, row.read()?, row.optional()?))).await?
        {
            due.into_iter().for_each(|due| self.mail.note_due(&lane, class, due));
        }
        Ok(())
    }

    /// The queue by lane, longest first: one project's, or everyone's.
    pub async fn mail_backlog(&self, project: Option<ProjectId>) -> Result<Vec<LaneBacklog>> {
        let query = sql!("SELECT lane, COUNT(*), MIN(due_at) FROM mail_queue").maybe("WHERE project_id = ?", project);
        let query = query.then("GROUP BY lane ORDER BY 2 DESC");
        self.database
            .all(query, |row| Ok(LaneBacklog { lane: row.read()?, waiting: row.read()?, due: row.read()? }))
            .await
    }

    /// Moves a scheduled email to another time, or with `None` cancels it. `false` if it is not waiting for its time.
    pub async fn reschedule(&self, id: EmailId, to: Option<Timestamp>) -> Result<bool> {
        let mut tx = self.database.begin().await?;
        let query = "SELECT q.lane, q.class, q.owner, q.attempts FROM mail_queue q JOIN emails e ON e.id = q.email_id
            WHERE q.email_id = ? AND e.scheduled_at > ?";
        let rows = tx.all(sql!(query, id, self.database.clock.now()), |row| {
            Ok((row.read::<Arc<str>>()?, row.read()?, row.read::<i64>()? == 0 && row.read::<u32>()? == 0))
        });
        let rows = rows.await?;
        if rows.is_empty() || !rows.iter().all(|&(_, _, is_untouched)| is_untouched) {
            return Ok(false);
        }
        if let Some(due) = to {
            tx.run(sql!("UPDATE emails SET scheduled_at = ? WHERE id = ?", due, id)).await?;
            tx.run(sql!("UPDATE mail_queue SET due_at = ? WHERE email_id = ?", due, id)).await?;
        } else {
            tx.run(sql!("DELETE FROM mail_queue WHERE email_id = ?", id)).await?;
            let cancel = "UPDATE recipients SET status = ? WHERE email_id = ? AND status = ?";
            tx.run(sql!(cancel, Status::Canceled, id, Status::Scheduled)).await?;
        }
        tx.commit().await?;
        if let Some(due) = to {
            rows.iter().for_each(|(lane, class, _)| self.mail.note_due(lane, *class, due));
        }
        Ok(true)
    }
}
