//! What a node counts as it works. Recording costs two atomic additions and takes no lock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The upper bounds of every histogram's buckets, in seconds.
pub const BUCKETS: [f64; 12] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0, 15.0, 60.0, 600.0, f64::INFINITY];

#[derive(Default)]
pub struct Metrics {
    pub accepted_emails: Counter,
    pub rate_limited: Counter,
    /// Conversations with a receiving server or the relay.
    pub mail_attempts: Histogram,
    pub webhook_attempts: Histogram,
    /// From an event to the endpoint's 2xx, retries included.
    pub webhook_delays: Histogram,
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Histogram {
    buckets: [Counter; BUCKETS.len()],
    microseconds: Counter,
}

impl Histogram {
    pub fn record(&self, took: Duration) {
        self.buckets[BUCKETS.partition_point(|&bound| bound < took.as_secs_f64())].add(1);
        self.microseconds.add(took.as_micros().try_into().unwrap_or_default());
    }

    /// For each of [`BUCKETS`], how many took that long or less.
    pub fn counts(&self) -> [u64; BUCKETS.len()] {
        let mut so_far = 0;
        self.buckets.each_ref().map(|bucket| {
            so_far += bucket.get();
            so_far
        })
    }

    pub fn sum(&self) -> Duration {
        Duration::from_micros(self.microseconds.get())
    }
}
