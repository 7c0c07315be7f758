//! One transaction of the writer: a fact is committed together with all its consequences, or not at all.

pub mod accept;
mod attempts;
pub mod clicks;
mod emit;
mod mail;
pub mod outcome;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use synapsea_core::event::{EventData, EventType};
use synapsea_core::id::{EndpointId, EventId, RecipientId};

use self::accept::{Acceptance, Submission};
use self::attempts::HealthChange;
use self::emit::NewEvent;
use self::outcome::{Fact, Outcome};
use super::database::{Backend, Tx};
use super::deliveries::{AttemptResult, DeliveryJob};
use super::mail_queue::MailJob;
use super::sql::sql;
use super::writer::Request;
use super::{Directory, Error, Owner, Result, Store};
use crate::queue::{Claim, Claimed, Class, Job, Queue};

pub(super) enum Write {
    Accept(Submission),
    Outcome(Box<Outcome>),
    HoldClick(RecipientId, Box<Fact>),
    ReleaseClicks,
    Attempt(AttemptResult),
    TestEvent(EndpointId, EventType, Box<EventData>),
    ClaimMail(Claim<Arc<str>>),
    ClaimDeliveries(Claim<EndpointId>),
}

pub(super) enum Answer {
    Nothing,
    Accepted(Acceptance),
    /// The recipient of an outcome is there.
    Found,
    Event(EventId),
}

pub(super) struct Batch<'a> {
    store: &'a Store,
    tx: Tx,
    now: Timestamp,
    /// `None` while this node has no lease.
    owner: Option<Owner>,
    directory: &'a Directory,
    commits: i64,
    last_event: EventId,
    events: Vec<NewEvent>,
    health: HashMap<EndpointId, HealthChange>,
    mail: News<MailJob>,
    deliveries: News<DeliveryJob>,
}

/// What the rest of the node is to learn once a batch is committed.
pub(super) struct Effects {
    /// Of this process on PostgreSQL, with this one.
    pub commits: i64,
    answers: Vec<Answer>,
    last_event: EventId,
    mail: News<MailJob>,
    deliveries: News<DeliveryJob>,
}

impl Effects {
    /// Gives what is left to tell: the answer to each request.
    pub fn tell_the_queues(self, store: &Store) -> Vec<Answer> {
        self.mail.tell(&store.mail);
        self.deliveries.tell(&store.deliveries);
        store.newest_event.send_if_modified(|newest| std::mem::replace(newest, self.last_event) != self.last_event);
        self.answers
    }
}

impl<'a> Batch<'a> {
    /// Does all but the commit.
    pub async fn write(store: &'a Store, requests: &[Request]) -> Result<(Tx, Effects)> {
        let mut batch = Self::begin(store).await?;
        let mut answers: Vec<Answer> = requests.iter().map(|_| Answer::Nothing).collect();
        let (mut submissions, mut outcomes, mut attempts) = (Vec::new(), Vec::new(), Vec::new());
        let (mut clicks, mut releases_clicks) = (Vec::new(), false);
        for (index, request) in requests.iter().enumerate() {
            match &request.write {
                Write::Accept(submission) => submissions.push((index, submission)),
                Write::Outcome(outcome) => outcomes.push((Some(index), &**outcome)),
                Write::HoldClick(recipient, fact) => clicks.push((*recipient, &**fact)),
                Write::ReleaseClicks => releases_clicks = true,
                Write::Attempt(result) => attempts.push(result),
                Write::TestEvent(endpoint, kind, data) => {
                    answers[index] = Answer::Event(batch.emit_test(*endpoint, *kind, data)?);
                }
                _ => {}
            }
        }

        let refusals = batch.accept(&submissions, &mut answers).await?;
        batch.hold_clicks(&clicks).await?;
        let released = if releases_clicks { batch.release_clicks().await? } else { Vec::new() };
        outcomes.extend(refusals.iter().chain(&released).map(|outcome| (None, outcome)));
        batch.apply_outcomes(&outcomes, &mut answers).await?;
        batch.record_attempts(&attempts).await?;
        batch.write_events().await?;
        batch.write_health().await?;
        // Claims come last, so that what they learn of a lane's backlog includes this batch.
        for request in requests {
            match &request.write {
                Write::ClaimMail(claim) => batch.claim_mail(claim).await?,
                Write::ClaimDeliveries(claim) => batch.claim_deliveries(claim).await?,
                _ => {}
            }
        }
        let Batch { tx, commits, last_event, mail, deliveries, .. } = batch;
        Ok((tx, Effects { commits, answers, last_event, mail, deliveries }))
    }

    async fn begin(store: &'a Store) -> Result<Self> {
        let (mut tx, now) = (store.database.begin().await?, store.database.clock.now());
        let count = match store.database.backend {
            Backend::Sqlite => sql!("WITH mine AS (SELECT 0 AS commits)"),
            Backend::Postgres => sql!(
                "WITH mine AS (
                    INSERT INTO writers AS w (id, commits, seen_at) VALUES (?, 1, ?)
                    ON CONFLICT (id) DO UPDATE SET commits = w.commits + 1, seen_at = excluded.seen_at RETURNING commits
                )",
                store.writer,
                now
            ),
        };
        let query = count
            .then("SELECT commits, last_event_id, directory_version, (SELECT id FROM nodes WHERE id = ?)")
            .then("FROM mine, installation")
            .bind(store.owner().map(|owner| owner.0));
        let state = tx.first(query, |row| Ok((row.read()?, row.read()?, row.read()?, row.optional()?))).await?;
        let (commits, last_event, version, owner) = state.ok_or_else(|| Error::unreadable("the installation"))?;
        Ok(Self {
            store,
            tx,
            now,
            owner: owner.map(Owner),
            directory: store.directory_at(version).await?,
            commits,
            last_event,
            events: Vec::new(),
            health: HashMap::new(),
            mail: News::default(),
            deliveries: News::default(),
        })
    }

    fn has_other_nodes(&self) -> bool {
        self.store.database.backend == Backend::Postgres
    }
}

/// What a queue will hear once the batch is committed.
struct News<J: Job> {
    room: HashMap<(J::Lane, Class), usize>,
    leased: Vec<J>,
    due: HashMap<(J::Lane, Class), Timestamp>,
    claims: Vec<(Claim<J::Lane>, Claimed<J>)>,
}

impl<J: Job> Default for News<J> {
    fn default() -> Self {
        Self { room: HashMap::new(), leased: Vec::new(), due: HashMap::new(), claims: Vec::new() }
    }
}

impl<J: Job> News<J> {
    /// Whether one more new row of the lane can be inserted already leased.
    fn take_room(&mut self, queue: &Queue<J>, lane: &J::Lane, class: Class, due: Timestamp) -> bool {
        let room = self.room.entry((lane.clone(), class)).or_insert_with(|| queue.room(lane, class, due));
        room.checked_sub(1).map(|left| *room = left).is_some()
    }

    fn note_due(&mut self, lane: &J::Lane, class: Class, due: Timestamp) {
        self.due.entry((lane.clone(), class)).and_modify(|known| *known = due.min(*known)).or_insert(due);
    }

    fn tell(self, queue: &Queue<J>) {
        if !self.leased.is_empty() {
            queue.hand_over(self.leased);
        }
        self.due.into_iter().for_each(|((lane, class), due)| queue.note_due(&lane, class, due));
        self.claims.into_iter().for_each(|(claim, claimed)| queue.claimed(&claim, claimed));
    }
}
