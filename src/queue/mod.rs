//! What both queues, mail and webhooks, have in common.
//!
//! The queue itself is a table; this is the bounded window of it that a node has leased. A job belongs to a lane, which
//! is its destination, and to a flow, which is its project and class. A lane's concurrency follows feedback, and flows
//! take turns at every lane and at everything that the lanes share.

mod alarms;
mod backlog;
mod lane;
mod pace;
mod scheduler;
mod slots;
#[cfg(test)]
mod tests;
mod uncommitted;

use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use synapsea_core::id::RecipientId;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::scheduler::{Scheduler, Start, Ticket};
pub use self::uncommitted::Uncommitted;
use crate::clock::Clock;
use crate::fair::Flow;

/// A leased row.
pub trait Job: Send + 'static {
    type Lane: Clone + Ord + Hash + Send + Sync;

    fn lane(&self) -> &Self::Lane;
    fn flow(&self) -> Flow;
    /// Jobs of a lane that share this key run one after another, in the order they came.
    fn order(&self) -> Option<RecipientId>;

    /// `false` for a lane whose jobs go to unrelated places, so that one says nothing about the next.
    fn is_destination(_: &Self::Lane) -> bool {
        true
    }

    /// `true` for a lane of jobs that have failed before, and are likely to hang again.
    fn is_for_retries(_: &Self::Lane) -> bool {
        false
    }
}

/// What a queue is for.
pub trait Worker: Send + Sync + 'static {
    type Job: Job;

    fn limits(&self, lane: &<Self::Job as Job>::Lane) -> Limits;
    /// Waits while no job could start.
    fn ready(&self) -> impl Future<Output = ()> + Send;
    /// Asks for rows to be leased. The answer must come to [`Uncommitted::claimed`] or [`Queue::claim_failed`].
    fn claim(&self, claim: Claim<<Self::Job as Job>::Lane>) -> impl Future<Output = ()> + Send;
    /// Ends the lease on jobs that have not started, before any later claim is served.
    fn give_back(&self, jobs: Vec<Self::Job>) -> impl Future<Output = ()> + Send;
    /// Does the job and records the result.
    fn perform(&self, job: Self::Job, context: JobContext) -> impl Future<Output = Feedback> + Send;
}

/// What a job is told as it starts.
pub struct JobContext {
    /// The lane's last word was congestion.
    pub is_struggling: bool,
    /// A job of the lane has gone well lately.
    pub is_answering: bool,
    /// Its lane was a passage, so it has had no turn under any limit and must not set out.
    pub is_passing: bool,
    /// Cancelled when the job has run for long and others wait for its slot.
    pub preemption: CancellationToken,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Feedback {
    Fine,
    Congested,
    /// Fewer jobs should run at once, but the lane need not rest: its jobs have somewhere else to go.
    Crowded,
    /// Nothing was learnt of the destination.
    #[default]
    None,
    /// The job never set out, so its turn under a rate limit goes to the next one.
    Skipped,
}

/// What the user has set for a lane.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// How far the lane's concurrency may grow, in place of the tuning's bound. Zero pauses the lane.
    pub concurrency: Option<usize>,
    /// The least time between two starts.
    pub interval: Option<Duration>,
    pub shared: Option<SharedLimits>,
    /// The jobs are only to find another lane, so nothing holds them back.
    pub is_passage: bool,
}

impl Limits {
    pub const NONE: Self = Self { concurrency: None, interval: None, shared: None, is_passage: false };
    pub const PAUSED: Self = Self { concurrency: Some(0), ..Self::NONE };
    pub const PASSAGE: Self = Self { is_passage: true, ..Self::NONE };

    fn is_paused(&self) -> bool {
        self.concurrency == Some(0)
    }
}

pub type GateId = i64;

/// Limits on all the lanes with one gate together.
#[derive(Debug, Clone, Copy)]
pub struct SharedLimits {
    pub gate: GateId,
    pub concurrency: usize,
    pub interval: Option<Duration>,
}

#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// The jobs that may run at once, in all lanes.
    pub slots: usize,
    /// How many of them may have only just started. Those are the ones that need a processor.
    pub starting: usize,
    /// A job that has run for this long waits for the network, however slow the usual one is.
    pub longest_start: Duration,
    /// The most jobs that wait in memory, in all lanes.
    pub window: usize,
    pub initial_concurrency: usize,
    pub min_concurrency: usize,
    pub max_concurrency: usize,
    /// The longest rest of a congested lane; the first is a 64th of it.
    pub max_backoff: Duration,
    /// How long a job may keep a slot that others wait for. `None` if its own time limit is short enough.
    pub patience: Option<Duration>,
}

/// `most`, unless the process may not open the sockets for that many.
pub fn slots_within_file_limit(most: usize) -> usize {
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    usize::try_from(files / 8).unwrap_or(most).clamp(256, most)
}

