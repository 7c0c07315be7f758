//! The decision of what starts and what is claimed next. No I/O and no clock.
//!
//! Whatever cannot go on stands in a line or has an alarm, and is not looked at until its turn or its time. So the
//! work for a job does not grow with the number of lanes.

mod claims;
mod gates;
mod starts;

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use synapsea_core::id::RecipientId;

use self::gates::Gate;
use super::alarms::Alarms;
use super::backlog::{Backlog, ClaimState, Line};
use super::lane::Lane;
use super::slots::{SlotId, Slots};
use super::{Claim, Claimed, Feedback, GateId, Job, JobContext, Limits, Tuning};
use crate::fair::{Flow, Shares, Turns};

/// Names a backlog.
type Key<J> = (<J as Job>::Lane, Flow);
type LimitsOf<'a, J> = &'a dyn Fn(&<J as Job>::Lane) -> Limits;

pub struct Scheduler<J: Job> {
    tuning: Tuning,
    lanes: HashMap<J::Lane, Lane>,
    backlogs: HashMap<Key<J>, Backlog<J>>,
    /// Where something may have become possible since the last plan.
    listed_lanes: VecDeque<J::Lane>,
    listed_backlogs: VecDeque<Key<J>>,
    lane_alarms: Alarms<J::Lane>,
    backlog_alarms: Alarms<Key<J>>,
    gates: HashMap<GateId, Gate<J::Lane>>,
    slots: Slots,
    waiting_for_slots: Turns<J::Lane>,
    /// Lanes that may run only one job for as long as slots are scarce.
    waiting_for_plenty: BTreeSet<J::Lane>,
    /// Counts the jobs that are held, reserved or being claimed.
    memory: Shares,
    waiting_for_memory: Turns<J::Lane>,
    claims_sent: usize,
    /// When the backlogs that hold jobs are next looked at. They share the time, so that an idle node seldom wakes.
    next_review: Option<Instant>,
}

pub struct Plan<J: Job> {
    pub starts: Vec<Start<J>>,
    /// To be written before the claims.
    pub given_back: Vec<J>,
    pub claims: Vec<Claim<J::Lane>>,
    pub alarm: Option<Instant>,
}

pub struct Start<J: Job> {
    pub job: J,
    pub context: JobContext,
    pub ticket: Ticket<J::Lane>,
}

/// What [`Scheduler::finish`] needs to know of a job.
pub struct Ticket<L> {
    lane: L,
    flow: Flow,
    order: Option<RecipientId>,
    slot: SlotId,
    gate: Option<GateId>,
}

impl<J: Job> Scheduler<J> {
    pub fn new(tuning: Tuning) -> Self {
        Self {
            tuning,
            lanes: HashMap::default(),
            backlogs: HashMap::default(),
            listed_lanes: VecDeque::new(),
            listed_backlogs: VecDeque::new(),
            lane_alarms: Alarms::new(),
            backlog_alarms: Alarms::new(),
            gates: HashMap::default(),
            slots: Slots::new(&tuning),
            waiting_for_slots: Turns::default(),
            waiting_for_plenty: BTreeSet::new(),
            memory: Shares::new(tuning.window),
            waiting_for_memory: Turns::default(),
            claims_sent: 0,
            next_review: None,
        }
    }

