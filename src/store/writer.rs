//! Group commit. While one transaction reaches the disk, the next one's writes gather, and share its cost.
//!
//! A caller that waits hears of success only after the commit. The result of work that is already done has nobody
//! to refuse, so the writer keeps it and tries again until the database takes it. Meanwhile the node starts no more.

use std::sync::Arc;
use std::time::{Duration, Instant};

use synapsea_core::event::{EventData, EventType};
use synapsea_core::id::{EndpointId, EventId};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::batch::{Batch, Effects, Sequel, Write, WriteResult};
use super::deliveries::{DeliveryJob, DeliveryResult};
use super::reserve::Reserve;
use super::route_health::RouteNews;
use super::sql::sql;
use super::{Acceptance, Backend, Error, MailLane, NewEmails, Outcome, Result, Store};
use crate::queue::{Claim, has_an_idle_worker};

/// The most writes that wait for the writer, and the most in one transaction.
pub(super) const INBOX: usize = 4096;
/// A commit has a fixed cost. After one with this many writes the writer rests, so that the next has more to share it.
/// A lone caller never waits for that.
const BUSY: usize = 6;
const REST: Duration = Duration::from_millis(1);
/// With more, callers who wait for each answer would leave the processors without work.
const MOST_RESTS: usize = 4;
/// So many writes share that cost well enough, and a larger commit would keep the next jobs back for too long.
const ENOUGH: usize = 64;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);
/// While a commit has taken longer than this, no more results are made to wait behind it.
const SLOW_COMMIT: Duration = Duration::from_secs(1);

pub(super) struct Request {
    pub write: Write,
    caller: Option<oneshot::Sender<Result<WriteResult>>>,
    /// Whether it is offered again until the database takes it.
    is_kept: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum WriterState {
    Idle,
    CommittingSince(Instant),
    /// It holds results that the database has not taken, or there is no room on the disk for more.
    Failing,
}

impl Store {
    pub(super) async fn write(&self, write: Write, is_kept: bool) -> Result<WriteResult> {
        let (caller, answer) = oneshot::channel();
        self.requests.send(Request { write, caller: Some(caller), is_kept }).await.map_err(|_| Error::closed())?;
        answer.await.map_err(|_| Error::closed())?
    }

    /// The writer outlives the queues, so only a write made after the shutdown's deadline can be refused here.
    async fn write_in_background(&self, write: Write, is_kept: bool) {
        let _ = self.requests.send(Request { write, caller: None, is_kept }).await;
    }

    /// Whether results have lately been refused, so that the node starts no attempt.
    pub fn is_refusing_results(&self) -> bool {
        *self.writer_state.lock() == WriterState::Failing
    }

    pub(super) fn takes_results(&self) -> bool {
        match *self.writer_state.lock() {
            WriterState::Idle => true,
            WriterState::CommittingSince(start) => start.elapsed() < SLOW_COMMIT,
            WriterState::Failing => false,
        }
    }

    /// Stores and queues emails, all or none.
    pub async fn accept(&self, emails: NewEmails) -> Result<Acceptance> {
        match self.write(Write::Accept(emails), false).await? {
            WriteResult::Accepted(acceptance) => Ok(acceptance),
            _ => Err(Error::closed()),
        }
    }

    /// Records facts about a recipient and waits for the commit. `false` if the email is not there.
    pub async fn record(&self, outcome: Outcome) -> Result<bool> {
        Ok(matches!(self.write(Write::Outcome(Box::new(outcome)), false).await?, WriteResult::Found))
    }

    pub async fn record_in_background(&self, outcome: Outcome) {
        self.write_in_background(Write::Outcome(Box::new(outcome)), true).await;
    }

    pub async fn note_route(&self, route: &Arc<str>, news: RouteNews) {
        self.write_in_background(Write::RouteNews(route.clone(), news), false).await;
    }

    /// Counts a copy that the route is about to carry. `false` if it has reached its daily limit.
    pub async fn count_within(&self, route: &Arc<str>, limit: u32) -> Result<bool> {
        Ok(matches!(self.write(Write::CountWithin(route.clone(), limit), false).await?, WriteResult::Counted))
    }

