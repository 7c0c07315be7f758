//! Idle connections, by where they lead.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::Uri;
use hyper::http::uri::Scheme;
use parking_lot::Mutex;

use super::connection::Connection;

/// Under the 5 s after which Node and Apache close an idle connection.
const IDLE_TIME: Duration = Duration::from_secs(4);
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Origin {
    is_secure: bool,
    authority: String,
}

impl Origin {
    pub fn of(url: &Uri) -> Self {
        let authority = url.authority().map_or("", |authority| authority.as_str()).to_owned();
        Self { is_secure: url.scheme() == Some(&Scheme::HTTPS), authority }
    }
}

#[derive(Default)]
pub(super) struct Pool(Arc<Mutex<Idle>>);

#[derive(Default)]
struct Idle {
    /// The longest idle first.
    connections: HashMap<Origin, Vec<(Connection, Instant)>>,
    is_swept: bool,
}

impl Pool {
    /// The latest used, so that connections beyond the present need get to expire.
    pub fn take(&self, origin: &Origin) -> Option<Connection> {
        let (connection, _) =
            self.0.lock().connections.get_mut(origin)?.pop_if(|(_, since)| since.elapsed() < IDLE_TIME)?;
        Some(connection)
    }

    pub fn put(&self, origin: Origin, connection: Connection) {
        let (now, mut idle) = (Instant::now(), self.0.lock());
        idle.connections.entry(origin).or_default().push((connection, now));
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
        connections.retain(|_, own| {
            for (connection, _) in own.extract_if(.., |(_, since)| since.elapsed() >= IDLE_TIME) {
                connection.close();
            }
            !own.is_empty()
        });
        *is_swept = !connections.is_empty();
        if !*is_swept {
            return;
        }
    }
}
