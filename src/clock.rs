//! The time that schedules go by. It is the system's, and can be moved so that nobody sleeps through one.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

/// How far the clocks of nodes may differ.
pub const MOST_SKEW: Duration = Duration::from_secs(5);
/// How often the time of day is held against the steady time, and the least step that counts.
const STEP: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Default)]
pub struct Clock {
    moved: watch::Sender<Moved>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Moved {
    ahead: Duration,
    back: Duration,
}

impl Clock {
    /// The time of day, for what is stored or shown. It can be set back.
    pub fn now(&self) -> Timestamp {
        let Moved { ahead, back } = *self.moved.borrow();
        Timestamp::now() + ahead - back
    }

    /// The steady time, for waits that live in memory.
    pub fn instant(&self) -> Instant {
        Instant::now() + self.moved.borrow().ahead
    }

    /// When a time of day will come, by the steady time. One that is past counts as now.
    pub fn instant_of(&self, time: Timestamp) -> Instant {
        self.instant() + Duration::try_from(time.duration_since(self.now())).unwrap_or_default()
    }

    /// Lets this much time pass at once.
    pub fn advance(&self, by: Duration) {
        self.moved.send_modify(|moved| moved.ahead += by);
    }

    /// Changes the time of day alone, as an operator does.
    pub fn set_back(&self, by: Duration) {
        self.moved.send_modify(|moved| moved.back += by);
    }

    pub async fn sleep(&self, duration: Duration) {
        let (deadline, mut moved) = (self.instant() + duration, self.moved.subscribe());
        while let Some(left) = deadline.checked_duration_since(self.instant()) {
            let _ = tokio::time::timeout(left, moved.changed()).await;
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
