//! What a transaction does to a queue. The queue hears of it only after the commit, and all at once.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::{Claim, Claimed, Job, Queue};
use crate::fair::Flow;

/// Two readings of the clock may put one time of day at slightly different instants.
const TOLERANCE: Duration = Duration::from_millis(2);

/// Dropped unpublished, it frees the room that it has reserved.
pub struct Uncommitted<J: Job> {
    queue: Arc<Queue<J>>,
    leased: Vec<J>,
    /// Once a row has been left in the table, those after it are too, or they would overtake it.
    closed: HashSet<(J::Lane, Flow)>,
    due: HashMap<(J::Lane, Flow), Timestamp>,
    claims: Vec<(Claim<J::Lane>, Claimed<J>)>,
}

impl<J: Job> Uncommitted<J> {
    pub fn new(queue: &Arc<Queue<J>>) -> Self {
        Self {
            queue: queue.clone(),
            leased: Vec::new(),
            closed: HashSet::default(),
            due: HashMap::default(),
            claims: Vec::new(),
        }
    }

    /// Takes the job of a new row that is due, if there is room. Then the row is to be inserted already leased.
    pub fn lease(&mut self, lane: &J::Lane, flow: Flow, due: Timestamp, job: impl FnOnce() -> J) -> bool {
        let (key, clock) = ((lane.clone(), flow), &self.queue.clock);
        if self.closed.contains(&key) {
            return false;
        }
        let due = clock.instant_of(due) + TOLERANCE;
        if !self.queue.scheduler.lock().reserve(lane, flow, due, clock.instant()) {
            self.closed.insert(key);
            return false;
        }
        self.leased.push(job());
        true
    }

    /// Leaves all new rows of the lane and flow in the table.
    pub fn close(&mut self, lane: J::Lane, flow: Flow) {
        self.closed.insert((lane, flow));
    }

    /// Tells of a row that nobody has leased.
    pub fn note_due(&mut self, lane: &J::Lane, flow: Flow, due: Timestamp) {
        let known = self.due.entry((lane.clone(), flow)).or_insert(due);
        *known = due.min(*known);
    }

    pub fn claimed(&mut self, claim: &Claim<J::Lane>, claimed: Claimed<J>) {
        self.claims.push((claim.clone(), claimed));
    }

    pub fn publish(mut self) {
        if self.leased.is_empty() && self.due.is_empty() && self.claims.is_empty() {
            return;
        }
        let clock = &self.queue.clock;
        self.queue.change(|scheduler, now| {
            for job in self.leased.drain(..) {
                scheduler.hand_over(job, now);
            }
            for ((lane, flow), due) in self.due.drain() {
                scheduler.note_due(&lane, flow, clock.instant_of(due), now);
            }
            for (claim, claimed) in self.claims.drain(..) {
                let claimed = match claimed {
                    Claimed::Jobs { jobs, next_due } => {
                        Claimed::Jobs { jobs, next_due: next_due.map(|due| clock.instant_of(due)) }
                    }
                    Claimed::NotNow => Claimed::NotNow,
                };
                scheduler.claimed(&claim, claimed, now);
            }
        });
    }
}

impl<J: Job> Drop for Uncommitted<J> {
    fn drop(&mut self) {
        for job in &self.leased {
            self.queue.change(|scheduler, now| scheduler.cancel_reservation(job.lane(), job.flow(), now));
        }
    }
}
