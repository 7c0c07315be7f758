//! Idle SMTP connections: bounded in number, and closed politely after a few seconds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::smtp::client::Connection;

const MAX_IDLE: usize = 256;
/// Receivers count an idle connection against us; Postfix keeps its own for 2 s.
const IDLE_TIME: Duration = Duration::from_secs(3);
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Destination {
    pub host: String,
    /// Mail that needs a verified certificate never travels on a connection made without one.
    pub is_verified: bool,
}

#[derive(Default)]
pub struct Pool(Arc<Mutex<Idle>>);

#[derive(Default)]
struct Idle {
    /// The longest idle first.
    connections: HashMap<Destination, Vec<(Connection, Instant)>>,
    count: usize,
    is_swept: bool,
}

impl Pool {
    /// The latest used, so that connections beyond the present need get to expire.
    pub fn take(&self, to: &Destination) -> Option<Connection> {
        let mut idle = self.0.lock();
        let (connection, _) = idle.connections.get_mut(to)?.pop()?;
        idle.count -= 1;
        Some(connection)
    }

    /// Keeps the connection if it is fit and there is room; closes it in the background otherwise.
    pub fn put(&self, to: &Destination, connection: Connection, is_unwelcome: bool) {
        let mut idle = self.0.lock();
        if is_unwelcome || !connection.is_reusable() || idle.count >= MAX_IDLE {
            tokio::spawn(connection.quit());
            return;
        }
        idle.connections.entry(to.clone()).or_default().push((connection, Instant::now()));
        idle.count += 1;
        if !std::mem::replace(&mut idle.is_swept, true) {
            tokio::spawn(sweep(self.0.clone()));
        }
    }
}

/// Runs until the pool is empty, so an idle process has no timer ticking.
async fn sweep(pool: Arc<Mutex<Idle>>) {
    loop {
        tokio::time::sleep(SWEEP_PERIOD).await;
        let Idle { connections, count, is_swept } = &mut *pool.lock();
        connections.retain(|_, list| {
            for (connection, _) in list.extract_if(.., |(_, since)| since.elapsed() >= IDLE_TIME) {
                *count -= 1;
                tokio::spawn(connection.quit());
            }
            !list.is_empty()
        });
        *is_swept = *count > 0;
        if !*is_swept {
            return;
        }
    }
}
