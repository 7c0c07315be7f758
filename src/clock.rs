//! The time that schedules go by. It is the system's, and can be moved so that nobody sleeps through one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use tokio::sync::Notify;

/// How far the clocks of nodes may differ.
pub const MOST_SKEW: Duration = Duration::from_secs(5);
/// How often the time of day is held against the steady time, and the least step that counts.
const STEP: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Default)]
pub struct Clock(Arc<Moved>);

/// In nanoseconds. Every job reads them, so they take no lock.
#[derive(Debug, Default)]
struct Moved {
    ahead: AtomicU64,
    back: AtomicU64,
    advanced: Notify,
}

fn length(nanoseconds: &AtomicU64) -> Duration {
    Duration::from_nanos(nanoseconds.load(Ordering::SeqCst))
}

impl Clock {
    /// The time of day, for what is stored or shown. It can be set back.
    pub fn now(&self) -> Timestamp {
        Timestamp::now() + length(&self.0.ahead) - length(&self.0.back)
    }

    /// The steady time, for waits that live in memory.
    pub fn instant(&self) -> Instant {
        Instant::now() + length(&self.0.ahead)
    }

    /// When a time of day will come, by the steady time. One that is past counts as now.
    pub fn instant_of(&self, time: Timestamp) -> Instant {
        self.instant() + Duration::try_from(time.duration_since(self.now())).unwrap_or_default()
    }

    /// Lets this much time pass at once.
    pub fn advance(&self, by: Duration) {
        self.0.ahead.fetch_add(by.as_nanos() as u64, Ordering::SeqCst);
        self.0.advanced.notify_waiters();
    }

    /// Changes the time of day alone, as an operator does.
    pub fn set_back(&self, by: Duration) {
        self.0.back.fetch_add(by.as_nanos() as u64, Ordering::SeqCst);
    }

    pub async fn sleep(&self, duration: Duration) {
        let deadline = self.instant() + duration;
        loop {
            // Made before the time is read, so that no advance falls between the two.
            let advanced = self.0.advanced.notified();
            let Some(left) = deadline.checked_duration_since(self.instant()) else { return };
            let _ = tokio::time::timeout(left, advanced).await;
        }
    }

    /// A reading of both times, against which [`Self::until_set_back`] holds the later ones.
    pub fn reading(&self) -> (Timestamp, Instant) {
        (self.now(), self.instant())
    }

    /// Returns once the time of day has gone back since `reading`.
    pub async fn until_set_back(&self, mut reading: (Timestamp, Instant)) {
        loop {
            self.sleep(STEP).await;
            let (now, instant) = self.reading();
            let expected = reading.0 + (instant - reading.1);
            if expected.duration_since(now) > SignedDuration::from_secs(STEP.as_secs() as i64) {
                return;
            }
            reading = (now, instant);
        }
    }
}