#[derive(Debug, Clone)]
pub struct Claim<L> {
    pub lane: L,
    pub flow: Flow,
    pub limit: usize,
}

pub enum Claimed<J, Time = Timestamp> {
    Jobs { jobs: Vec<J>, next_due: Option<Time> },
    NotNow,
}

pub struct Queue<J: Job> {
    scheduler: Mutex<Scheduler<J>>,
    changed: Notify,
    clock: Clock,
}

impl<J: Job> Queue<J> {
    pub fn new(tuning: Tuning, clock: Clock) -> Arc<Self> {
        Arc::new(Self { scheduler: Mutex::new(Scheduler::new(tuning)), changed: Notify::new(), clock })
    }

    fn change<T>(&self, change: impl FnOnce(&mut Scheduler<J>, Instant) -> T) -> T {
        let result = change(&mut self.scheduler.lock(), self.clock.instant());
        self.changed.notify_one();
        result
    }

    /// Tells of a row that nobody has leased.
    pub fn note_due(&self, lane: &J::Lane, flow: Flow, due: Timestamp) {
        let due = self.clock.instant_of(due);
        self.change(|scheduler, now| scheduler.note_due(lane, flow, due, now));
    }

    /// Takes a job that has changed its lane, or returns it if it must wait in the table.
    pub fn offer(&self, job: J) -> Result<(), J> {
        self.change(|scheduler, now| {
            if !scheduler.reserve(job.lane(), job.flow(), now, now) {
                return Err(job);
            }
            scheduler.hand_over(job, now);
            Ok(())
        })
    }

    pub fn claim_failed(&self, claim: &Claim<J::Lane>) {
        self.change(|scheduler, now| scheduler.claimed(claim, Claimed::NotNow, now));
    }

    /// For when the lease on them has ended. Left in a lane with a rate, each would waste a turn.
    pub fn forget_held(&self) {
        self.change(Scheduler::forget_held);
    }

    pub fn limits_changed<'a>(&self, lanes: impl Iterator<Item = &'a J::Lane>) {
        self.change(|scheduler, _| {
            for lane in lanes {
                scheduler.wake(lane);
            }
        });
    }

    pub fn all_limits_changed(&self) {
        self.change(|scheduler, _| scheduler.wake_all());
    }

    /// Whether hardly a job of the lane has gone well in the last second or two.
    pub fn is_stalled(&self, lane: &J::Lane) -> bool {
        self.scheduler.lock().is_stalled(lane, self.clock.instant())
    }

    /// Starts jobs until `stop`, then waits for those that are running.
    pub async fn run(self: Arc<Self>, worker: impl Worker<Job = J>, stop: CancellationToken) {
        let (worker, tasks) = (Arc::new(worker), TaskTracker::new());
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                () = worker.ready() => {}
            }
            if has_an_idle_worker() {
                self.scheduler.lock().note_idle_processor(self.clock.instant());
            }
            let plan = self.scheduler.lock().plan(self.clock.instant(), &|lane| worker.limits(lane));
            for Start { job, context, ticket } in plan.starts {
                let slot = Slot { queue: self.clone(), ticket, feedback: Feedback::None };
                let worker = worker.clone();
                // Boxed, since spawning would copy its kilobytes of state several times.
                tasks.spawn(async move { slot.free(Box::pin(worker.perform(job, context)).await) });
            }
            if !plan.given_back.is_empty() {
                worker.give_back(plan.given_back).await;
            }
            for claim in plan.claims {
                worker.claim(claim).await;
            }
            let pause = plan.alarm.map_or(LONGEST_PAUSE, |alarm| alarm.saturating_duration_since(self.clock.instant()));
            tokio::select! {
                biased;
                () = self.changed.notified() => {}
                () = stop.cancelled() => {}
                () = self.clock.sleep(pause) => {}
            }
        }
        tasks.close();
        tasks.wait().await;
    }
}

const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// Whether one of the runtime's threads has nothing to do just now.
pub fn has_an_idle_worker() -> bool {
    let metrics = tokio::runtime::Handle::current().metrics();
    (0..metrics.num_workers()).any(|worker| metrics.worker_park_unpark_count(worker) % 2 == 1)
}

/// A running job's place. Dropping it frees the place, so even a panic cannot stall a lane.
struct Slot<J: Job> {
    queue: Arc<Queue<J>>,
    ticket: Ticket<J::Lane>,
    feedback: Feedback,
}

impl<J: Job> Slot<J> {
    fn free(mut self, feedback: Feedback) {
        self.feedback = feedback;
    }
}

impl<J: Job> Drop for Slot<J> {
    fn drop(&mut self) {
        self.queue.change(|scheduler, now| scheduler.finish(&self.ticket, self.feedback, now));
    }
}
