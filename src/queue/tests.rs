//! The scheduler against a model of the table and the destinations, in simulated time.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use synapsea_core::id::{EmailId, ProjectId, RecipientId};
use tokio_util::sync::CancellationToken;

use super::scheduler::{Scheduler, Start, Ticket};
use super::{Claim, Claimed, Feedback, Job, Limits, SharedLimits, Tuning};
use crate::fair::{Class, Flow};

const TUNING: Tuning = Tuning {
    slots: 64,
    starting: 16,
    longest_start: Duration::from_millis(125),
    window: 128,
    initial_concurrency: 4,
    min_concurrency: 1,
    max_concurrency: 8,
    max_backoff: Duration::from_secs(8),
    patience: Some(Duration::from_secs(2)),
};
const RETRIES: u32 = u32::MAX;
const COMMIT: Duration = Duration::from_millis(2);
const SECOND: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
struct Note {
    lane: u32,
    flow: Flow,
    number: usize,
    email: Option<i64>,
}

impl Job for Note {
    type Lane = u32;

    fn lane(&self) -> &u32 {
        &self.lane
    }

    fn flow(&self) -> Flow {
        self.flow
    }

    fn order(&self) -> Option<RecipientId> {
        self.email.map(|email| RecipientId { email: EmailId(email), position: 0 })
    }

    fn is_destination(lane: &u32) -> bool {
        *lane != RETRIES
    }

    fn is_for_retries(lane: &u32) -> bool {
        *lane == RETRIES
    }
}

#[derive(Clone, Copy)]
struct Destination {
    takes: Duration,
    feedback: Feedback,
    limits: Limits,
}

const HEALTHY: Destination =
    Destination { takes: Duration::from_millis(20), feedback: Feedback::Fine, limits: Limits::NONE };
const HANGING: Destination = Destination { takes: Duration::from_secs(60), feedback: Feedback::Congested, ..HEALTHY };

fn limited_to_one_in(interval: Duration) -> Destination {
    Destination { limits: Limits { interval: Some(interval), ..Limits::NONE }, ..HEALTHY }
}

fn flow(project: i64, class: Class) -> Flow {
    Flow { project: ProjectId(project), class }
}

struct Running {
    note: Note,
    ticket: Ticket<u32>,
    preemption: CancellationToken,
    ends_at: Instant,
}

struct World {
    scheduler: Scheduler<Note>,
    now: Instant,
    /// Those that are not named are healthy.
    destinations: HashMap<u32, Destination>,
    /// The rows that are not leased, by number.
    table: HashMap<(u32, Flow), BTreeMap<usize, Note>>,
    claims: VecDeque<(Claim<u32>, Instant)>,
    in_memory: usize,
    running: Vec<Running>,
    last_starts: HashMap<u32, Instant>,
    last_through_gates: HashMap<i64, Instant>,
    /// When each job came, and how long it waited.
    waits: Vec<(Instant, Option<Duration>)>,
    latest_in_order: HashMap<(u32, Flow, i64), usize>,
    lanes_planned: std::cell::Cell<usize>,
}

impl World {
    fn new(destinations: impl IntoIterator<Item = (u32, Destination)>) -> Self {
        Self {
            scheduler: Scheduler::new(TUNING),
            now: Instant::now(),
            destinations: destinations.into_iter().collect(),
            table: HashMap::new(),
            claims: VecDeque::new(),
            in_memory: 0,
            running: Vec::new(),
            last_starts: HashMap::new(),
            last_through_gates: HashMap::new(),
            waits: Vec::new(),
            latest_in_order: HashMap::new(),
            lanes_planned: 0.into(),
        }
    }

    fn add(&mut self, lane: u32, flow: Flow, email: Option<i64>) -> usize {
        let note = Note { lane, flow, number: self.waits.len(), email };
        self.waits.push((self.now, None));
        if self.scheduler.reserve(&lane, flow, self.now, self.now) {
            self.in_memory += 1;
            self.scheduler.hand_over(note, self.now);
        } else {
            self.table.entry((lane, flow)).or_default().insert(note.number, note);
            self.scheduler.note_due(&lane, flow, self.now, self.now);
        }
        note.number
    }

    fn wait_of(&self, number: usize) -> Duration {
        self.waits[number].1.unwrap_or(Duration::MAX)
    }

    fn destination(&self, lane: u32) -> Destination {
        self.destinations.get(&lane).copied().unwrap_or(HEALTHY)
    }