    /// A transaction of its own would keep the writer waiting whenever the runtime is busy. `true` if there is more.
    pub(super) async fn fold_some_stats(&self) -> Result<bool> {
        Ok(matches!(self.write(Write::FoldStats, false).await?, WriteResult::MoreToFold))
    }

    pub async fn record_delivery_result(&self, result: DeliveryResult) {
        self.write_in_background(Write::DeliveryResult(result), true).await;
    }

    /// Sends a made-up event to one endpoint.
    pub async fn send_test_event(&self, endpoint: EndpointId, kind: EventType, data: EventData) -> Result<EventId> {
        match self.write(Write::TestEvent(endpoint, kind, Box::new(data)), false).await? {
            WriteResult::Event(id) => Ok(id),
            _ => Err(Error::closed()),
        }
    }

    pub async fn claim_mail(&self, claim: Claim<MailLane>) {
        self.write_in_background(Write::ClaimMail(claim), false).await;
    }

    pub async fn give_back_deliveries(&self, jobs: Vec<DeliveryJob>) {
        self.write_in_background(Write::GiveBackDeliveries(jobs), true).await;
    }

    pub async fn claim_deliveries(&self, claim: Claim<EndpointId>) {
        self.write_in_background(Write::ClaimDeliveries(claim), false).await;
    }
}

pub struct Writer {
    store: Arc<Store>,
    inbox: mpsc::Receiver<Request>,
    /// What is to be offered again.
    kept: Vec<Request>,
    /// PostgreSQL may commit and then fail to say so. Nothing else is written until it has told which it was.
    unanswered: Option<UnansweredCommit>,
    sequel: Sequel,
    reserve: Option<Reserve>,
    has_found_the_disk_full: bool,
}

struct UnansweredCommit {
    requests: Vec<Request>,
    effects: Effects,
    error: Error,
}

impl Writer {
    pub(super) fn new(store: Arc<Store>, inbox: mpsc::Receiver<Request>, reserve: Option<Reserve>) -> Self {
        Self {
            store,
            inbox,
            kept: Vec::new(),
            unanswered: None,
            sequel: Sequel::default(),
            reserve,
            has_found_the_disk_full: false,
        }
    }

    /// Commits until `stop`, and then what is left.
    pub async fn run(mut self, stop: CancellationToken) {
        loop {
            let has_room = self.reserve.as_mut().is_none_or(Reserve::refill);
            let mut requests = std::mem::take(&mut self.kept);
            let is_behind = !requests.is_empty() || self.unanswered.is_some();
            if is_behind || !has_room {
                self.enter(WriterState::Failing);
                if !is_behind && stop.is_cancelled() && self.inbox.is_empty() {
                    return;
                }
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                requests.extend(std::iter::from_fn(|| self.inbox.try_recv().ok()).take(INBOX));
                if !is_behind && requests.is_empty() {
                    continue;
                }
            } else {
                self.enter(WriterState::Idle);
                tokio::select! {
                    biased;
                    _ = self.inbox.recv_many(&mut requests, INBOX) => {}
                    () = stop.cancelled() => return,
                    // An empty batch finds out whether the server that is back still has our commits.
                    () = self.store.database.link.regained.notified() => {}
                }
                self.enter(WriterState::CommittingSince(Instant::now()));
            }
            let is_busy = requests.len() >= BUSY;
            self.commit(requests).await;
            self.use_the_reserve().await;
            if is_busy && self.kept.is_empty() {
                self.rest();
            }
        }
    }

    /// While every thread has work, nobody gains by an early answer.
    fn rest(&self) {
        for _ in 0..MOST_RESTS {
            if self.inbox.len() >= ENOUGH {
                return;
            }
            // The runtime's timers would wake it only once a worker has run out of work.
            std::thread::sleep(REST);
            if has_an_idle_worker() {
                return;
            }
        }
    }

    fn enter(&self, state: WriterState) {
        *self.store.writer_state.lock() = state;
    }

