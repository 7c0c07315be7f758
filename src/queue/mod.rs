//! The scheduler of both queues, mail and webhooks.
//!
//! The queue itself is a table; this is the bounded window of it that a node has leased. Work is divided into lanes,
//! each with a concurrency that follows feedback, so one slow destination delays no other.

mod lane;
mod lanes;

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use synapsea_core::id::RecipientId;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::lanes::Lanes;
use crate::clock::Clock;
pub use crate::fair::Class;

/// A leased row.
pub trait Job: Send + 'static {
    type Lane: Clone + Eq + Hash + Send + Sync;

    fn lane(&self) -> &Self::Lane;
    fn class(&self) -> Class;
    /// Jobs of a lane that share this key run one after another, in the order they came.
    fn order(&self) -> Option<RecipientId>;
}

/// What a queue is for.
pub trait Worker: Send + Sync + 'static {
    type Job: Job;

    fn limits(&self, lane: &<Self::Job as Job>::Lane) -> Limits;
    /// Asks for rows to be leased. The answer must come to [`Queue::claimed`].
    fn claim(&self, claim: Claim<<Self::Job as Job>::Lane>) -> impl Future<Output = ()> + Send;
    /// Does the job and records the result. `struggling` says that the lane's last word was congestion.
    fn perform(&self, job: Self::Job, struggling: bool) -> impl Future<Output = Feedback> + Send;
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Feedback {
    Fine,
    Congested,
    /// Nothing was learnt of the destination.
    #[default]
    None,
    /// The job never set out, so its turn under a rate limit goes to the next one.
    Skipped,
}

/// What the user has set for a lane.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Zero pauses the lane.
    pub concurrency: usize,
    /// The least time between two starts.
    pub interval: Option<Duration>,
}

impl Limits {
    pub const NONE: Self = Self { concurrency: usize::MAX, interval: None };
}

#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// The jobs that may run at once, shared among all lanes. Many lanes together can reach twice this.
    pub budget: usize,
    /// About the most jobs that wait in memory, in all lanes.
    pub window: usize,
    pub initial_concurrency: usize,
    pub min_concurrency: usize,
    pub max_concurrency: usize,
    /// The longest rest of a congested lane; the first is a 64th of it.
    pub max_backoff: Duration,
}

#[derive(Debug, Clone)]
pub struct Claim<L> {
    pub lane: L,
    pub class: Class,
    pub limit: usize,
}

pub enum Claimed<J> {
    Jobs { jobs: Vec<J>, next_due: Option<Timestamp> },
    NotNow,
}

pub struct Queue<J: Job> {
    lanes: Mutex<Lanes<J>>,
    changed: Notify,
    clock: Clock,
}

impl<J: Job> Queue<J> {
    pub fn new(tuning: Tuning, clock: Clock) -> Arc<Self> {
        Arc::new(Self { lanes: Mutex::new(Lanes::new(tuning)), changed: Notify::new(), clock })
    }

    fn change(&self, change: impl FnOnce(&mut Lanes<J>)) {
        change(&mut self.lanes.lock());
        self.changed.notify_one();
    }

    /// How many new rows of a lane may be inserted already leased and handed over.
    pub fn room(&self, lane: &J::Lane, class: Class, now: Timestamp) -> usize {
        self.lanes.lock().room(lane, class, now)
    }

    pub fn hand_over(&self, jobs: Vec<J>) {
        self.change(|lanes| jobs.into_iter().for_each(|job| lanes.hold(job)));
    }

    /// Tells of a row that nobody has leased.
    pub fn note_due(&self, lane: &J::Lane, class: Class, due: Timestamp) {
        self.change(|lanes| lanes.note_due(lane, class, due));
    }

    pub fn claimed(&self, claim: &Claim<J::Lane>, claimed: Claimed<J>) {
        self.change(|lanes| lanes.claimed(claim, claimed, self.clock.now()));
    }

    /// For when the lease on them has ended. Left in a lane with a rate, each would waste a turn.
    pub fn forget_held(&self) {
        self.change(Lanes::forget_held);
    }

    pub fn limits_changed<'a>(&self, _: impl Iterator<Item = &'a J::Lane>) {
        self.change(Lanes::touch_all);
    }

    /// Starts jobs until `stop`, then waits for those that are running.
    pub async fn run(self: Arc<Self>, worker: impl Worker<Job = J>, stop: CancellationToken) {
        let (worker, tasks) = (Arc::new(worker), TaskTracker::new());
        while !stop.is_cancelled() {
            let plan = self.lanes.lock().plan(self.clock.now(), |lane| worker.limits(lane));
            for claim in plan.claims {
                worker.claim(claim).await;
            }
            for (job, struggling) in plan.starts {
                let (lane, order) = (job.lane().clone(), job.order());
                let (slot, worker) =
                    (Slot { queue: self.clone(), lane, order, feedback: Feedback::None }, worker.clone());
                tasks.spawn(async move { slot.free(worker.perform(job, struggling).await) });
            }
            tokio::select! {
                biased;
                () = self.changed.notified() => {}
                () = stop.cancelled() => {}
                () = self.clock.sleep_until(plan.alarm.unwrap_or(Timestamp::MAX)) => {}
            }
        }
        tasks.close();
        tasks.wait().await;
    }
}

/// A running job's place in its lane. Dropping it frees the place, so even a panic cannot stall a lane.
struct Slot<J: Job> {
    queue: Arc<Queue<J>>,
    lane: J::Lane,
    order: Option<RecipientId>,
    feedback: Feedback,
}

impl<J: Job> Slot<J> {
    fn free(mut self, feedback: Feedback) {
        self.feedback = feedback;
    }
}

impl<J: Job> Drop for Slot<J> {
    fn drop(&mut self) {
        self.queue.change(|lanes| lanes.finish(&self.lane, self.order, self.feedback, self.queue.clock.now()));
    }
}
