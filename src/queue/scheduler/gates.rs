//! Limits that several lanes share. A backlog that has had its turn in its lane stands in line at their gate.

use std::time::Instant;

use super::{Key, Plan, Scheduler};
use crate::fair::Turns;
use crate::queue::backlog::Line;
use crate::queue::pace::Pace;
use crate::queue::slots::SlotId;
use crate::queue::{Feedback, GateId, Job, SharedLimits};

pub(super) struct Gate<L> {
    limits: SharedLimits,
    running: usize,
    pace: Pace,
    waiting: Turns<L>,
}

impl<L> Gate<L> {
    pub fn enter(&mut self, slot: SlotId, now: Instant) {
        self.running += 1;
        self.pace.start(slot, self.limits.interval, now);
    }

    pub fn leave(&mut self, slot: SlotId, feedback: Feedback, now: Instant) {
        self.running -= 1;
        if feedback == Feedback::Skipped {
            self.pace.refund(slot, now);
        }
    }

    fn is_open(&self, now: Instant) -> bool {
        self.running < self.limits.concurrency && self.pace.not_before <= now
    }
}

impl<J: Job> Scheduler<J> {
    pub(super) fn wait_at_gate(&mut self, key: Key<J>, limits: SharedLimits, now: Instant) {
        let Some(backlog) = self.backlogs.get_mut(&key) else { return };
        backlog.line = Some(Line::Gate);
        let new_gate = || Gate { limits, running: 0, pace: Pace::new(now), waiting: Turns::default() };
        let gate = self.gates.entry(limits.gate).or_insert_with(new_gate);
        (gate.limits, gate.waiting.bulk_gets_turns) = (limits, limits.interval.is_none());
        gate.waiting.push(key.1, key.0);
    }

    /// There are as few gates as there are routes, so each plan looks at them all.
    pub(super) fn serve_the_gates(&mut self, now: Instant, plan: &mut Plan<J>) {
        self.gates.retain(|_, gate| gate.running > 0 || !gate.waiting.is_empty() || now < gate.pace.not_before);
        for id in Vec::from_iter(self.gates.keys().copied()) {
            while let Some(key) = self.next_through(id, now) {
                if self.lanes.get(&key.0).is_some_and(|lane| lane.may_start(self.slots.are_scarce(), now)) {
                    self.start(&key, Some(id), now, plan);
                } else {
                    self.return_to_lane(&key);
                }
            }
        }
    }

    fn next_through(&mut self, id: GateId, now: Instant) -> Option<Key<J>> {
        let gate = self.gates.get_mut(&id).filter(|gate| gate.is_open(now))?;
        let (flow, lane) = gate.waiting.next(|flow, _| self.slots.have_room_for(flow))?;
        Some((lane, flow))
    }

    /// For when the limits may have changed. The backlogs come back if their lanes still have a gate.
    pub(super) fn clear_the_gates(&mut self) {
        let mut waiting = Vec::new();
        for gate in self.gates.values_mut() {
            waiting.extend(std::iter::from_fn(|| gate.waiting.next(|_, _| true)));
        }
        for (flow, lane) in waiting {
            self.return_to_lane(&(lane, flow));
        }
    }

    /// When time alone may let a backlog through: a rate's next turn, or a slot that ages.
    pub(super) fn gate_alarm(&self, now: Instant) -> Option<Instant> {
        let alarm = |gate: &Gate<J::Lane>| match gate.pace.not_before {
            later if now < later => Some(later),
            _ => self.slots.next_to_age().filter(|_| gate.is_open(now)),
        };
        self.gates.values().filter(|gate| !gate.waiting.is_empty()).filter_map(alarm).min()
    }
}