    pub fn plan(&mut self, now: Instant, limits_of: LimitsOf<J>) -> Plan<J> {
        let mut plan = Plan { starts: Vec::new(), given_back: Vec::new(), claims: Vec::new(), alarm: None };
        while let Some(name) = self.lane_alarms.take_rung(now) {
            self.list_lane(&name);
        }
        while let Some(key) = self.backlog_alarms.take_rung(now) {
            self.list_backlog(&key);
            self.line_up(&key, now);
        }
        self.slots.age(now);
        let mut is_short_of_slots = self.serve_the_line_for_slots(now, &mut plan);
        loop {
            while let Some(name) = self.listed_lanes.pop_front() {
                is_short_of_slots |= self.plan_lane(&name, limits_of(&name), now, &mut plan);
            }
            self.serve_the_gates(now, &mut plan);
            while let Some(key) = self.listed_backlogs.pop_front() {
                self.plan_backlog(&key, now, &mut plan);
            }
            self.serve_the_line_for_memory(now, &mut plan);
            if !self.slots.are_scarce()
                && let Some(name) = self.waiting_for_plenty.pop_first()
            {
                self.wake(&name);
            }
            if self.listed_lanes.is_empty() && self.listed_backlogs.is_empty() {
                break;
            }
        }
        let next_preemption = if is_short_of_slots { self.slots.preempt(now) } else { None };
        let next_to_age = self.slots.next_to_age().filter(|_| !self.waiting_for_slots.is_empty());
        let alarms =
            [self.lane_alarms.next(), self.backlog_alarms.next(), self.gate_alarm(now), next_preemption, next_to_age];
        Plan { alarm: alarms.into_iter().flatten().min(), ..plan }
    }

    pub fn note_idle_processor(&mut self, now: Instant) {
        self.slots.age_early(now);
    }

    pub fn is_stalled(&self, lane: &J::Lane, now: Instant) -> bool {
        self.lanes.get(lane).is_none_or(|lane| lane.done_lately(now) < 1.0)
    }

    /// Sets room aside for a job that is `due`, unless it would overtake rows that wait in the table.
    pub fn reserve(&mut self, lane: &J::Lane, flow: Flow, due: Instant, now: Instant) -> bool {
        let key = (lane.clone(), flow);
        let backlog = self.touch(&key, now);
        let (is_behind, taken) = (backlog.due.is_some_and(|older| older <= due), backlog.held + backlog.reserved);
        if is_behind || taken >= self.window(&key, now) || self.memory.left_for(flow) == 0 {
            return false;
        }
        self.memory.take(flow, 1);
        self.touch(&key, now).reserved += 1;
        true
    }

    pub fn cancel_reservation(&mut self, lane: &J::Lane, flow: Flow, now: Instant) {
        self.memory.give_back(flow, 1);
        self.touch(&(lane.clone(), flow), now).reserved -= 1;
    }

    /// Takes a job for which room was reserved.
    pub fn hand_over(&mut self, job: J, now: Instant) {
        let key = (job.lane().clone(), job.flow());
        let backlog = self.touch(&key, now);
        backlog.reserved -= 1;
        backlog.hold(job, now);
        self.line_up(&key, now);
    }

    pub fn note_due(&mut self, lane: &J::Lane, flow: Flow, due: Instant, now: Instant) {
        self.touch(&(lane.clone(), flow), now).note_due(due);
    }

    pub fn claimed(&mut self, claim: &Claim<J::Lane>, claimed: Claimed<J, Instant>, now: Instant) {
        let key = (claim.lane.clone(), claim.flow);
        let backlog = self.touch(&key, now);
        backlog.claim = ClaimState::None;
        let mut unused = claim.limit;
        match claimed {
            Claimed::Jobs { jobs, next_due } => {
                backlog.due = next_due;
                unused -= jobs.len();
                for job in jobs {
                    backlog.hold(job, now);
                }
            }
            Claimed::NotNow => {
                // The longer the rows have waited, the less a quick second try is likely to help.
                let waited = backlog.due.map_or(Duration::ZERO, |due| now.duration_since(due));
                backlog.claim_after = now + waited.clamp(Duration::from_millis(10), Duration::from_secs(1));
            }
        }
        self.claims_sent -= 1;
        self.memory.give_back(claim.flow, unused);
        self.line_up(&key, now);
    }

