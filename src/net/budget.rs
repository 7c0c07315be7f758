//! A number of bytes that tasks take turns to hold in memory.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

#[derive(Clone)]
pub struct Budget {
    free: Arc<Semaphore>,
    total: usize,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(total)), total }
    }

    /// Waits its turn. Whoever asks for more than the whole gets the whole.
    pub async fn take(&self, bytes: usize) -> OwnedSemaphorePermit {
        let bytes = u32::try_from(bytes.min(self.total)).unwrap_or(u32::MAX);
        self.free.clone().acquire_many_owned(bytes).await.expect("the semaphore is never closed")
    }
}
