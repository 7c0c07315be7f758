//! The connections to the database. Nothing waits for a database that is gone.
//!
//! A connection of its own asks PostgreSQL for a sign of life several times a second. Without one, every statement
//! fails at once, those under way included, until the server is back; then all connections are made anew. A server
//! that has become read-only counts as gone, so after a failover the node finds the new primary.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::future::select_ok;
use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::connection::{self, CONNECT_TIMEOUT, Driver, Pool, expect_primary};
use super::sql::Sql;
use super::{Backend, Error, Result};

const BETWEEN_PINGS: Duration = Duration::from_millis(250);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// PostgreSQL's code for a write in a read-only transaction.
const READ_ONLY: &str = "25006";

pub(super) struct Link {
    backend: Backend,
    urls: Vec<String>,
    pools: RwLock<Arc<Pools>>,
    /// Rings when the database is back.
    pub regained: Notify,
}

/// The connections of one stretch of time in which the database answers.
pub(super) struct Pools {
    pub readers: Pool,
    pub writer: Pool,
    since: Instant,
    lost: CancellationToken,
}

impl Pools {
    fn new(backend: Backend, url: &str) -> Result<Arc<Self>> {
        let readers = match backend {
            Backend::Sqlite => 4,
            Backend::Postgres => 8,
        };
        let (readers, writer) = (Pool::new(backend, url, readers)?, Pool::new(backend, url, 1)?);
        Ok(Arc::new(Self { readers, writer, since: Instant::now(), lost: CancellationToken::new() }))
    }

    pub async fn unless_lost<T>(&self, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        let lost = || Err(sqlx::Error::Io(std::io::Error::other("it does not answer")));
        let result = self.lost.run_until_cancelled(work).await.unwrap_or_else(lost);
        if let Err(sqlx::Error::Database(error)) = &result
            && error.code().as_deref() == Some(READ_ONLY)
        {
            self.lost.cancel();
        }
        Ok(result?)
    }
}

async fn connect(backend: Backend, url: &str) -> anyhow::Result<Box<Driver>> {
    let connection = timeout(CONNECT_TIMEOUT, connection::connect(backend, url)).await;
    match connection.context("the database does not answer")? {
        Ok(connection) => Ok(connection),
        Err(error) if is_about_tls(&error) => Err(Error::from(error)).context(
            "cannot verify the database's TLS certificate; put its authority in SYNAPSEA_EXTRA_CA, or write a weaker \
             sslmode in SYNAPSEA_DATABASE_URL",
        ),
        Err(error) => Err(Error::from(error)).context("cannot open the database"),
    }
}

fn is_about_tls(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Tls(_) => true,
        sqlx::Error::Io(error) => crate::net::tls::explain(error).is_some(),
        _ => false,
    }
}

/// For reading, any host will do.
pub(super) async fn connect_to_any(backend: Backend, urls: &[String]) -> anyhow::Result<Box<Driver>> {
    let (connection, _) = select_ok(urls.iter().map(|url| Box::pin(connect(backend, url)))).await?;
    Ok(connection)
}

/// All hosts are asked at once, so that a silent one costs no time.
async fn connect_to_primary(backend: Backend, urls: &[String]) -> anyhow::Result<(&str, Box<Driver>)> {
    let attempts = urls.iter().map(|url| {
        Box::pin(async move {
            let mut connection = connect(backend, url).await?;
            let answer = timeout(PING_TIMEOUT, expect_primary(backend, &mut *connection)).await;
            answer.context("the database does not answer")?.map_err(Error::from)?;
            anyhow::Ok((url.as_str(), connection))
        })
    });
    let (primary, _) = select_ok(attempts).await?;
    Ok(primary)
}

impl Link {
    pub async fn open(backend: Backend, urls: Vec<String>) -> anyhow::Result<Self> {
        // A pool keeps trying until it times out, and then hides the cause.
        let (url, connection) = connect_to_primary(backend, &urls).await?;
        connection.close().await?;
        Ok(Self { pools: RwLock::new(Pools::new(backend, url)?), backend, urls, regained: Notify::new() })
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

    /// Its connection holds the advisory lock `process`, which shows the other nodes that this process lives.
    pub async fn watch(&self, process: i64) {
        loop {
            let cause = match connect_to_primary(self.backend, &self.urls).await {
                Ok((url, connection)) => self.follow(url, connection, process).await,
                Err(error) => format!("{error:#}"),
            };
            self.give_up(&cause);
            tokio::time::sleep(BETWEEN_PINGS).await;
        }
    }

    /// Returns with the cause when the database no longer answers.
    async fn follow(&self, url: &str, mut connection: Box<Driver>, process: i64) -> String {
        // If the host dies, the server closes the connection within a lease.
        let keepalive = "SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3";
        let mut lock = Some(format!("{keepalive}; SELECT pg_advisory_lock_shared({process})::text"));
        loop {
            let ping = async {
                if let Some(lock) = lock.take() {
                    connection::execute(&mut *connection, Sql::script(lock)).await?;
                }
                expect_primary(self.backend, &mut *connection).await
            };
            match timeout(PING_TIMEOUT, ping).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => return error.to_string(),
                Err(_) => return format!("no answer in {PING_TIMEOUT:?}"),
            }
            if self.uptime().is_none()
                && let Ok(pools) = Pools::new(self.backend, url)
            {
                *self.pools.write() = pools;
                self.regained.notify_one();
                tracing::info!("the database is back");
            }
            tokio::time::sleep(BETWEEN_PINGS).await;
        }
    }
}
