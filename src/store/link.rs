//! The connections to the database. Nothing waits for a database that is gone.
//!
//! A connection of its own asks PostgreSQL for a sign of life several times a second. Without one, every statement
//! fails at once, those under way included, until the server is back; then all connections are made anew.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::RwLock;
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyConnection, AnyPool, Connection};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Backend, Error, Result};

const BETWEEN_PINGS: Duration = Duration::from_millis(250);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Checkpoints are made in the background. The automatic one finds little left to copy, but lets the log start over.
/// The default cache of 2 MB is too small for a commit that fans events out to many endpoints.
const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -8192;";
/// Every statement is written for an index. Left alone, the planner keeps plans that it made for empty tables.
/// The timeouts end the transaction of a node that has stopped asking or reading, which would stop all the others.
const POSTGRES_SETTINGS: &str = "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET enable_bitmapscan = off; SET jit = off; SET idle_in_transaction_session_timeout = '5s';
    SET tcp_user_timeout = '5s'; SET client_min_messages = warning;";

pub(super) struct Link {
    backend: Backend,
    url: String,
    pools: RwLock<Arc<Pools>>,
}

/// The connections of one stretch of time in which the database answers.
pub(super) struct Pools {
    pub readers: AnyPool,
    pub writer: AnyPool,
    since: Instant,
    lost: CancellationToken,
}

impl Pools {
    fn new(backend: Backend, url: &str) -> Result<Arc<Self>> {
        let (settings, readers) = match backend {
            Backend::Sqlite => (SQLITE_SETTINGS, 4),
            Backend::Postgres => (POSTGRES_SETTINGS, 8),
        };
        let pool = |size| {
            AnyPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(CONNECT_TIMEOUT)
                .idle_timeout(Duration::from_mins(1))
                .test_before_acquire(false)
                .after_connect(move |connection, _| {
                    Box::pin(async move { sqlx::raw_sql(settings).execute(connection).await.map(drop) })
                })
                .connect_lazy(url)
        };
        let (readers, writer) = (pool(readers)?, pool(1)?);
        Ok(Arc::new(Self { readers, writer, since: Instant::now(), lost: CancellationToken::new() }))
    }

    pub async fn unless_lost<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        let lost = || Err(sqlx::Error::Io(std::io::Error::other("it does not answer")));
        Ok(self.lost.run_until_cancelled(work).await.unwrap_or_else(lost)?)
    }
}

/// A connection outside the pools, with the server's own settings.
pub(super) async fn connect(url: &str) -> anyhow::Result<AnyConnection> {
    sqlx::any::install_default_drivers();
    let connection = timeout(CONNECT_TIMEOUT, AnyConnection::connect(url)).await;
    connection.context("the database does not answer")?.map_err(Error::from).context("cannot open the database")
}

impl Link {
    pub async fn open(backend: Backend, url: String) -> anyhow::Result<Self> {
        // A pool keeps trying until it times out, and then hides the cause.
        connect(&url).await?.close().await?;
        Ok(Self { pools: RwLock::new(Pools::new(backend, &url)?), backend, url })
    }

    pub fn pools(&self) -> Arc<Pools> {
        self.pools.read().clone()
    }

    /// For how long the database has been answering, if it is.
    pub fn uptime(&self) -> Option<Duration> {
        let pools = self.pools.read();
        (!pools.lost.is_cancelled()).then(|| pools.since.elapsed())
    }

    /// Fails whatever waits for the present connections. [`Self::watch`] makes new ones.
    pub fn give_up(&self, cause: &str) {
        if self.uptime().is_some() {
            tracing::error!(cause, "the database is lost; requests are refused until it is back");
            self.pools.read().lost.cancel();
        }
    }

    pub async fn watch(&self) {
        loop {
            match connect(&self.url).await {
                Ok(connection) => self.give_up(&self.follow(connection).await),
                Err(error) => self.give_up(&format!("{error:#}")),
            }
            tokio::time::sleep(BETWEEN_PINGS).await;
        }
    }

    /// Returns with the cause when the database no longer answers.
    async fn follow(&self, mut connection: AnyConnection) -> String {
        loop {
            match timeout(PING_TIMEOUT, connection.ping()).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => return error.to_string(),
                Err(_) => return format!("no answer in {PING_TIMEOUT:?}"),
            }
            if self.uptime().is_none()
                && let Ok(pools) = Pools::new(self.backend, &self.url)
            {
                *self.pools.write() = pools;
                tracing::info!("the database is back");
            }
            tokio::time::sleep(BETWEEN_PINGS).await;
        }
    }
}
