//! The time before which no job may start.

use std::time::{Duration, Instant};

use super::slots::SlotId;

/// Timers fire late. A rate may make up for this much of it.
const RATE_SLACK: Duration = Duration::from_millis(10);

pub struct Pace {
    pub not_before: Instant,
    /// The latest start, and how far it put `not_before` off.
    latest_start: (SlotId, Duration),
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self { not_before: now, latest_start: (0, Duration::ZERO) }
    }

    pub fn start(&mut self, slot: SlotId, interval: Option<Duration>, now: Instant) {
        self.latest_start = (slot, interval.unwrap_or_default());
        if let Some(interval) = interval {
            self.not_before = self.not_before.max(now.checked_sub(RATE_SLACK).unwrap_or(now)) + interval;
        }
    }

    /// Gives a job's turn to the next one. A turn that another start has followed is past.
    pub fn refund(&mut self, slot: SlotId, now: Instant) {
        if self.latest_start.0 == slot {
            self.not_before = self.not_before.checked_sub(self.latest_start.1).unwrap_or(now);
        }
    }
}