    async fn commit(&mut self, requests: Vec<Request>) {
        let mut batches = vec![requests];
        while let Some(mut requests) = batches.pop() {
            if let Err(error) = self.settle_the_unanswered().await {
                self.fail(requests, &error);
                continue;
            }
            // A claim must not overtake the jobs that were given back before it.
            if !self.kept.is_empty() {
                requests.retain(|request| !self.refuse_if_a_claim(&request.write));
            }
            let writes: Vec<&Write> = requests.iter().map(|request| &request.write).collect();
            // If this batch fails, the write-out begins anew.
            let before = Sequel { write_out: self.sequel.write_out.take(), ..self.sequel };
            let error = match Batch::write(&self.store, &writes, before).await {
                Ok((tx, effects)) => match tx.commit().await {
                    Ok(()) => {
                        self.publish(requests, effects);
                        continue;
                    }
                    Err(error) if self.store.database.backend == Backend::Postgres => {
                        self.unanswered = Some(UnansweredCommit { requests, effects, error });
                        let _ = self.settle_the_unanswered().await;
                        continue;
                    }
                    Err(error) => error,
                },
                Err(error) => error,
            };
            if error.is_about_the_data() && requests.len() > 1 {
                // One bad write must not fail the others: halve the batch until it stands alone.
                batches.extend([requests.split_off(requests.len() / 2), requests]);
            } else {
                self.fail(requests, &error);
            }
        }
    }

    /// If the database cannot be asked, the callers are refused and the question stays.
    async fn settle_the_unanswered(&mut self) -> Result<()> {
        let Some(mut commit) = self.unanswered.take() else { return Ok(()) };
        match self.stored_commits().await {
            Ok(count) if count == commit.effects.sequel.commits => self.publish(commit.requests, commit.effects),
            Ok(_) => self.fail(commit.requests, &commit.error),
            Err(error) => {
                for request in commit.requests.iter_mut().filter(|request| !request.is_kept) {
                    request.answer(Err(error.clone()));
                }
                self.unanswered = Some(commit);
                return Err(error);
            }
        }
        Ok(())
    }

    /// Writing transactions take turns, so once this one has begun, the one before has ended.
    async fn stored_commits(&self) -> Result<i64> {
        let mut tx = self.store.database.begin().await?;
        let count = tx.first(sql!("SELECT commits FROM writers WHERE id = ?", self.store.writer), |row| row.read());
        Ok(count.await?.unwrap_or_default())
    }

    fn publish(&mut self, requests: Vec<Request>, mut effects: Effects) {
        if effects.has_lost_commits {
            tracing::warn!("the database has lost commits, as in a failover; this node's work is handed out anew");
            self.store.abandon_lease();
        }
        self.sequel = std::mem::take(&mut effects.sequel);
        for (mut request, answer) in requests.into_iter().zip(effects.publish(&self.store)) {
            request.answer(Ok(answer));
        }
    }

    fn fail(&mut self, requests: Vec<Request>, error: &Error) {
        tracing::error!(%error, writes = requests.len(), "the database did not take a commit");
        self.has_found_the_disk_full |= error.may_be_a_full_disk();
        for mut request in requests {
            if self.refuse_if_a_claim(&request.write) {
                continue;
            }
            if request.is_kept && !error.is_about_the_data() {
                self.enter(WriterState::Failing);
                self.kept.push(request);
            } else {
                request.answer(Err(error.clone()));
            }
        }
    }

    fn refuse_if_a_claim(&self, write: &Write) -> bool {
        match write {
            Write::ClaimMail(claim) => self.store.mail.claim_failed(claim),
            Write::ClaimDeliveries(claim) => self.store.deliveries.claim_failed(claim),
            _ => return false,
        }
        true
    }

    /// Only results get the reserved room. What they leave of it is taken back before the next batch.
    async fn use_the_reserve(&mut self) {
        let is_needed = std::mem::take(&mut self.has_found_the_disk_full) && !self.kept.is_empty();
        if let Some(reserve) = self.reserve.as_mut().filter(|_| is_needed) {
            reserve.release();
            let results = std::mem::take(&mut self.kept);
            self.commit(results).await;
        }
    }
}

impl Request {
    fn answer(&mut self, answer: Result<WriteResult>) {
        if let Some(caller) = self.caller.take() {
            let _ = caller.send(answer);
        }
    }
}