    /// Time moves only to what the scheduler has asked for or is told of, so a missing alarm shows as a wait.
    fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        loop {
            let alarm = self.plan();
            let job_ends =
                self.running.iter().map(|job| if job.preemption.is_cancelled() { self.now } else { job.ends_at });
            let next = job_ends.chain(self.claims.front().map(|(_, at)| *at)).chain(alarm).min();
            let Some(next) = next.filter(|next| *next <= end) else { break };
            self.now = next;
            self.finish_jobs();
            self.answer_claims();
        }
        self.now = end;
    }

    fn plan(&mut self) -> Option<Instant> {
        let limits_of = |lane: &u32| {
            self.lanes_planned.set(self.lanes_planned.get() + 1);
            self.destinations.get(lane).map_or(Limits::NONE, |destination| destination.limits)
        };
        let plan = self.scheduler.plan(self.now, &limits_of);
        for start in plan.starts {
            self.start(start);
        }
        for note in plan.given_back {
            self.in_memory -= 1;
            self.table.entry((note.lane, note.flow)).or_default().insert(note.number, note);
        }
        self.claims.extend(plan.claims.into_iter().map(|claim| (claim, self.now + COMMIT)));
        assert!(self.in_memory + self.claims.iter().map(|(claim, _)| claim.limit).sum::<usize>() <= TUNING.window);
        assert!(plan.alarm.is_none_or(|alarm| alarm > self.now));
        plan.alarm
    }

    fn start(&mut self, Start { job: note, context, ticket }: Start<Note>) {
        let Destination { takes, limits, .. } = self.destination(note.lane);
        let in_lane = self.running.iter().filter(|job| job.note.lane == note.lane).count();
        assert!(self.running.len() < TUNING.slots);
        assert!(
            note.lane == RETRIES || limits.is_passage || in_lane < limits.concurrency.unwrap_or(TUNING.max_concurrency)
        );
        if let Some(SharedLimits { gate, concurrency, interval }) = limits.shared {
            let shares_it =
                |job: &&Running| self.destination(job.note.lane).limits.shared.is_some_and(|it| it.gate == gate);
            assert!(self.running.iter().filter(shares_it).count() < concurrency);
            if let (Some(last), Some(interval)) = (self.last_through_gates.insert(gate, self.now), interval) {
                assert!(self.now - last >= interval - Duration::from_millis(10));
            }
        }
        if let (Some(last), Some(interval)) = (self.last_starts.insert(note.lane, self.now), limits.interval) {
            assert!(self.now - last >= interval - Duration::from_millis(10));
        }
        if let Some(email) = note.email {
            let key = |note: &Note| (note.lane, note.flow, note.email);
            assert!(self.running.iter().all(|job| key(&job.note) != key(&note)));
            assert!(self.latest_in_order.insert((note.lane, note.flow, email), note.number) < Some(note.number));
        }
        let (came_at, wait) = &mut self.waits[note.number];
        assert_eq!(wait.replace(self.now - *came_at), None);
        self.in_memory -= 1;
        self.running.push(Running { note, ticket, preemption: context.preemption, ends_at: self.now + takes });
    }

    fn finish_jobs(&mut self) {
        let now = self.now;
        let ended: Vec<Running> =
            self.running.extract_if(.., |job| job.ends_at <= now || job.preemption.is_cancelled()).collect();
        for job in ended {
            let feedback =
                if job.ends_at <= now { self.destination(job.note.lane).feedback } else { Feedback::Congested };
            self.scheduler.finish(&job.ticket, feedback, now);
        }
    }

    fn answer_claims(&mut self) {
        while let Some((claim, _)) = self.claims.pop_front_if(|(_, at)| *at <= self.now) {
            let rows = self.table.entry((claim.lane, claim.flow)).or_default();
            let jobs: Vec<Note> = (0..claim.limit).map_while(|_| rows.pop_first()).map(|(_, note)| note).collect();
            let next_due = (!rows.is_empty()).then_some(self.now);
            self.in_memory += jobs.len();
            self.scheduler.claimed(&claim, Claimed::Jobs { jobs, next_due }, self.now);
        }
    }
}

fn random_world(random: &mut fastrand::Rng) -> (World, u32) {
    let lanes = random.u32(2..200);
    let mut destinations = Vec::new();
    for lane in 1..lanes {
        let destination = match random.u8(..8) {
            0 => HANGING,
            1 => Destination { feedback: Feedback::Congested, ..HEALTHY },
            2 => Destination { takes: Duration::from_millis(random.u64(100..1500)), ..HEALTHY },
            3 => limited_to_one_in(Duration::from_millis(random.u64(20..5000))),
            4 => Destination { limits: Limits { concurrency: Some(1), ..Limits::NONE }, ..HEALTHY },
            _ => HEALTHY,
        };
        destinations.push((lane, destination));
    }
    (World::new(destinations), lanes)
}

