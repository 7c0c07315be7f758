//! Idle SMTP connections: bounded in number, and closed politely after a few seconds.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::smtp::client::Connection;

const MAX_IDLE: usize = 256;
/// Receivers count an idle connection against us; Postfix keeps its own for 2 s.
const IDLE_TIME: Duration = Duration::from_secs(3);
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PoolKey {
    pub egress: i64,
    /// Among its sources.
    pub turn: usize,
    pub host: String,
    /// Mail that needs a verified certificate never travels on a connection made without one.
    pub is_verified: bool,
}

#[derive(Default)]
pub struct Pool(Arc<Mutex<Idle>>);

#[derive(Default)]
struct Idle {
    /// The longest idle first.
    connections: VecDeque<(PoolKey, Connection, Instant)>,
    is_swept: bool,
}

impl Pool {
    /// The latest used, so that connections beyond the present need get to expire.
    pub fn take(&self, to: &PoolKey) -> Option<Connection> {
        let connections = &mut self.0.lock().connections;
        let place = connections.iter().rposition(|(destination, ..)| destination == to)?;
        connections.remove(place).map(|(_, connection, _)| connection)
    }

    /// The longest idle of one route, wherever it leads.
    pub fn take_any(&self, egress: i64) -> Option<Connection> {
        let connections = &mut self.0.lock().connections;
        let place = connections.iter().position(|(key, ..)| key.egress == egress)?;
        connections.remove(place).map(|(_, connection, _)| connection)
    }

    /// Keeps the connection if it is fit, and closes it in the background otherwise. A full pool closes the one that
    /// has been idle longest, so hosts that get a single email do not crowd out those that get many.
    pub fn put(&self, to: &PoolKey, connection: Connection, is_unwelcome: bool) {
        if is_unwelcome || !connection.is_reusable() {
            tokio::spawn(connection.quit());
            return;
        }
        let mut idle = self.0.lock();
        if idle.connections.len() == MAX_IDLE
            && let Some((_, oldest, _)) = idle.connections.pop_front()
        {
            tokio::spawn(oldest.quit());
        }
        idle.connections.push_back((to.clone(), connection, Instant::now()));
        if !std::mem::replace(&mut idle.is_swept, true) {
            tokio::spawn(sweep(self.0.clone()));
        }
    }
}

/// Runs until the pool is empty, so an idle process has no timer ticking.
async fn sweep(pool: Arc<Mutex<Idle>>) {
    loop {
        tokio::time::sleep(SWEEP_PERIOD).await;
        let Idle { connections, is_swept } = &mut *pool.lock();
        let expired = connections.partition_point(|(.., since)| since.elapsed() >= IDLE_TIME);
        for (_, connection, _) in connections.drain(..expired) {
            tokio::spawn(connection.quit());
        }
        *is_swept = !connections.is_empty();
        if !*is_swept {
            return;
        }
    }
}
