//! One lane: the jobs in memory for one endpoint or one receiving provider, and how fast they may start.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use synapsea_core::id::RecipientId;

use super::{Class, Feedback, Job, Limits, Tuning};

/// One start in this many goes to bulk work, so that it yields but never starves.
const BULK_TURN: u32 = 8;
/// Timers fire late. A rate may make up for this much of it.
const RATE_SLACK: Duration = Duration::from_millis(10);
/// A finished job counts for less and less over about this time.
pub const LATELY: Duration = Duration::from_millis(500);

pub struct Lane<J> {
    ready: [VecDeque<J>; 2],
    /// A key is here while one of its jobs is ready or running; the later ones wait behind it.
    chains: HashMap<RecipientId, VecDeque<J>>,
    /// Jobs that have not started, ready or chained.
    pub held: [usize; 2],
    pub running: usize,
    pub concurrency: usize,
    /// When the earliest row that nobody has leased is due.
    pub due: [Option<Timestamp>; 2],
    pub claiming: [bool; 2],
    /// No claim is made before this: the last one failed, or another node has the lane.
    pub claim_after: Timestamp,
    /// The earliest alarm that is set for it.
    pub alarm: Option<Timestamp>,
    not_before: Timestamp,
    /// How far the latest start put `not_before` off.
    turn: Duration,
    backoff: Duration,
    starts: u32,
    /// The fading count of jobs that went well, and when it was taken.
    done: (f64, Timestamp),
}

impl<J: Job> Lane<J> {
    pub fn new(tuning: &Tuning) -> Self {
        Self {
            ready: Default::default(),
            chains: HashMap::new(),
            held: [0; 2],
            running: 0,
            concurrency: tuning.initial_concurrency,
            due: [None; 2],
            claiming: [false; 2],
            claim_after: Timestamp::MIN,
            alarm: None,
            not_before: Timestamp::MIN,
            turn: Duration::ZERO,
            backoff: Duration::ZERO,
            starts: 0,
            done: (0.0, Timestamp::UNIX_EPOCH),
        }
    }

    pub fn hold(&mut self, job: J) {
        let class = job.class() as usize;
        self.held[class] += 1;
        match job.order().map(|key| self.chains.entry(key)) {
            Some(Entry::Occupied(mut chain)) => return chain.get_mut().push_back(job),
            Some(Entry::Vacant(chain)) => drop(chain.insert(VecDeque::new())),
            None => {}
        }
        self.ready[class].push_back(job);
    }

    /// When the next job could start, if only time stands in its way.
    pub fn next_start(&self, limits: &Limits) -> Option<Timestamp> {
        let has_slot = self.running < self.concurrency.min(limits.concurrency);
        (has_slot && self.ready.iter().any(|jobs| !jobs.is_empty())).then_some(self.not_before)
    }

    pub fn start(&mut self, now: Timestamp, limits: &Limits) -> Option<J> {
        self.starts = self.starts.wrapping_add(1);
        let [urgent, bulk] = &mut self.ready;
        // Under a rate limit a turn can be minutes long, and a login code cannot give one away.
        let bulk_first = self.starts.is_multiple_of(BULK_TURN) && limits.interval.is_none();
        let (first, second) = if bulk_first { (bulk, urgent) } else { (urgent, bulk) };
        let job = first.pop_front().or_else(|| second.pop_front())?;
        self.held[job.class() as usize] -= 1;
        self.running += 1;
        self.turn = limits.interval.unwrap_or_default();
        if let Some(interval) = limits.interval {
            self.not_before = self.not_before.max(now - RATE_SLACK) + interval;
        }
        Some(job)
    }

    pub fn finish(&mut self, order: Option<RecipientId>, feedback: Feedback, now: Timestamp, tuning: &Tuning) {
        match feedback {
            Feedback::Fine => {
                self.backoff = Duration::ZERO;
                self.done = (self.done_lately(now) + 1.0, now);
                if self.running >= self.concurrency {
                    self.concurrency = (self.concurrency + 1).min(tuning.max_concurrency);
                }
            }
            Feedback::Congested => {
                self.concurrency = (self.concurrency / 2).max(tuning.min_concurrency);
                // Jobs that were already running when the lane began to rest tell nothing new.
                if now >= self.not_before || self.backoff.is_zero() {
                    self.backoff = (self.backoff * 2).clamp(tuning.max_backoff / 64, tuning.max_backoff);
                    self.not_before = self.not_before.max(now + self.backoff);
                }
            }
            Feedback::Skipped if self.backoff.is_zero() => self.not_before -= self.turn,
            Feedback::None | Feedback::Skipped => {}
        }
        self.running -= 1;
        if let Some(Entry::Occupied(mut chain)) = order.map(|key| self.chains.entry(key)) {
            match chain.get_mut().pop_front() {
                Some(next) => self.ready[next.class() as usize].push_front(next),
                None => drop(chain.remove()),
            }
        }
    }

    pub fn done_lately(&self, now: Timestamp) -> f64 {
        let (count, taken_at) = self.done;
        count * (-now.duration_since(taken_at).unsigned_abs().div_duration_f64(LATELY)).exp()
    }

    /// Drops the jobs that have not started, and counts them.
    pub fn forget_held(&mut self) -> usize {
        for key in self.ready.iter_mut().flat_map(|jobs| jobs.drain(..)).filter_map(|job| job.order()) {
            self.chains.remove(&key);
        }
        self.chains.values_mut().for_each(VecDeque::clear);
        std::mem::take(&mut self.held).iter().sum()
    }

    pub fn note_due(&mut self, class: Class, due: Timestamp) {
        let known = &mut self.due[class as usize];
        *known = Some(known.map_or(due, |known| known.min(due)));
    }

    pub fn is_backing_off(&self) -> bool {
        !self.backoff.is_zero()
    }

    pub fn is_idle(&self, now: Timestamp) -> bool {
        let has_work = self.running > 0 || self.held != [0; 2] || self.due != [None; 2] || self.claiming != [false; 2];
        !has_work && self.not_before <= now
    }
}