fn random_flow(random: &mut fastrand::Rng) -> Flow {
    flow(random.i64(1..5), if random.bool() { Class::Urgent } else { Class::Bulk })
}

#[test]
fn every_job_starts_once_and_in_order_and_no_budget_is_passed() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut world, lanes) = random_world(&mut random);
        for _ in 0..20 {
            let (flow, spread) = (random_flow(&mut random), random.u32(1..=lanes));
            for _ in 0..random.usize(..60) {
                world.add(random.u32(..spread), flow, random.bool().then(|| random.i64(..3)));
            }
            world.run(Duration::from_millis(random.u64(..3000)));
        }
        world.run(Duration::from_hours(24));
        assert!(world.waits.iter().all(|(_, wait)| wait.is_some()), "seed {seed}");
        assert!(world.scheduler.is_empty(), "seed {seed}");
    }
}

#[test]
fn no_job_starves_under_a_flood_that_never_ends() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut world, lanes) = random_world(&mut random);
        // Lane 0 is healthy and flooded. Project 9 sends nothing else, and project 1 floods in the other class.
        let floods = [flow(1, Class::Urgent), flow(2, Class::Bulk), flow(3, Class::Urgent), flow(3, Class::Bulk)];
        let mut watched = Vec::new();
        for round in 0..60 {
            for _ in 0..300 {
                let lane = if random.bool() { 0 } else { random.u32(..lanes) };
                world.add(lane, floods[random.usize(..floods.len())], None);
            }
            if round % 5 == 4 && round < 50 {
                let new_lane = 1000 + round;
                for flow in [flow(9, Class::Bulk), flow(2, Class::Urgent), flow(1, Class::Bulk)] {
                    watched.extend([world.add(0, flow, None), world.add(new_lane, flow, None)]);
                }
            }
            world.run(SECOND / 4);
        }
        let longest = watched.iter().map(|&number| world.wait_of(number)).max();
        assert!(longest < Some(SECOND), "seed {seed}: {longest:?}");
    }
}

#[test]
fn a_mailing_gets_past_its_own_hanging_hosts() {
    let mut world = World::new((0..200).map(|lane| (lane, HANGING)));
    for lane in 0..=200 {
        world.add(lane, flow(1, Class::Bulk), None);
    }
    world.run(15 * SECOND);
    assert!(world.wait_of(200) < 15 * SECOND);
}

#[test]
fn jobs_of_a_lane_that_has_stopped_answering_make_room() {
    let (mut world, flow) = (World::new([]), flow(1, Class::Urgent));
    for _ in 0..3000 {
        world.add(0, flow, None);
    }
    world.run(2 * SECOND);
    world.destinations.insert(0, HANGING);
    world.run(SECOND);
    assert!(world.in_memory > TUNING.window / 2);
    let others: Vec<usize> = (1..300).map(|lane| world.add(lane, flow, None)).collect();
    world.run(10 * SECOND);
    assert!(others.iter().all(|&number| world.wait_of(number) < 6 * SECOND));
}

#[test]
fn under_a_rate_projects_take_turns_and_urgent_work_goes_first() {
    let mut world = World::new([(0, limited_to_one_in(60 * SECOND))]);
    for _ in 0..100 {
        world.add(0, flow(1, Class::Bulk), None);
    }
    world.run(SECOND);
    let (code, other) = (world.add(0, flow(1, Class::Urgent), None), world.add(0, flow(2, Class::Bulk), None));
    world.run(120 * SECOND);
    assert!(world.wait_of(code) < 60 * SECOND && world.wait_of(other) < 120 * SECOND);
    assert_eq!(world.wait_of(1), Duration::MAX);
}

#[test]
fn congestion_narrows_and_rests_a_lane_until_it_recovers() {
    let mut world = World::new([(0, Destination { feedback: Feedback::Congested, ..HEALTHY })]);
    let numbers: Vec<usize> = (0..100).map(|_| world.add(0, flow(1, Class::Urgent), None)).collect();
    let started = |world: &World| numbers.iter().filter(|&&number| world.wait_of(number) < Duration::MAX).count();
    world.run(10 * SECOND);
    assert_eq!(started(&world), 4 + 6);
    world.destinations.clear();
    world.run(8 * SECOND);
    assert_eq!(started(&world), 100);
}

#[test]
fn a_paused_lane_goes_on_when_it_is_woken() {
    let mut world = World::new([(0, Destination { limits: Limits::PAUSED, ..HEALTHY })]);
    for _ in 0..100 {
        world.add(0, flow(1, Class::Urgent), None);
    }
    world.run(60 * SECOND);
    assert_eq!(world.wait_of(0), Duration::MAX);
    world.destinations.clear();
    world.scheduler.wake(&0);
    world.run(SECOND);
    assert!(world.wait_of(99) < 61 * SECOND);
}

