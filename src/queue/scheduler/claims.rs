//! Moving jobs between the table and memory. A backlog holds what its lane is about to use, and little more.

use std::time::{Duration, Instant};

use super::{Key, Plan, Scheduler};
use crate::queue::backlog::ClaimState;
use crate::queue::{Claim, Job};

/// The most claims in one commit, which every new email waits for.
const MOST_CLAIMS: usize = 64;
/// A brisk lane keeps this many jobs in memory for each one that it may run.
const WINDOW_PER_PLACE: usize = 16;
/// What any backlog may hold in advance while memory is plentiful.
const SPARE: usize = 16;
const WINDOW_WITHOUT_DESTINATION: usize = 256;
/// A lane that rests, or waits for its rate, gets a job this long before it may start one.
const LEAD: Duration = Duration::from_secs(1);
/// Jobs that have not moved for this long make room for others.
const STUCK: Duration = Duration::from_secs(2);

impl<J: Job> Scheduler<J> {
    /// How many jobs the backlog may have in memory.
    pub(super) fn window(&self, (name, flow): &Key<J>, now: Instant) -> usize {
        let Some(lane) = self.lanes.get(name).filter(|lane| !lane.limits.is_paused()) else { return 0 };
        if !lane.is_destination() {
            return WINDOW_WITHOUT_DESTINATION;
        }
        let free_places = lane.free_places(self.slots.are_scarce(), now);
        // In a busy lane that answers, a flow needs a job in memory to stand in line.
        let places = free_places.max(usize::from(lane.is_answering(now)));
        let has_a_gate = lane.limits.shared.is_some();
        let startable = if lane.not_before(now) > now + LEAD {
            0
        } else if lane.limits.interval.is_some() || has_a_gate {
            places.min(1)
        } else {
            places
        };
        let total = self.memory.total();
        let is_plentiful = self.memory.used() < total / 2 && self.memory.used_by(*flow) < total / 8;
        let spare = if is_plentiful && !has_a_gate { SPARE } else { 0 };
        // With less than it has lately finished, a lane would spend its time waiting for claims.
        let earned = (lane.done_lately(now) as usize).min(lane.concurrency * WINDOW_PER_PLACE);
        startable + spare.max(earned)
    }

    pub(super) fn plan_backlog(&mut self, key: &Key<J>, now: Instant, plan: &mut Plan<J>) {
        let window = self.window(key, now);
        if self.is_stuck(key, window, now) {
            plan.given_back.extend(self.take_held(key, now));
        }
        let (Some(lane), Some(backlog)) = (self.lanes.get_mut(&key.0), self.backlogs.get_mut(key)) else { return };
        backlog.is_listed = false;
        if backlog.is_idle() {
            self.backlog_alarms.clear(&mut backlog.alarm, key);
            self.backlogs.remove(key);
            lane.backlogs -= 1;
            self.list_lane(&key.0);
            return;
        }
        if backlog.held > 0 {
            let review = self.next_review.filter(|review| now < *review).unwrap_or(now + STUCK);
            self.next_review = Some(review);
            self.backlog_alarms.set(&mut backlog.alarm, key, review, now);
        }
        let Some(due) = backlog.due.filter(|_| backlog.claim == ClaimState::None) else { return };
        let claim_at = due.max(backlog.claim_after);
        if now < claim_at {
            self.backlog_alarms.set(&mut backlog.alarm, key, claim_at, now);
        } else if window == 0 && now + LEAD < lane.not_before(now) {
            self.backlog_alarms.set(&mut backlog.alarm, key, lane.not_before(now) - LEAD, now);
        } else if window == 0 {
            backlog.claim = ClaimState::Parked;
            lane.parked.push(key.1);
            if lane.waits_for_plenty(self.slots.are_scarce(), now) {
                self.waiting_for_plenty.insert(key.0.clone());
            }
        } else if backlog.held + backlog.reserved <= window / 2 {
            backlog.claim = ClaimState::WaitingForMemory;
            self.waiting_for_memory.push(key.1, key.0.clone());
        }
    }

    /// Whether the backlog holds jobs that its lane has no use for, while its flow is short of memory or the lane is
    /// paused, perhaps on this node alone. They go back only all together, with none on the way, so that they return
    /// in their order.
    fn is_stuck(&self, key: &Key<J>, window: usize, now: Instant) -> bool {
        let Some(backlog) = self.backlogs.get(key).filter(|backlog| backlog.held > window) else { return false };
        let is_settled = backlog.reserved == 0 && backlog.claim != ClaimState::Sent;
        let is_paused = self.lanes.get(&key.0).is_some_and(|lane| lane.limits.is_paused());
        let is_in_the_way = now >= backlog.moved_at + STUCK && self.memory.left_for(key.1) < SPARE;
        is_settled && (is_paused || is_in_the_way)
    }

    pub(super) fn serve_the_line_for_memory(&mut self, now: Instant, plan: &mut Plan<J>) {
        while self.claims_sent < MOST_CLAIMS
            && let Some((flow, name)) = self.waiting_for_memory.next(|flow, _| self.memory.left_for(flow) > 0)
        {
            let key = (name, flow);
            let window = self.window(&key, now);
            let Some(backlog) = self.backlogs.get_mut(&key) else { continue };
            let limit = window.saturating_sub(backlog.held + backlog.reserved).min(self.memory.left_for(flow));
            if limit == 0 {
                backlog.claim = ClaimState::None;
                self.list_backlog(&key);
                continue;
            }
            backlog.claim = ClaimState::Sent;
            self.claims_sent += 1;
            self.memory.take(flow, limit);
            plan.claims.push(Claim { lane: key.0, flow, limit });
        }
    }
}
