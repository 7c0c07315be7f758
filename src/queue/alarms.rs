//! When time alone may make something possible, and for whom. An alarm wakes only its owner.

use std::collections::BTreeSet;
use std::time::Instant;

pub struct Alarms<Owner>(BTreeSet<(Instant, Owner)>);

/// The owner's note of its one alarm.
#[derive(Default)]
pub struct Alarm(Option<Instant>);

impl<Owner: Ord + Clone> Alarms<Owner> {
    pub fn new() -> Self {
        Self(BTreeSet::new())
    }

    /// An earlier alarm that has yet to ring is left as it is.
    pub fn set(&mut self, alarm: &mut Alarm, owner: &Owner, time: Instant, now: Instant) {
        if alarm.0.is_none_or(|set| set <= now || time < set) {
            self.clear(alarm, owner);
            self.0.insert((time, owner.clone()));
            alarm.0 = Some(time);
        }
    }

    pub fn clear(&mut self, alarm: &mut Alarm, owner: &Owner) {
        if let Some(time) = alarm.0.take() {
            self.0.remove(&(time, owner.clone()));
        }
    }

    pub fn next(&self) -> Option<Instant> {
        self.0.first().map(|(time, _)| *time)
    }

    pub fn take_rung(&mut self, now: Instant) -> Option<Owner> {
        self.next().filter(|time| *time <= now)?;
        self.0.pop_first().map(|(_, owner)| owner)
    }
}
