//! The time that schedules go by. It is the system's, and can be moved forward so that nobody sleeps through one.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;

#[derive(Debug, Clone, Default)]
pub struct Clock {
    ahead: watch::Sender<Duration>,
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        Timestamp::now() + *self.ahead.borrow()
    }

    pub fn advance(&self, by: Duration) {
        self.ahead.send_modify(|ahead| *ahead += by);
    }

    pub async fn sleep_until(&self, deadline: Timestamp) {
        let mut moved = self.ahead.subscribe();
        while let Ok(left) = Duration::try_from(deadline.duration_since(self.now())) {
            // The system's clock can be stepped too, so a long sleep looks at it now and then.
            let _ = tokio::time::timeout(left.min(Duration::from_mins(1)), moved.changed()).await;
        }
    }

    pub async fn sleep(&self, duration: Duration) {
        self.sleep_until(self.now() + duration).await;
    }
}
