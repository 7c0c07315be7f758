//! A rate for each of a bounded set of keys. A whole period's allowance may be used at once, and comes back evenly.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use synapsea_core::schedule::Rate;

pub struct Throttle<K> {
    rate: Rate,
    /// When each key will have its whole allowance again.
    rested_at: Mutex<HashMap<K, Timestamp>>,
}

impl<K: Hash + Eq> Throttle<K> {
    pub fn new(rate: Rate) -> Self {
        Self { rate, rested_at: Mutex::default() }
    }

    /// Takes one turn, or says how long it is until the next.
    pub fn admit(&self, key: K, now: Timestamp) -> Result<(), Duration> {
        let (mut keys, latest) = (self.rested_at.lock(), now + self.rate.period());
        let rested_at = keys.entry(key).or_insert(now);
        // The upper bound forgives a clock that was set back.
        *rested_at = (*rested_at).clamp(now, latest);
        let next = *rested_at + self.rate.interval();
        if next > latest {
            return Err(next.duration_since(latest).unsigned_abs());
        }
        *rested_at = next;
        Ok(())
    }
}
