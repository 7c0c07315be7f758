//! Opens and clicks on their way to the database, which no visitor waits for.
//!
//! They pass two steps that run side by side. The sieve never waits for the database: it marks bursts and drops
//! replays past the cap. The writing step keeps trying through an outage. All that is in between shares one budget.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::{join, join_all};
use jiff::Timestamp;
use synapsea_core::id::RecipientId;
use synapsea_core::machine::Machine;
use synapsea_core::progress::{Progress, Status, VISIT_CAP};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::net::expiring::Expiring;
use crate::service::Service;
use crate::store::{Fact, Outcome};

/// Nobody opens this many different links of one email within the window.
const BURST_LINKS: usize = 3;
const BURST_WINDOW: Duration = Duration::from_secs(1);
/// The bytes of all unwritten visits: about 100,000 ordinary ones.
const BUDGET: usize = 64 * 1024 * 1024;
/// The database has the true counts. These spare it the replays of recent recipients.
const COUNTED_RECIPIENTS: usize = 50_000;
const COUNTS_LAST: Duration = Duration::from_hours(24);
/// How many visits wait for the writer at once, so that they never fill its queue.
const STEP: usize = 512;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

struct Visit {
    recipient: RecipientId,
    fact: Fact,
    may_be_in_a_burst: bool,
    _room: OwnedSemaphorePermit,
}

#[derive(Clone)]
pub struct Visits {
    sieve: UnboundedSender<Visit>,
    budget: Arc<Semaphore>,
    dropped: Arc<AtomicU64>,
}

impl Visits {
    pub fn start(service: Arc<Service>) -> (Self, impl Future<Output = ()>) {
        let ((sieve, noted), (passed, to_write)) = (unbounded_channel(), unbounded_channel());
        let steps = async move {
            join(Sieve::new(passed).run(&service, noted), write(&service, to_write)).await;
        };
        (Self { sieve, budget: Arc::new(Semaphore::new(BUDGET)), dropped: Arc::default() }, steps)
    }

    /// For a click, `links` is how many its email has.
    pub fn note(&self, recipient: RecipientId, fact: Fact, links: u16) {
        let details = &fact.details;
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
        let _ = self.sieve.send(Visit { recipient, fact, may_be_in_a_burst, _room: room });
    }
}

struct Sieve {
    /// The clicks of the last [`BURST_WINDOW`], oldest first.
    held: HashMap<RecipientId, VecDeque<Visit>>,
    /// When each of them is let go.
    releases: VecDeque<(Timestamp, RecipientId)>,
    counts: Expiring<RecipientId, Progress>,
    passed: UnboundedSender<Visit>,
}

impl Sieve {
    fn new(passed: UnboundedSender<Visit>) -> Self {
        Self { held: HashMap::new(), releases: VecDeque::new(), counts: Expiring::new(COUNTED_RECIPIENTS), passed }
    }

    async fn run(mut self, service: &Service, mut noted: UnboundedReceiver<Visit>) {
        loop {
            let next = self.releases.front().map(|&(time, _)| time);
            tokio::select! {
                biased;
                visit = noted.recv() => match visit {
                    Some(visit) => self.take(visit),
                    None => return self.release(Timestamp::MAX),
                },
                () = service.clock.sleep_until(next.unwrap_or_default()), if next.is_some() => {
                    self.release(service.clock.now());
                }
            }
        }
    }

    fn take(&mut self, visit: Visit) {
        self.release(visit.fact.at);
        if !visit.may_be_in_a_burst {
            return self.pass(visit);
        }
        let held = self.held.entry(visit.recipient).or_default();
        if held.len() < VISIT_CAP as usize {
            self.releases.push_back((visit.fact.at + BURST_WINDOW, visit.recipient));
            held.push_back(visit);
            if held.iter().map(|click| &click.fact.details.url).collect::<HashSet<_>>().len() >= BURST_LINKS {
                let unmarked = held.iter_mut().filter(|click| click.fact.details.by_machine().is_none());
                unmarked.for_each(|click| click.fact.details.machine = Some(Some(Machine::Burst.to_string())));
            }
        }
    }

    fn release(&mut self, now: Timestamp) {
        while let Some((_, recipient)) = self.releases.pop_front_if(|(time, _)| *time <= now) {
            let mut held = self.held.remove(&recipient).unwrap_or_default();
            held.pop_front().into_iter().for_each(|click| self.pass(click));
            if !held.is_empty() {
                self.held.insert(recipient, held);
            }
        }
    }

    fn pass(&self, visit: Visit) {
        let mut counts = self.counts.get(&visit.recipient).unwrap_or(Progress::new(Status::Sent));
        if counts.admit(visit.fact.kind, visit.fact.details.by_machine().is_some()) {
            self.counts.insert(visit.recipient, counts, COUNTS_LAST);
            let _ = self.passed.send(visit);
        }
    }
}

async fn write(service: &Service, mut passed: UnboundedReceiver<Visit>) {
    let mut visits = Vec::new();
    while !visits.is_empty() || passed.recv_many(&mut visits, STEP).await > 0 {
        let record = |visit: &Visit| service.store.record(Outcome::new(visit.recipient, vec![visit.fact.clone()]));
        let mut results = join_all(visits.iter().map(record)).await.into_iter();
        visits.retain(|_| results.next().and_then(Result::err).is_some_and(|error| !error.is_about_the_data()));
        if !visits.is_empty() {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}
