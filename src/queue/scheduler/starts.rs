//! Starting jobs. A backlog needs its turn in its lane, and then a slot for its flow.

use std::time::{Duration, Instant};

use super::{Key, Plan, Scheduler, Start, Ticket};
use crate::queue::backlog::Line;
use crate::queue::lane::LATELY;
use crate::queue::{GateId, Job, JobContext, Limits};

/// While a flow holds most of the slots, its retries are spaced, so that they leave some for its first attempts.
const BETWEEN_RETRIES: Duration = Duration::from_millis(40);

impl<J: Job> Scheduler<J> {
    /// Gives free slots to those that have waited for one. `true` if some flow's share is used up.
    pub(super) fn serve_the_line_for_slots(&mut self, now: Instant, plan: &mut Plan<J>) -> bool {
        let mut is_short = false;
        while let Some((flow, name)) = self.waiting_for_slots.next(|flow, _| {
            is_short |= self.slots.are_used_up_for(flow);
            self.slots.have_room_for(flow)
        }) {
            let key = (name, flow);
            let (Some(lane), Some(backlog)) = (self.lanes.get_mut(&key.0), self.backlogs.get_mut(&key)) else {
                continue;
            };
            if lane.may_start(self.slots.are_scarce(), now) {
                self.start(&key, None, now, plan);
            } else {
                backlog.has_waited_for_a_slot = true;
                self.return_to_lane(&key);
            }
        }
        is_short
    }

    /// Puts a backlog that has had its turn in its lane, and could not use it, first in that line again.
    pub(super) fn return_to_lane(&mut self, key: &Key<J>) {
        let (Some(lane), Some(backlog)) = (self.lanes.get_mut(&key.0), self.backlogs.get_mut(key)) else { return };
        backlog.line = Some(Line::Lane);
        lane.turns.push_first(key.1, ());
        self.list_lane(&key.0);
    }

    /// Serves one flow of the lane, which then goes to the end of the list. `true` if that flow's share is used up.
    pub(super) fn plan_lane(&mut self, name: &J::Lane, limits: Limits, now: Instant, plan: &mut Plan<J>) -> bool {
        let Some(lane) = self.lanes.get_mut(name) else { return false };
        lane.is_listed = false;
        lane.set_limits(limits);
        if lane.backlogs == 0 && lane.running == 0 {
            self.retire(name, now);
            return false;
        }
        if !lane.turns.is_empty() && now < lane.not_before(now) {
            let not_before = lane.not_before(now);
            self.lane_alarms.set(&mut lane.alarm, name, not_before, now);
        }
        if !lane.may_start(self.slots.are_scarce(), now) {
            if !lane.turns.is_empty() && lane.waits_for_plenty(self.slots.are_scarce(), now) {
                self.waiting_for_plenty.insert(name.clone());
            }
            return false;
        }
        let Some((flow, ())) = lane.turns.next(|_, ()| true) else { return false };
        self.list_lane(name);

        let key = (name.clone(), flow);
        if let Some(shared) = limits.shared {
            self.wait_at_gate(key, shared, now);
            return false;
        }
        let Some(backlog) = self.backlogs.get_mut(&key) else { return false };
        let has_waited_for_a_slot = std::mem::take(&mut backlog.has_waited_for_a_slot);
        if self.slots.have_room_for(flow) || (has_waited_for_a_slot && self.slots.have_room_for_overdue(flow)) {
            self.start(&key, None, now, plan);
            return false;
        }
        backlog.line = Some(Line::Slots);
        if has_waited_for_a_slot {
            self.waiting_for_slots.push_first(flow, key.0);
        } else {
            self.waiting_for_slots.push(flow, key.0);
        }
        self.slots.are_used_up_for(flow)
    }

    /// Starts the backlog's next job, unless its jobs have been given back meanwhile.
    pub(super) fn start(&mut self, key: &Key<J>, gate: Option<GateId>, now: Instant, plan: &mut Plan<J>) {
        let (Some(lane), Some(backlog)) = (self.lanes.get_mut(&key.0), self.backlogs.get_mut(key)) else { return };
        backlog.line = None;
        if let Some(job) = backlog.start(now) {
            let flow = key.1;
            let (slot, preemption) = self.slots.take(flow, now);
            self.memory.give_back(flow, 1);
            lane.start(slot, now);
            if let Some(gate) = gate.and_then(|id| self.gates.get_mut(&id)) {
                gate.enter(slot, now);
            }
            if J::is_for_retries(&key.0) && self.slots.are_mostly_held_by(flow) {
                backlog.rests_until = now + BETWEEN_RETRIES;
            }
            let context = JobContext {
                is_struggling: lane.is_backing_off(),
                is_answering: lane.is_answering(now),
                is_passing: lane.limits.is_passage,
                preemption,
            };
            let ticket = Ticket { lane: key.0.clone(), flow, order: job.order(), slot, gate };
            plan.starts.push(Start { job, context, ticket });
        }
        self.list_backlog(key);
        self.line_up(key, now);
    }

    /// Forgets a lane without work, once it has nothing to remember.
    fn retire(&mut self, name: &J::Lane, now: Instant) {
        let Some(lane) = self.lanes.get_mut(name) else { return };
        let rested_at = lane.rested_at();
        if now < rested_at {
            self.lane_alarms.set(&mut lane.alarm, name, rested_at, now);
        } else if lane.done_lately(now) >= 0.5 {
            // A brisk lane is often empty for a moment, and keeps what it has earned.
            self.lane_alarms.set(&mut lane.alarm, name, now + LATELY, now);
        } else {
            self.lane_alarms.clear(&mut lane.alarm, name);
            self.waiting_for_plenty.remove(name);
            self.lanes.remove(name);
        }
    }
}
