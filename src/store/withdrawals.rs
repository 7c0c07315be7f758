//! Taking mail out of the queue before it has left: on request, or when its `expires_in` has passed.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use synapsea_core::event::{Details, EventType};
use synapsea_core::id::{EmailId, RecipientId};
use synapsea_core::verdict::Reason;

use super::audit::{Actor, Change};
use super::projects::Project;
use super::sql::sql;
use super::{Fact, Outcome, Result, Store};

const BETWEEN_SWEEPS: Duration = Duration::from_millis(500);
const STEP: usize = 1000;
pub const EXPIRED: &str = "its expires_in passed before a server took it";

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    UnderWay,
    Withdrawn,
}

/// Settles the race between this node's attempts and withdrawals: whichever comes first to a copy has it. An entry
/// lasts until its job's end is written.
#[derive(Default)]
pub struct Handovers(Mutex<HashMap<RecipientId, Fate>>);

impl Handovers {
    /// Whether the message may be written to a server.
    pub fn begin(&self, copy: RecipientId) -> bool {
        self.settle(copy, Fate::UnderWay)
    }

    pub(super) fn withdraw(&self, copy: RecipientId) -> bool {
        self.settle(copy, Fate::Withdrawn)
    }

    fn settle(&self, copy: RecipientId, fate: Fate) -> bool {
        *self.0.lock().entry(copy).or_insert(fate) == fate
    }

    /// The server has not taken it, and the job goes on.
    pub fn call_off(&self, copy: RecipientId) {
        let mut fates = self.0.lock();
        if fates.get(&copy) == Some(&Fate::UnderWay) {
            fates.remove(&copy);
        }
    }

    pub(super) fn forget(&self, copy: RecipientId) {
        self.0.lock().remove(&copy);
    }
}

impl Store {
    /// Counts the recipients that were still waiting.
    pub async fn cancel(&self, email: EmailId) -> Result<usize> {
        let queued = self.next_mail_attempts(email).await?.into_iter();
        self.withdraw(queued.map(|(position, _)| RecipientId { email, position }).collect(), None).await
    }

    /// Cancels all that the project has waiting now, and counts those recipients.
    pub async fn purge(&self, by: Actor, project: &Project) -> Result<usize> {
        let (mut after, mut canceled) = (RecipientId { email: EmailId(0), position: 0 }, 0);
        self.database
            .write(self.database.audit(by, Change::ProjectPurged.of(project.id, project.id, &project.name)))
            .await?;
        self.drop_resends_of(project.id).await?;
        let newest = sql!("SELECT MAX(id) FROM emails WHERE project_id = ?", project.id);
        let newest: Option<EmailId> = self.database.first(newest, |row| row.optional()).await?.flatten();
        let query = "SELECT email_id, position FROM mail_queue
                     WHERE (email_id, position) > (?, ?) AND email_id <= ? AND project_id + 0 = ?
                     ORDER BY email_id, position LIMIT ?";
        loop {
            let query = sql!(query, after.email, after.position, newest, project.id, STEP / 4);
            let waiting = self.database.all(query, |row| row.recipient()).await?;
            let Some(&last) = waiting.last() else { return Ok(canceled) };
            (after, canceled) = (last, canceled + self.withdraw(waiting, None).await?);
        }
    }

    /// Without a failure, they are cancelled.
    pub(super) async fn withdraw(&self, recipients: Vec<RecipientId>, failure: Option<Fact>) -> Result<usize> {
        let withdraw =
            |id| self.record(Outcome { is_withdrawal: true, ..Outcome::new(id, Vec::from_iter(failure.clone())) });
        let answers = try_join_all(recipients.into_iter().map(withdraw)).await?;
        Ok(answers.into_iter().filter(|&was_waiting| was_waiting).count())
    }

    /// Mail expires wherever it waits: for a retry, behind other mail, or for a route.
    pub async fn keep_expiring(&self) {
        loop {
            let expired = self.expire_some().await;
            let expired = expired.inspect_err(|error| tracing::debug!(%error, "mail cannot be expired now"));
            if expired.unwrap_or_default() < STEP / 2 {
                self.database.clock.sleep(BETWEEN_SWEEPS).await;
            }
        }
    }

    /// What another node holds is left to it, since only it knows what is under way.
    async fn expire_some(&self) -> Result<usize> {
        let (now, owner) = (self.database.clock.now(), self.owner().map_or(0, |owner| owner.0));
        let query = "SELECT email_id, position FROM mail_queue WHERE expires_at <= ? AND owner + 0 IN (0, ?)
            ORDER BY expires_at LIMIT ?";
        let expired = self.database.all(sql!(query, now, owner, STEP), |row| row.recipient());
        let details = Details::answer(Some(Reason::Expired), None, Some(EXPIRED.to_owned()));
        self.withdraw(expired.await?, Some(Fact::new(EventType::Failed, now, details))).await
    }
}
