//! Opens and clicks on their way to the database.
//!
//! A visitor is answered after the commit, unless that takes noticeably long. Then the visit waits in memory, within a
//! budget, for as long as the database is away.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use synapsea_core::id::RecipientId;
use synapsea_core::machine::{BURST_LINKS, BURST_WINDOW};
use synapsea_core::progress::VISIT_CAP;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::cache::{self, Cache};
use crate::service::Service;
use crate::store::Fact;

const WAIT_FOR_COMMIT: Duration = Duration::from_millis(250);
/// The bytes of all unwritten visits: about 100,000 ordinary ones.
const BUDGET: usize = 64 * 1024 * 1024;
/// The database has the true counts. These spare it a flood of replays.
const COUNTED_VISITS: u64 = 50_000;
const COUNTS_LAST: Duration = Duration::from_mins(1);
/// How many visits wait for the writer at once, so that they never fill its queue.
const STEP: usize = 512;

struct Visit {
    recipient: RecipientId,
    fact: Fact,
    may_be_in_a_burst: bool,
    committed: oneshot::Sender<()>,
    _room: OwnedSemaphorePermit,
}

pub struct Visits {
    to_write: UnboundedSender<Visit>,
    budget: Arc<Semaphore>,
    dropped: AtomicU64,
    /// By a hash of the recipient, the link and the kind of visitor.
    replays: Cache<u64, u32>,
    hasher: RandomState,
}

impl Visits {
    /// The task ends when this is gone and all is written.
    pub fn start(service: Arc<Service>) -> (Self, impl Future<Output = ()>) {
        let (to_write, noted) = unbounded_channel();
        let visits = Self {
            to_write,
            budget: Arc::new(Semaphore::new(BUDGET)),
            dropped: AtomicU64::default(),
            replays: cache::of_recent(COUNTED_VISITS, COUNTS_LAST),
            hasher: RandomState::new(),
        };
        (visits, write(service, noted))
    }

    /// For a click, `links` is how many its email has.
    pub async fn record(&self, recipient: RecipientId, fact: Fact, links: u16) {
        let details = &fact.details;
        let key = self.hasher.hash_one((recipient, &details.url, details.by_machine()));
        let replays = self.replays.get(&key).unwrap_or_default();
        if replays >= VISIT_CAP {
            return;
        }
        self.replays.insert(key, replays + 1);

        let texts = [&details.url, &details.user_agent, &details.ip].into_iter().flatten().map(String::len);
        let size = u32::try_from(size_of::<Visit>() + texts.sum::<usize>()).unwrap_or(u32::MAX);
        let Ok(room) = self.budget.clone().try_acquire_many_owned(size) else {
            let dropped = self.dropped.fetch_add(1, Ordering::Relaxed) + 1;
            if dropped.is_power_of_two() {
                tracing::error!(dropped, "too many opens and clicks wait for the database; new ones are not recorded");
            }
            return;
        };
        let may_be_in_a_burst = usize::from(links) >= BURST_LINKS && details.by_machine().is_none();
        let (committed, commit) = oneshot::channel();
        let _ = self.to_write.send(Visit { recipient, fact, may_be_in_a_burst, committed, _room: room });
        let _ = tokio::time::timeout(WAIT_FOR_COMMIT, commit).await;
    }
}

async fn write(service: Arc<Service>, mut noted: UnboundedReceiver<Visit>) {
    let mut visits = Vec::new();
    while noted.recv_many(&mut visits, STEP).await > 0 {
        let record = async |visit: Visit| {
            // The writer has logged a visit that the database will never take.
            let _ = service.store.record_visit(visit.recipient, visit.fact, visit.may_be_in_a_burst).await;
            let _ = visit.committed.send(());
        };
        join_all(visits.drain(..).map(record)).await;
    }
}

/// Makes events of the clicks that were held to see a burst, whichever node took them.
pub async fn keep_releasing_clicks(service: Arc<Service>) {
    let Service { store, clock, .. } = &*service;
    loop {
        if let Ok(Some(due)) = store.next_click_release().await {
            let left = Duration::try_from(due.duration_since(clock.now())).unwrap_or_default();
            clock.sleep(left.min(BURST_WINDOW)).await;
            if store.release_clicks().await.is_ok() {
                continue;
            }
        }
        // No click is held for less, so a look this often finds each in time.
        clock.sleep(BURST_WINDOW).await;
    }
}
