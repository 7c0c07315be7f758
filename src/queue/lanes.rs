//! All lanes of one queue, and the decision of what starts and what is claimed next. No I/O and no clock.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use synapsea_core::id::RecipientId;

use super::lane::{LATELY, Lane};
use super::{Claim, Claimed, Class, Feedback, Job, Limits, Tuning};

/// A lane keeps this many jobs in memory for each one that it may run.
const WINDOW_PER_SLOT: usize = 16;
/// What a lane may hold however much the others do.
const MIN_WINDOW: usize = 4;

pub struct Lanes<J: Job> {
    tuning: Tuning,
    lanes: HashMap<J::Lane, Lane<J>>,
    /// The lanes where something may have become possible since the last plan.
    changed: HashSet<J::Lane>,
    /// When time alone may make something possible, and in which lanes. Each wakes only its own: there may be a lane
    /// for every domain that is being retried.
    alarms: BTreeMap<Timestamp, HashSet<J::Lane>>,
    running: usize,
    /// Jobs in memory that have not started, and those being claimed.
    held: usize,
}

pub struct Plan<J: Job> {
    /// Each job, and whether its lane is backing off.
    pub starts: Vec<(J, bool)>,
    pub claims: Vec<Claim<J::Lane>>,
    pub alarm: Option<Timestamp>,
}

/// A lane may take half of what is left, so lanes that hang leave some for the next one.
fn share(total: usize, used: usize) -> usize {
    total.saturating_sub(used).div_ceil(2)
}

/// Past the budget there is as much again, kept for each lane's first few jobs.
fn slots(tuning: &Tuning, running: usize) -> usize {
    let reserved = if running < 2 * tuning.budget { tuning.min_concurrency } else { 0 };
    share(tuning.budget, running).max(reserved)
}

/// Lanes that hang never give their share back. So a lane may also hold as many jobs as it has lately finished: with
/// less, it would spend its time waiting for claims.
fn window<J: Job>(tuning: &Tuning, lane: &Lane<J>, held: usize, now: Timestamp) -> usize {
    let allowed = share(tuning.window, held).max(lane.done_lately(now) as usize);
    (lane.concurrency * WINDOW_PER_SLOT).min(allowed).max(MIN_WINDOW)
}

impl<J: Job> Lanes<J> {
    pub fn new(tuning: Tuning) -> Self {
        Self { tuning, lanes: HashMap::new(), changed: HashSet::new(), alarms: BTreeMap::new(), running: 0, held: 0 }
    }

    fn touch(&mut self, name: &J::Lane) -> &mut Lane<J> {
        self.changed.insert(name.clone());
        self.lanes.entry(name.clone()).or_insert_with(|| Lane::new(&self.tuning))
    }

    pub fn touch_all(&mut self) {
        self.changed.extend(self.lanes.keys().cloned());
    }

    /// How many new jobs may skip the table: none while older ones wait there, which they would overtake.
    pub fn room(&self, name: &J::Lane, class: Class, now: Timestamp) -> usize {
        let class = class as usize;
        match self.lanes.get(name) {
            None => window(&self.tuning, &Lane::<J>::new(&self.tuning), self.held, now),
            Some(lane) if lane.due[class].is_some_and(|due| due <= now) => 0,
            Some(lane) => window(&self.tuning, lane, self.held, now).saturating_sub(lane.held[class]),
        }
    }

    pub fn hold(&mut self, job: J) {
        self.held += 1;
        self.touch(&job.lane().clone()).hold(job);
    }

    pub fn forget_held(&mut self) {
        self.held -= self.lanes.values_mut().map(Lane::forget_held).sum::<usize>();
        self.touch_all();
    }

    pub fn note_due(&mut self, name: &J::Lane, class: Class, due: Timestamp) {
        self.touch(name).note_due(class, due);
    }

    pub fn claimed(&mut self, claim: &Claim<J::Lane>, claimed: Claimed<J>, now: Timestamp) {
        self.held -= claim.limit;
        let lane = self.touch(&claim.lane);
        let class = claim.class as usize;
        lane.claiming[class] = false;
        match claimed {
            Claimed::Jobs { jobs, next_due } => {
                lane.due[class] = next_due;
                jobs.into_iter().for_each(|job| self.hold(job));
            }
            Claimed::NotNow => {
                // The longer the rows have waited, the less a quick second try is likely to help.
                let waited = lane.due[class].map_or(Duration::ZERO, |due| now.duration_since(due).unsigned_abs());
                lane.claim_after = now + waited.clamp(Duration::from_millis(10), Duration::from_secs(1));
            }
        }
    }

