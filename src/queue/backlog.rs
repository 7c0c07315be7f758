//! What one flow has waiting in one lane: the jobs in memory, and what is known of the rows in the table.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::time::Instant;

use foldhash::HashMap;
use synapsea_core::id::RecipientId;

use super::Job;
use super::alarms::Alarm;

/// Which line the backlog stands in to start a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Line {
    Lane,
    Slots,
    Gate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClaimState {
    None,
    /// Until the lane has a use for a job.
    Parked,
    WaitingForMemory,
    Sent,
}

pub struct Backlog<J> {
    ready: VecDeque<J>,
    /// A key is here while one of its jobs is ready or running; the later ones wait behind it.
    chains: HashMap<RecipientId, VecDeque<J>>,
    /// Jobs that have not started, ready or chained.
    pub held: usize,
    /// Room for jobs whose rows are being committed.
    pub reserved: usize,
    /// When a job last started, or the first of those that wait came.
    pub moved_at: Instant,
    pub line: Option<Line>,
    /// It joins no line before this.
    pub rests_until: Instant,
    /// It was given a slot while its lane was busy, so it need not wait for one again.
    pub has_waited_for_a_slot: bool,
    /// When the earliest row that nobody has leased is due.
    pub due: Option<Instant>,
    pub claim: ClaimState,
    /// No claim is made before this: the last one failed, or another node has the lane.
    pub claim_after: Instant,
    /// Whether it is in the scheduler's list of backlogs to look at.
    pub is_listed: bool,
    pub alarm: Alarm,
}

impl<J: Job> Backlog<J> {
    pub fn new(now: Instant) -> Self {
        Self {
            ready: VecDeque::new(),
            chains: HashMap::default(),
            held: 0,
            reserved: 0,
            moved_at: now,
            line: None,
            rests_until: now,
            has_waited_for_a_slot: false,
            due: None,
            claim: ClaimState::None,
            claim_after: now,
            is_listed: false,
            alarm: Alarm::default(),
        }
    }

    pub fn hold(&mut self, job: J, now: Instant) {
        if self.held == 0 {
            self.moved_at = now;
        }
        self.held += 1;
        match job.order().map(|key| self.chains.entry(key)) {
            Some(Entry::Occupied(mut chain)) => chain.get_mut().push_back(job),
            Some(Entry::Vacant(chain)) => {
                chain.insert(VecDeque::new());
                self.ready.push_back(job);
            }
            None => self.ready.push_back(job),
        }
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn start(&mut self, now: Instant) -> Option<J> {
        let job = self.ready.pop_front()?;
        self.held -= 1;
        self.moved_at = now;
        Some(job)
    }

    /// Readies the job that waited for the one with this key.
    pub fn finish(&mut self, order: RecipientId) {
        if let Entry::Occupied(mut chain) = self.chains.entry(order) {
            match chain.get_mut().pop_front() {
                Some(next) => self.ready.push_front(next),
                None => {
                    chain.remove();
                }
            }
        }
    }

    /// Takes out the jobs that have not started.
    pub fn take_held(&mut self) -> Vec<J> {
        let mut jobs = Vec::from(std::mem::take(&mut self.ready));
        let not_running: Vec<RecipientId> = jobs.iter().filter_map(Job::order).collect();
        for chain in self.chains.values_mut() {
            jobs.append(&mut std::mem::take(chain).into());
        }
        for key in not_running {
            self.chains.remove(&key);
        }
        self.held = 0;
        jobs
    }

    pub fn note_due(&mut self, due: Instant) {
        self.due = Some(self.due.map_or(due, |known| known.min(due)));
    }

    pub fn is_idle(&self) -> bool {
        let has_work = self.held > 0 || self.reserved > 0 || self.due.is_some() || !self.chains.is_empty();
        !has_work && self.line.is_none() && self.claim == ClaimState::None
    }
}
