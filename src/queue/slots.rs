//! The jobs that run, and whether a flow may start another.
//!
//! There are two budgets. The large one bounds sockets and memory, and is mostly held by jobs that wait for a silent
//! host. The small one is for jobs that have only just started, and keeps the line for the processors short. A job
//! leaves that one when it has run for longer than jobs usually take.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Feedback, Tuning};
use crate::fair::{Flow, Shares};

const PREEMPTED_AT_ONCE: usize = 16;
const BETWEEN_PREEMPTIONS: Duration = Duration::from_millis(20);

/// They grow with each start.
pub type SlotId = u64;

pub struct Slots {
    all: Shares,
    starting: Shares,
    running: BTreeMap<SlotId, Running>,
    next_id: SlotId,
    /// This job and the later ones count as starting.
    first_starting: SlotId,
    /// A moving average over the jobs that went well.
    usual_duration: Duration,
    longest_start: Duration,
    patience: Option<Duration>,
    next_preemption: Option<Instant>,
}

struct Running {
    flow: Flow,
    since: Instant,
    preemption: CancellationToken,
}

impl Slots {
    pub fn new(tuning: &Tuning) -> Self {
        Self {
            all: Shares::new(tuning.slots),
            starting: Shares::new(tuning.starting),
            running: BTreeMap::new(),
            next_id: 0,
            first_starting: 0,
            usual_duration: Duration::ZERO,
            longest_start: tuning.longest_start,
            patience: tuning.patience,
            next_preemption: None,
        }
    }

    pub fn are_scarce(&self) -> bool {
        self.all.used() > self.all.total() / 2
    }

    pub fn are_mostly_held_by(&self, flow: Flow) -> bool {
        self.all.used_by(flow) > self.all.total() / 2
    }

    pub fn have_room_for(&self, flow: Flow) -> bool {
        self.starting.left_for(flow) > 0 && self.all.left_for(flow) > 0
    }

    pub fn have_room_for_overdue(&self, flow: Flow) -> bool {
        self.starting.left_for_overdue(flow) > 0 && self.all.left_for_overdue(flow) > 0
    }

    /// Whether only the end of a job can make room for the flow.
    pub fn are_used_up_for(&self, flow: Flow) -> bool {
        self.all.left_for(flow) == 0
    }

    pub fn take(&mut self, flow: Flow, now: Instant) -> (SlotId, CancellationToken) {
        let (id, preemption) = (self.next_id, CancellationToken::new());
        self.next_id += 1;
        self.all.take(flow, 1);
        self.starting.take(flow, 1);
        self.running.insert(id, Running { flow, since: now, preemption: preemption.clone() });
        (id, preemption)
    }

    pub fn free(&mut self, id: SlotId, feedback: Feedback, now: Instant) {
        let Some(Running { flow, since, .. }) = self.running.remove(&id) else { return };
        self.all.give_back(flow, 1);
        if id >= self.first_starting {
            self.starting.give_back(flow, 1);
        }
        if feedback == Feedback::Fine {
            self.usual_duration = (self.usual_duration * 31 + now.duration_since(since).min(self.longest_start)) / 32;
        }
    }

    /// Takes the jobs that have run for a while out of the small budget.
    pub fn age(&mut self, now: Instant) {
        self.end_starts(self.start_lasts(), now);
    }

    /// While a processor is idle there is no line for it, so jobs that take long are waiting for distant hosts.
    pub fn age_early(&mut self, now: Instant) {
        self.end_starts(self.shortest_start(), now);
    }

    fn end_starts(&mut self, start_lasts: Duration, now: Instant) {
        for (id, job) in self.running.range(self.first_starting..) {
            if now < job.since + start_lasts {
                break;
            }
            self.starting.give_back(job.flow, 1);
            self.first_starting = id + 1;
        }
    }

    pub fn next_to_age(&self) -> Option<Instant> {
        self.running.range(self.first_starting..).next().map(|(_, job)| job.since + self.start_lasts())
    }

    fn shortest_start(&self) -> Duration {
        self.longest_start / 5
    }

    fn start_lasts(&self) -> Duration {
        (self.usual_duration * 3 / 2).clamp(self.shortest_start(), self.longest_start)
    }

    /// Asks a few of the oldest jobs of the flows that hold their whole share to end. Says when to call again.
    pub fn preempt(&mut self, now: Instant) -> Option<Instant> {
        let patience = self.patience?;
        if self.next_preemption.is_some_and(|next| now < next) {
            return self.next_preemption;
        }
        let in_the_way =
            self.running.values().filter(|job| self.all.left_for(job.flow) == 0 && !job.preemption.is_cancelled());
        let mut next = None;
        for job in in_the_way.take(PREEMPTED_AT_ONCE) {
            next = Some((now + BETWEEN_PREEMPTIONS).max(job.since + patience));
            if now < job.since + patience {
                break;
            }
            job.preemption.cancel();
        }
        // With nobody left to ask, another flow may yet come to hold its whole share.
        self.next_preemption = next.or(Some(now + patience));
        self.next_preemption
    }
}