#[test]
fn the_work_for_a_job_does_not_grow_with_the_number_of_lanes() {
    let looks_for_a_job = |lanes: u32| {
        let mut world = World::new([]);
        for lane in 0..lanes {
            world.add(lane, flow(1, Class::Bulk), None);
        }
        world.run(Duration::from_hours(1));
        world.lanes_planned.get() as f64 / f64::from(lanes)
    };
    let (few, many) = (looks_for_a_job(500), looks_for_a_job(10_000));
    assert!(many < few * 1.2, "{few} and {many}");
}

#[test]
fn a_lane_gets_its_places_back_when_slots_are_no_longer_scarce() {
    let brief = Destination { takes: SECOND, ..HANGING };
    let mut world = World::new((1..40).map(|lane| (lane, brief)).chain([(0, HANGING)]));
    for lane in (0..40).rev() {
        world.add(lane, flow(1, Class::Bulk), None);
    }
    world.run(SECOND / 2);
    let code = world.add(0, flow(2, Class::Urgent), None);
    world.run(2 * SECOND);
    assert!((SECOND / 4..SECOND).contains(&world.wait_of(code)));
}

#[test]
fn only_the_flow_that_holds_most_slots_has_its_retries_spaced() {
    let (mut world, flows) = (World::new((0..40).map(|lane| (lane, HANGING))), [1, 2].map(|id| flow(id, Class::Bulk)));
    for lane in 0..40 {
        world.add(lane, flows[0], None);
    }
    world.run(SECOND);
    let [own, other] = flows.map(|flow| (0..100).map(|_| world.add(RETRIES, flow, None)).max().unwrap());
    world.run(10 * SECOND);
    assert!((3 * SECOND..5 * SECOND).contains(&world.wait_of(own)) && world.wait_of(other) < SECOND);
}

#[test]
fn lanes_with_one_gate_share_its_limits_and_urgent_work_goes_through_first() {
    for (concurrency, interval) in [(1, None), (usize::MAX, Some(Duration::from_millis(20)))] {
        let limits = Limits { shared: Some(SharedLimits { gate: 7, concurrency, interval }), ..Limits::NONE };
        let mut world = World::new((0..40).map(|lane| (lane, Destination { limits, ..HEALTHY })));
        for number in 0..400 {
            world.add(number % 40, flow(1, Class::Bulk), None);
        }
        world.run(SECOND);
        let (urgent, elsewhere) =
            (world.add(3, flow(1, Class::Urgent), None), world.add(99, flow(1, Class::Bulk), None));
        world.run(8 * SECOND);
        assert!(world.wait_of(urgent) <= Duration::from_millis(40) && world.wait_of(elsewhere) <= COMMIT);
        assert!((0..400).all(|number| world.wait_of(number) < 9 * SECOND));
        assert!(world.scheduler.is_empty());
    }
}

#[test]
fn a_lane_that_becomes_a_passage_empties_at_once_whatever_held_it_back() {
    let gate = Some(SharedLimits { gate: 7, concurrency: 1, interval: Some(3600 * SECOND) });
    for limits in [Limits::PAUSED, limited_to_one_in(3600 * SECOND).limits, Limits { shared: gate, ..Limits::NONE }] {
        let mut world = World::new([(0, Destination { limits, ..HEALTHY })]);
        for _ in 0..200 {
            world.add(0, flow(1, Class::Urgent), None);
        }
        world.run(10 * SECOND);
        world.destinations.insert(0, Destination { limits: Limits::PASSAGE, ..HEALTHY });
        world.scheduler.wake_all();
        world.run(SECOND);
        assert!(world.wait_of(199) < 11 * SECOND, "{limits:?}");
    }
}

#[test]
fn slow_jobs_make_room_sooner_while_a_processor_is_idle() {
    let mut slots = super::slots::Slots::new(&Tuning { slots: 256, starting: 16, ..TUNING });
    let (flow, now) = (Flow::urgent(ProjectId(1)), Instant::now());
    for _ in 0..100 {
        let (slot, _) = slots.take(flow, now);
        slots.free(slot, Feedback::Fine, now + Duration::from_millis(100));
    }
    while slots.have_room_for(flow) {
        slots.take(flow, now);
    }
    slots.age(now + Duration::from_millis(50));
    assert!(!slots.have_room_for(flow));
    slots.age_early(now + Duration::from_millis(50));
    assert!(slots.have_room_for(flow));
}
