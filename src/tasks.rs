//! The tasks of a node, by name. One that ends before the shutdown is noticed, and a slow shutdown says what it waits for.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::{self, JoinError, JoinSet};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Tasks {
    tasks: JoinSet<()>,
    names: HashMap<task::Id, &'static str>,
}

impl Tasks {
    pub fn start(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.names.insert(self.tasks.spawn(task).id(), name);
    }

    pub fn start_on_a_thread(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        let runtime = tokio::runtime::Handle::current();
        self.names.insert(self.tasks.spawn_blocking(move || runtime.block_on(task)).id(), name);
    }

    /// A chore may be cut off at any point.
    pub fn start_chore(
        &mut self,
        name: &'static str,
        stop: &CancellationToken,
        chore: impl Future<Output = ()> + Send + 'static,
    ) {
        let chore = stop.clone().run_until_cancelled_owned(chore);
        self.start(name, async { chore.await.unwrap_or_default() });
    }

    /// Waits for a task to end, which none should before the shutdown.
    pub async fn failure(&mut self) -> anyhow::Error {
        match self.next_to_end().await {
            Some((name, Ok(()))) => anyhow::anyhow!("the task for {name} has ended"),
            Some((name, Err(error))) => anyhow::anyhow!("the task for {name} has failed: {error}"),
            None => std::future::pending().await,
        }
    }

    /// Whether they all ended in time.
    pub async fn finish(&mut self, deadline: Instant) -> bool {
        if timeout(Duration::from_millis(100), self.join_all()).await.is_ok() {
            return true;
        }
        tracing::info!("waiting for {}", self.running());
        let has_finished = timeout_at(deadline, self.join_all()).await.is_ok();
        if !has_finished {
            tracing::warn!("gave up waiting for {}", self.running());
        }
        has_finished
    }

    fn running(&self) -> String {
        Vec::from_iter(self.names.values().copied()).join(", ")
    }

    async fn join_all(&mut self) {
        while self.next_to_end().await.is_some() {}
    }

    async fn next_to_end(&mut self) -> Option<(&'static str, Result<(), JoinError>)> {
        let (id, ending) = match self.tasks.join_next_with_id().await? {
            Ok((id, ())) => (id, Ok(())),
            Err(error) => (error.id(), Err(error)),
        };
        Some((self.names.remove(&id).unwrap_or_default(), ending))
    }
}

/// The tasks end by their own tokens, so that each finishes what it has in flight.
impl Drop for Tasks {
    fn drop(&mut self) {
        self.tasks.detach_all();
    }
}
