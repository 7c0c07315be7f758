//! Waiting for something that happens in the background.

use std::time::{Duration, Instant};

/// Polls until `look` finds something, and fails the test after 20 s.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(20), "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
