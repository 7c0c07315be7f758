//! The mail queue: a row for each recipient who is still to be sent to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use synapsea_core::id::{EmailId, ProjectId, RecipientId};
use synapsea_core::progress::{Progress, Status};

use super::codes::URGENT;
use super::emails::{EMAIL_COLUMNS, Email, read_email, read_progress};
use super::itinerary::Itinerary;
use super::sql::sql;
use super::suppressions::IS_STOPPED;
use super::{MailLane, Owner, Result, Store};
use crate::fair::Flow;
use crate::queue::Job;

/// Waiting mail is counted up to here.
pub const MOST_COUNTED: i64 = 10_000;
/// The largest stored body that a waiting job carries with it. The queue's window may hold thousands.
pub(super) const CARRIED_BODY: usize = 8 * 1024;
/// The largest body that is read along with its email.
const SMALL_BODY: usize = 64 * 1024;
/// For this long, what was read or written for an attempt counts as read at its start.
const STAYS_FRESH: Duration = Duration::from_millis(100);

pub struct MailJob {
    pub recipient: RecipientId,
    pub owner: Owner,
    /// While the job is leased, this may have moved on from the row's.
    pub lane: MailLane,
    pub flow: Flow,
    pub due: Timestamp,
    pub attempts: u32,
    /// Who runs the recipient's mail, once that has been looked up.
    pub provider: Option<Arc<str>>,
    /// If it has changed since it was read.
    pub itinerary: Option<Itinerary>,
    /// The email as it was just stored or read. It spares an attempt a query, which is a fifth of the work on an email
    /// apart from signing and sending it.
    pub(super) fresh: Option<Box<Outgoing>>,
}

impl MailJob {
    /// Keeps what has been read for the job's next turn.
    pub fn carry(&mut self, mut outgoing: Outgoing) {
        outgoing.body.take_if(|body| body.len() > CARRIED_BODY);
        self.fresh = Some(Box::new(outgoing));
    }
}

impl Job for MailJob {
    type Lane = MailLane;

    fn lane(&self) -> &MailLane {
        &self.lane
    }

    fn flow(&self) -> Flow {
        self.flow
    }

    fn order(&self) -> Option<RecipientId> {
        None
    }

    fn is_destination(lane: &MailLane) -> bool {
        lane.is_destination()
    }

    fn is_for_retries(lane: &MailLane) -> bool {
        *lane == MailLane::Retry
    }
}

/// Gives up the lease: the row goes, or waits with the job's lane and count of attempts.
pub struct AttemptEnd {
    pub job: MailJob,
    pub again_at: Option<Timestamp>,
}

/// All that an attempt needs, as it is at its start.
pub struct Outgoing {
    pub email: Arc<Email>,
    pub address: String,
    pub progress: Progress,
    pub itinerary: Itinerary,
    pub is_suppressed: bool,
    /// The stored body, if it is small and was asked for.
    pub body: Option<Vec<u8>>,
    pub(super) read_at: Instant,
}

impl Store {
    /// `None` if the job is no longer ours, or a former owner has finished it after all.
    pub async fn outgoing(&self, job: &mut MailJob, with_body: bool) -> Result<Option<Outgoing>> {
        let (id, now) = (job.recipient, self.database.clock.now());
        if let Some(outgoing) = job.fresh.take().filter(|outgoing| outgoing.read_at.elapsed() < STAYS_FRESH) {
            return Ok(Some(*outgoing));
        }
        let query = format!(
            "SELECT {EMAIL_COLUMNS}, r.address, r.status, r.sequence, r.seen, r.opens, r.clicks, r.itinerary,
                ({IS_STOPPED}),
                (SELECT content FROM bodies WHERE email_id = e.id AND e.size <= ?)
            FROM recipients r JOIN emails e ON e.id = r.email_id WHERE r.email_id = ? AND r.position = ?
                AND (SELECT owner FROM mail_queue q WHERE q.email_id = r.email_id AND q.position = r.position) = ?"
        );
        let may_send_essential = self.directory().may_send_essential(job.flow.project);
        let (largest_body, read_at) = (if with_body { SMALL_BODY } else { 0 }, Instant::now());
        let outgoing = self.database.first(
            sql!(query, now, may_send_essential, now, largest_body, id.email, id.position, job.owner.0),
            |row| {
                Ok(Outgoing {
                    email: Arc::new(read_email(row)?),
                    address: row.read()?,
                    progress: read_progress(row)?,
                    itinerary: row.json_or_default()?,
                    is_suppressed: row.optional::<bool>()?.is_some(),
                    body: row.optional()?,
                    read_at,
                })
            },
        );
        outgoing.await
    }

    /// When each of an email's recipients who is still in the queue is due, by position.
    pub async fn next_mail_attempts(&self, email: EmailId) -> Result<Vec<(u8, Timestamp)>> {
        let query = sql!("SELECT position, due_at FROM mail_queue WHERE email_id = ?", email);
        self.database.all(query, |row| Ok((row.read()?, row.read()?))).await
    }

    /// How many of the project's emails have a recipient in this status, up to [`MOST_COUNTED`].
    pub async fn count_waiting(&self, project: ProjectId, status: Status) -> Result<i64> {
        let query = "SELECT COUNT(*) FROM (
            SELECT DISTINCT email_id FROM recipients WHERE project_id = ? AND status = ? LIMIT ?
        ) AS few";
        let count = self.database.first(sql!(query, project, status, MOST_COUNTED), |row| row.read()).await?;
        Ok(count.unwrap_or_default())
    }

    /// How long the project's oldest due mail without a list has waited.
    pub async fn longest_urgent_wait(&self, project: ProjectId) -> Result<Duration> {
        let query =
            sql!(format!("SELECT MIN(due_at) FROM mail_queue WHERE project_id = ? AND class + 0 = {URGENT}"), project);
        let due: Option<Timestamp> = self.database.first(query, |row| row.optional()).await?.flatten();
        let wait = due.map(|due| self.database.clock.now().duration_since(due));
        Ok(wait.and_then(|wait| wait.try_into().ok()).unwrap_or_default())
    }

    /// Moves a scheduled email to another time. `false` if it is not waiting for its time.
    pub async fn reschedule(&self, id: EmailId, due: Timestamp) -> Result<bool> {
        let mut tx = self.database.begin().await?;
        let query = "SELECT q.lane, q.project_id, q.class, q.owner, q.attempts
            FROM mail_queue q JOIN emails e ON e.id = q.email_id
            WHERE q.email_id = ? AND e.scheduled_at > ?";
        let rows = tx.all(sql!(query, id, self.database.clock.now()), |row| {
            let (lane, flow) = (row.read::<MailLane>()?, Flow { project: row.read()?, class: row.read()? });
            Ok((lane, flow, row.read::<i64>()? == 0 && row.read::<u32>()? == 0))
        });
        let rows = rows.await?;
        if rows.is_empty() || !rows.iter().all(|&(_, _, is_untouched)| is_untouched) {
            return Ok(false);
        }
        tx.run(sql!("UPDATE emails SET scheduled_at = ? WHERE id = ?", due, id)).await?;
        let update =
            "UPDATE mail_queue SET due_at = ?, expires_at = ? + (SELECT expires_in FROM emails WHERE id = email_id)
            WHERE email_id = ?";
        tx.run(sql!(update, due, due, id)).await?;
        tx.commit().await?;
        for (lane, flow, _) in &rows {
            self.mail.note_due(lane, *flow, due);
        }
        Ok(true)
    }
}