    pub fn finish(&mut self, ticket: &Ticket<J::Lane>, feedback: Feedback, now: Instant) {
        self.slots.free(ticket.slot, feedback, now);
        if let Some(lane) = self.lanes.get_mut(&ticket.lane) {
            lane.finish(ticket.slot, feedback, now, &self.tuning);
        }
        if let Some(gate) = ticket.gate.and_then(|id| self.gates.get_mut(&id)) {
            gate.leave(ticket.slot, feedback, now);
        }
        if let Some(order) = ticket.order {
            let key = (ticket.lane.clone(), ticket.flow);
            self.touch(&key, now).finish(order);
            self.line_up(&key, now);
        }
        self.wake(&ticket.lane);
    }

    /// Has the lane looked at again, with the backlogs that waited for it.
    pub fn wake(&mut self, name: &J::Lane) {
        let Some(lane) = self.lanes.get_mut(name) else { return };
        for flow in std::mem::take(&mut lane.parked) {
            let key = (name.clone(), flow);
            if let Some(backlog) = self.backlogs.get_mut(&key) {
                backlog.claim = ClaimState::None;
            }
            self.list_backlog(&key);
        }
        self.list_lane(name);
    }

    /// Has every lane and backlog looked at again, even those that have an alarm.
    pub fn wake_all(&mut self) {
        self.clear_the_gates();
        for key in Vec::from_iter(self.backlogs.keys().cloned()) {
            self.wake(&key.0);
            self.list_backlog(&key);
        }
    }

    /// Their rows are in the table again, and due.
    pub fn forget_held(&mut self, now: Instant) {
        let holders = self.backlogs.iter().filter(|(_, backlog)| backlog.held > 0);
        let holders: Vec<Key<J>> = holders.map(|(key, _)| key.clone()).collect();
        for key in holders {
            self.take_held(&key, now);
        }
    }

    fn take_held(&mut self, key: &Key<J>, now: Instant) -> Vec<J> {
        let backlog = self.touch(key, now);
        let jobs = backlog.take_held();
        backlog.note_due(now);
        self.memory.give_back(key.1, jobs.len());
        jobs
    }

    /// Finds or makes a backlog, and lists it for the next plan.
    fn touch(&mut self, key: &Key<J>, now: Instant) -> &mut Backlog<J> {
        let backlog = self.backlogs.entry(key.clone()).or_insert_with(|| {
            let new_lane = || Lane::new(&self.tuning, J::is_destination(&key.0), now);
            let lane = self.lanes.entry(key.0.clone()).or_insert_with(new_lane);
            lane.backlogs += 1;
            // So that its limits are known before a claim is made.
            if !std::mem::replace(&mut lane.is_listed, true) {
                self.listed_lanes.push_back(key.0.clone());
            }
            Backlog::new(now)
        });
        if !std::mem::replace(&mut backlog.is_listed, true) {
            self.listed_backlogs.push_back(key.clone());
        }
        backlog
    }

    fn list_lane(&mut self, name: &J::Lane) {
        if self.lanes.get_mut(name).is_some_and(|lane| !std::mem::replace(&mut lane.is_listed, true)) {
            self.listed_lanes.push_back(name.clone());
        }
    }

    fn list_backlog(&mut self, key: &Key<J>) {
        if self.backlogs.get_mut(key).is_some_and(|backlog| !std::mem::replace(&mut backlog.is_listed, true)) {
            self.listed_backlogs.push_back(key.clone());
        }
    }

    /// Puts a backlog that has a job ready in its lane's line.
    fn line_up(&mut self, key: &Key<J>, now: Instant) {
        let (Some(lane), Some(backlog)) = (self.lanes.get_mut(&key.0), self.backlogs.get_mut(key)) else { return };
        if backlog.line.is_some() || !backlog.has_ready() {
            return;
        }
        if now < backlog.rests_until {
            self.backlog_alarms.set(&mut backlog.alarm, key, backlog.rests_until, now);
            return;
        }
        backlog.line = Some(Line::Lane);
        lane.turns.push(key.1, ());
        self.list_lane(&key.0);
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty() && self.backlogs.is_empty() && self.memory.used() == 0
    }
}