    pub fn finish(&mut self, name: &J::Lane, order: Option<RecipientId>, feedback: Feedback, now: Timestamp) {
        let tuning = self.tuning;
        self.running -= 1;
        self.touch(name).finish(order, feedback, now, &tuning);
    }

    pub fn plan(&mut self, now: Timestamp, limits_of: impl Fn(&J::Lane) -> Limits) -> Plan<J> {
        while let Some(alarm) = self.alarms.first_entry().filter(|alarm| *alarm.key() <= now) {
            self.changed.extend(alarm.remove());
        }
        let mut plan = Plan { starts: Vec::new(), claims: Vec::new(), alarm: None };
        for name in std::mem::take(&mut self.changed) {
            self.plan_lane(&name, now, &limits_of(&name), &mut plan);
        }
        Plan { alarm: self.alarms.keys().next().copied(), ..plan }
    }

    fn plan_lane(&mut self, name: &J::Lane, now: Timestamp, limits: &Limits, plan: &mut Plan<J>) {
        let Some(lane) = self.lanes.get_mut(name) else { return };
        // It has rung. This is forgotten now, since the clock may be set back.
        lane.alarm.take_if(|time| *time <= now);
        let mut alarm = None;
        let mut wake_at = |time: Timestamp| alarm = Some(time.min(alarm.unwrap_or(time)));

        while let Some(time) = lane.next_start(limits) {
            if time > now {
                wake_at(time);
                break;
            }
            if lane.running >= slots(&self.tuning, self.running) {
                self.changed.insert(name.clone());
                break;
            }
            let Some(job) = lane.start(now, limits) else { break };
            (self.running, self.held) = (self.running + 1, self.held - 1);
            plan.starts.push((job, lane.is_backing_off()));
        }

        for class in [Class::Urgent, Class::Bulk] {
            let index = class as usize;
            let Some(due) = lane.due[index].filter(|_| !lane.claiming[index] && limits.concurrency > 0) else {
                continue;
            };
            let window = window(&self.tuning, lane, self.held, now);
            if due.max(lane.claim_after) > now {
                wake_at(due.max(lane.claim_after));
            } else if lane.held[index] <= window / 2 {
                let limit = window - lane.held[index];
                lane.claiming[index] = true;
                self.held += limit;
                plan.claims.push(Claim { lane: name.clone(), class, limit });
            }
        }

        match lane.is_idle(now) {
            true if lane.done_lately(now) < 0.5 => return drop(self.lanes.remove(name)),
            // A brisk lane is often empty for a moment, and keeps what it has earned.
            true => wake_at(now + LATELY),
            false => {}
        }
        // An earlier alarm that has yet to ring will do.
        if let Some(time) = alarm.filter(|&time| lane.alarm.is_none_or(|set| time < set)) {
            lane.alarm = Some(time);
            self.alarms.entry(time).or_default().insert(name.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use synapsea_core::id::EmailId;

    use super::*;

    #[derive(Debug, Clone, Copy, PartialEq)]
    struct Note {
        lane: u32,
        number: u32,
        class: Class,
        email: Option<i64>,
    }

    impl Job for Note {
        type Lane = u32;

        fn lane(&self) -> &u32 {
            &self.lane
        }

        fn class(&self) -> Class {
            self.class
        }

        fn order(&self) -> Option<RecipientId> {
            self.email.map(|email| RecipientId { email: EmailId(email), position: 0 })
        }
    }

    const TUNING: Tuning = Tuning {
        budget: 256,
        window: 1024,
        initial_concurrency: 8,
        min_concurrency: 1,
        max_concurrency: 16,
        max_backoff: Duration::from_secs(64),
    };
    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn note(lane: u32, number: u32) -> Note {
        Note { lane, number, class: Class::Urgent, email: None }
    }

    fn started(lanes: &mut Lanes<Note>, seconds: u64, limits: Limits) -> Vec<u32> {
        let plan = lanes.plan(NOW + Duration::from_secs(seconds), |_| limits);
        plan.starts.iter().map(|(job, _)| job.number).collect()
    }

    #[test]
    fn hanging_lanes_leave_slots_and_memory_for_another() {
        let mut lanes = Lanes::new(TUNING);
        for lane in 0..60 {
            (0..lanes.room(&lane, Class::Urgent, NOW)).for_each(|_| lanes.hold(note(lane, 0)));
            started(&mut lanes, 0, Limits::NONE);
        }
        assert!(lanes.held < 1024 + 60 * MIN_WINDOW && lanes.room(&99, Class::Urgent, NOW) > 0);
        lanes.hold(note(99, 7));
        assert_eq!(started(&mut lanes, 0, Limits::NONE), [7]);
    }

    #[test]
    fn an_alarm_wakes_only_its_own_lane() {
        let (mut lanes, at) = (Lanes::<Note>::new(TUNING), |second: u32| NOW + Duration::from_secs(second.into()));
        (1..100).for_each(|lane| lanes.note_due(&lane, Class::Urgent, at(lane)));
        assert_eq!(lanes.plan(NOW, |_| Limits::NONE).alarm, Some(at(1)));
        let plan = lanes.plan(at(1), |&lane| if lane == 1 { Limits::NONE } else { panic!("lane {lane} was woken") });
        assert_eq!((plan.claims.len(), plan.alarm), (1, Some(at(2))));
    }

    #[test]
    fn a_brisk_lane_earns_a_window_when_others_hold_all_the_memory() {
        let mut lanes = Lanes::new(TUNING);
        (0..2 * TUNING.window).for_each(|_| lanes.hold(note(0, 0)));
        started(&mut lanes, 0, Limits::NONE);
        assert_eq!(lanes.room(&1, Class::Urgent, NOW), MIN_WINDOW);
        for _ in 0..100 {
            lanes.hold(note(1, 7));
            assert_eq!(started(&mut lanes, 0, Limits::NONE), [7]);
            lanes.finish(&1, None, Feedback::Fine, NOW);
            started(&mut lanes, 0, Limits::NONE);
        }
        assert_eq!(lanes.room(&1, Class::Urgent, NOW), 100);

        started(&mut lanes, 10, Limits::NONE);
        assert!(!lanes.lanes.contains_key(&1));
    }

    #[test]
    fn jobs_of_one_recipient_run_one_after_another() {
        let mut lanes = Lanes::new(TUNING);
        let first = Note { email: Some(1), ..note(0, 1) };
        [first, Note { number: 2, ..first }, Note { email: Some(2), ..note(0, 3) }]
            .into_iter()
            .for_each(|job| lanes.hold(job));
        assert_eq!(started(&mut lanes, 0, Limits::NONE), [1, 3]);
        lanes.finish(&0, first.order(), Feedback::Fine, NOW);
        assert_eq!(started(&mut lanes, 0, Limits::NONE), [2]);
    }

    #[test]
    fn urgent_work_overtakes_bulk_and_a_rate_spaces_it() {
        let mut lanes = Lanes::new(TUNING);
        let limits = Limits { interval: Some(Duration::from_secs(60)), ..Limits::NONE };
        [Note { class: Class::Bulk, ..note(0, 1) }, note(0, 2)].into_iter().for_each(|job| lanes.hold(job));
        assert_eq!(started(&mut lanes, 0, limits), [2]);
        assert!(started(&mut lanes, 59, limits).is_empty());
        assert_eq!(started(&mut lanes, 60, limits), [1]);
    }

    #[test]
    fn congestion_narrows_and_rests_a_lane_until_it_recovers() {
        let mut lanes = Lanes::new(TUNING);
        (0..20).for_each(|number| lanes.hold(note(0, number)));
        for _ in started(&mut lanes, 0, Limits::NONE) {
            lanes.finish(&0, None, Feedback::Congested, NOW);
        }
        assert!(started(&mut lanes, 0, Limits::NONE).is_empty());
        assert_eq!(started(&mut lanes, 1, Limits::NONE).len(), 1);
        lanes.finish(&0, None, Feedback::Fine, NOW);
        assert_eq!(started(&mut lanes, 1, Limits::NONE).len(), 2);
    }

    #[test]
    fn forgotten_jobs_take_no_turn_and_hold_no_other_back() {
        let mut lanes = Lanes::new(TUNING);
        let first = Note { email: Some(1), ..note(0, 1) };
        [first, Note { number: 2, ..first }].into_iter().for_each(|job| lanes.hold(job));
        lanes.forget_held();
        lanes.hold(Note { number: 3, ..first });
        assert_eq!((started(&mut lanes, 0, Limits::NONE), lanes.held), (vec![3], 0));
    }

    #[test]
    fn new_jobs_do_not_overtake_a_backlog() {
        let mut lanes = Lanes::<Note>::new(TUNING);
        lanes.note_due(&0, Class::Urgent, NOW);
        assert_eq!(lanes.room(&0, Class::Urgent, NOW), 0);
        let claim = lanes.plan(NOW, |_| Limits::NONE).claims.remove(0);
        lanes.claimed(&claim, Claimed::Jobs { jobs: vec![note(0, 1)], next_due: None }, NOW);
        assert!(lanes.room(&0, Class::Urgent, NOW) > 0);
    }
}
