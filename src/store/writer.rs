//! Group commit. While one transaction reaches the disk, the next one's writes gather, and share its cost.
//!
//! A caller that waits hears of success only after the commit. The result of work that is already done has nobody
//! to refuse, so the writer keeps it and tries again until the database takes it.

use std::sync::Arc;
use std::time::Duration;

use synapsea_core::event::{EventData, EventType};
use synapsea_core::id::{EndpointId, EventId};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::batch::{Answer, Batch, Write};
use super::deliveries::AttemptResult;
use super::{Acceptance, Error, Outcome, Result, Store, Submission};
use crate::queue::{Claim, Claimed};

/// The most writes that wait for the writer, and the most in one transaction.
pub(super) const BACKLOG: usize = 4096;
/// A commit has a fixed cost. After one with this many writes the writer rests, so that the next has more to share it.
/// A lone caller never waits for that.
const BUSY: usize = 6;
const REST: Duration = Duration::from_millis(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

pub(super) struct Request {
    pub write: Write,
    caller: Option<oneshot::Sender<Result<Answer>>>,
}

fn stopped() -> Error {
    sqlx::Error::PoolClosed.into()
}

impl Store {
    async fn write(&self, write: Write) -> Result<Answer> {
        let (caller, answer) = oneshot::channel();
        self.requests.send(Request { write, caller: Some(caller) }).await.map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }

    /// The writer outlives the queues, so only a write made after the shutdown's deadline can be refused here.
    async fn write_in_time(&self, write: Write) {
        let _ = self.requests.send(Request { write, caller: None }).await;
    }

    /// Stores and queues emails, all or none.
    pub async fn accept(&self, submission: Submission) -> Result<Acceptance> {
        match self.write(Write::Accept(submission)).await? {
            Answer::Accepted(acceptance) => Ok(acceptance),
            _ => Err(stopped()),
        }
    }

    /// Records facts about a recipient and waits for the commit. `false` if the email is not there.
    pub async fn record(&self, outcome: Outcome) -> Result<bool> {
        Ok(matches!(self.write(Write::Outcome(Box::new(outcome))).await?, Answer::Found))
    }

    pub async fn record_in_time(&self, outcome: Outcome) {
        self.write_in_time(Write::Outcome(Box::new(outcome))).await;
    }

    pub async fn record_attempt(&self, result: AttemptResult) {
        self.write_in_time(Write::Attempt(result)).await;
    }

    /// Sends a made-up event to one endpoint.
    pub async fn send_test_event(&self, endpoint: EndpointId, kind: EventType, data: EventData) -> Result<EventId> {
        match self.write(Write::TestEvent(endpoint, kind, Box::new(data))).await? {
            Answer::Event(id) => Ok(id),
            _ => Err(stopped()),
        }
    }

    pub async fn claim_mail(&self, claim: Claim<Arc<str>>) {
        self.write_in_time(Write::ClaimMail(claim)).await;
    }

    pub async fn claim_deliveries(&self, claim: Claim<EndpointId>) {
        self.write_in_time(Write::ClaimDeliveries(claim)).await;
    }
}

pub struct Writer {
    store: Arc<Store>,
    inbox: mpsc::Receiver<Request>,
    /// Results that the database has not taken yet.
    kept: Vec<Request>,
}

impl Writer {
    pub(super) fn new(store: Arc<Store>, inbox: mpsc::Receiver<Request>) -> Self {
        Self { store, inbox, kept: Vec::new() }
    }

    /// Commits until `stop`, and then what is left.
    pub async fn run(mut self, stop: CancellationToken) {
        loop {
            let mut requests = std::mem::take(&mut self.kept);
            if requests.is_empty() {
                tokio::select! {
                    biased;
                    _ = self.inbox.recv_many(&mut requests, BACKLOG) => {}
                    () = stop.cancelled() => return,
                }
            } else {
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                requests.extend(std::iter::from_fn(|| self.inbox.try_recv().ok()).take(BACKLOG));
            }
            let is_busy = requests.len() >= BUSY;
            self.commit(requests).await;
            if is_busy && self.inbox.len() < BACKLOG / 4 {
                tokio::time::sleep(REST).await;
            }
        }
    }

    async fn commit(&mut self, requests: Vec<Request>) {
        let mut batches = vec![requests];
        while let Some(mut requests) = batches.pop() {
            match Batch::commit(&self.store, &requests).await {
                Ok(answers) => {
                    for (request, answer) in requests.into_iter().zip(answers) {
                        request.caller.map(|caller| caller.send(Ok(answer)));
                    }
                }
                // One bad write must not fail the others: halve the batch until it stands alone.
                Err(error) if error.is_about_the_data() && requests.len() > 1 => {
                    batches.extend([requests.split_off(requests.len() / 2), requests]);
                }
                Err(error) => {
                    tracing::error!(%error, writes = requests.len(), "the database did not take a commit");
                    requests.into_iter().for_each(|request| self.fail(request, &error));
                }
            }
        }
    }

    fn fail(&mut self, request: Request, error: &Error) {
        match (request.caller, request.write) {
            (Some(caller), _) => drop(caller.send(Err(error.clone()))),
            (None, Write::ClaimMail(claim)) => self.store.mail.claimed(&claim, Claimed::NotNow),
            (None, Write::ClaimDeliveries(claim)) => self.store.deliveries.claimed(&claim, Claimed::NotNow),
            // The row stays leased, so its work is done again after the next start.
            (None, _) if error.is_about_the_data() => {}
            (None, write) => self.kept.push(Request { write, caller: None }),
        }
    }
}
