//! One destination: how many of its jobs may run at once, how fast they may start, and which flow is next.

use std::time::{Duration, Instant};

use super::alarms::Alarm;
use super::pace::Pace;
use super::slots::SlotId;
use super::{Feedback, Limits, Tuning};
use crate::fair::{Flow, Turns};

/// A finished job counts for less and less over about this time.
pub const LATELY: Duration = Duration::from_millis(500);
/// A lane counts as answering for this long after a job that went well.
const STAYS_ANSWERING: Duration = Duration::from_secs(30);

pub struct Lane {
    is_destination: bool,
    /// As they were when the lane was last planned.
    pub limits: Limits,
    /// The flows that have a job ready.
    pub turns: Turns<()>,
    /// The flows that have rows due, but for which the lane had no use for a job.
    pub parked: Vec<Flow>,
    /// How many flows have a backlog here.
    pub backlogs: usize,
    /// Whether it is in the scheduler's list of lanes to look at.
    pub is_listed: bool,
    pub alarm: Alarm,
    pub running: usize,
    pub concurrency: usize,
    pace: Pace,
    backoff: Duration,
    /// The fading count of jobs that went well, and the time of the last one.
    done: Option<(f64, Instant)>,
}

impl Lane {
    pub fn new(tuning: &Tuning, is_destination: bool, now: Instant) -> Self {
        Self {
            is_destination,
            limits: Limits::NONE,
            turns: Turns::default(),
            parked: Vec::new(),
            backlogs: 0,
            is_listed: false,
            alarm: Alarm::default(),
            running: 0,
            concurrency: tuning.initial_concurrency,
            pace: Pace::new(now),
            backoff: Duration::ZERO,
            done: None,
        }
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
        // Under a rate limit a turn can be minutes long, and a login code cannot give one away.
        self.turns.bulk_gets_turns = limits.interval.is_none();
    }

    /// Whether its jobs go to one place, so that how one has fared says something about the next.
    pub fn is_destination(&self) -> bool {
        self.is_destination && !self.limits.is_passage
    }

    /// No job starts before this.
    pub fn not_before(&self, now: Instant) -> Instant {
        if self.limits.is_passage { now } else { self.pace.not_before }
    }

    /// When its rest, or its rate's last interval, is over.
    pub fn rested_at(&self) -> Instant {
        self.pace.not_before
    }

    /// How many more jobs may run. When slots are scarce, a lane gets a second one only once it has answered.
    pub fn free_places(&self, are_slots_scarce: bool, now: Instant) -> usize {
        let concurrency = if !self.is_destination() {
            usize::MAX
        } else if are_slots_scarce && !self.is_answering(now) {
            1
        } else {
            self.concurrency
        };
        concurrency.min(self.limits.concurrency.unwrap_or(usize::MAX)).saturating_sub(self.running)
    }

    pub fn waits_for_plenty(&self, are_slots_scarce: bool, now: Instant) -> bool {
        self.free_places(are_slots_scarce, now) == 0 && self.free_places(false, now) > 0
    }

    pub fn may_start(&self, are_slots_scarce: bool, now: Instant) -> bool {
        self.not_before(now) <= now && self.free_places(are_slots_scarce, now) > 0
    }

    pub fn start(&mut self, slot: SlotId, now: Instant) {
        self.running += 1;
        self.pace.start(slot, self.limits.interval, now);
    }

    pub fn finish(&mut self, slot: SlotId, feedback: Feedback, now: Instant, tuning: &Tuning) {
        match feedback {
            _ if !self.is_destination => {}
            Feedback::Fine => {
                self.backoff = Duration::ZERO;
                self.done = Some((self.done_lately(now) + 1.0, now));
                if self.running >= self.concurrency {
                    let most = self.limits.concurrency.unwrap_or(tuning.max_concurrency);
                    self.concurrency = (self.concurrency + 1).min(most).max(tuning.min_concurrency);
                }
            }
            Feedback::Congested | Feedback::Crowded => {
                self.concurrency = (self.concurrency / 2).max(tuning.min_concurrency);
                // Jobs that were already running when the lane began to rest tell nothing new.
                if feedback == Feedback::Congested && (now >= self.pace.not_before || self.backoff.is_zero()) {
                    self.backoff = (self.backoff * 2).clamp(tuning.max_backoff / 64, tuning.max_backoff);
                    self.pace.not_before = self.pace.not_before.max(now + self.backoff);
                }
            }
            Feedback::Skipped if self.backoff.is_zero() => self.pace.refund(slot, now),
            Feedback::None | Feedback::Skipped => {}
        }
        self.running -= 1;
    }

    pub fn done_lately(&self, now: Instant) -> f64 {
        self.done.map_or(0.0, |(count, last)| count * (-now.duration_since(last).div_duration_f64(LATELY)).exp())
    }

    pub fn is_answering(&self, now: Instant) -> bool {
        self.done.is_some_and(|(_, last)| now < last + STAYS_ANSWERING)
    }

    pub fn is_backing_off(&self) -> bool {
        !self.backoff.is_zero() && !self.limits.is_passage
    }
}
