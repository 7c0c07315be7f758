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

use super::driver::postgres::Connection;
use super::driver::{CONNECT_TIMEOUT, Pool, Purpose};
use super::sql::Sql;
use super::{Backend, Error, Result};

const BETWEEN_PINGS: Duration = Duration::from_millis(250);
const PING_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Link {
    addresses: Vec<String>,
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
    fn new(backend: Backend, address: &str) -> Result<Arc<Self>> {
        let (readers, writer) =
            (Pool::new(backend, address, Purpose::Reading)?, Pool::new(backend, address, Purpose::Writing)?);
        Ok(Arc::new(Self { readers, writer, since: Instant::now(), lost: CancellationToken::new() }))
    }

    pub async fn unless_lost<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let lost = || Err(Error::unavailable("the database does not answer"));
        let result = self.lost.run_until_cancelled(work).await.unwrap_or_else(lost);
        if result.as_ref().is_err_and(Error::is_from_a_standby) {
            self.lost.cancel();
        }
        result
    }
}

async fn connect(url: &str) -> anyhow::Result<Connection> {
    match timeout(CONNECT_TIMEOUT, Connection::alone(url)).await.context("the database does not answer")? {
        Err(error) if error.is_about_tls() => Err(error).context(
            "cannot verify the database's TLS certificate; put its authority in SYNAPSEA_EXTRA_CA, or write a weaker \
             sslmode in SYNAPSEA_DATABASE_URL",
        ),
        connection => connection.context("cannot open the database"),
    }
}

/// For reading, any of PostgreSQL's hosts will do.
pub(super) async fn connect_to_any(urls: &[String]) -> anyhow::Result<Connection> {
    let (connection, _) = select_ok(urls.iter().map(|url| Box::pin(connect(url)))).await?;
    Ok(connection)
}

/// All hosts are asked at once, so that a silent one costs no time.
async fn connect_to_primary(urls: &[String]) -> anyhow::Result<(&str, Connection)> {
    let attempts = urls.iter().map(|url| {
        Box::pin(async move {
            let mut connection = connect(url).await?;
            timeout(PING_TIMEOUT, connection.expect_primary()).await.context("the database does not answer")??;
            anyhow::Ok((url.as_str(), connection))
        })
    });
    let (primary, _) = select_ok(attempts).await?;
    Ok(primary)
}

impl Link {
    pub async fn open(backend: Backend, addresses: Vec<String>) -> anyhow::Result<Self> {
        let address = match backend {
            Backend::Sqlite => addresses.concat(),
            // A pool keeps trying until it times out, and then hides the cause.
            Backend::Postgres => {
                let (url, connection) = connect_to_primary(&addresses).await?;
                connection.close().await;
                url.to_owned()
            }
        };
        Ok(Self { pools: RwLock::new(Pools::new(backend, &address)?), addresses, regained: Notify::new() })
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
            let cause = match connect_to_primary(&self.addresses).await {
                Ok((url, connection)) => self.follow(url, connection, process).await,
                Err(error) => format!("{error:#}"),
            };
            self.give_up(&cause);
            tokio::time::sleep(BETWEEN_PINGS).await;
        }
    }

    /// Returns with the cause when the database no longer answers.
    async fn follow(&self, url: &str, mut connection: Connection, process: i64) -> String {
        // If the host dies, the server closes the connection within a lease.
        let keepalive = "SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3";
        let mut lock = Some(format!("{keepalive}; SELECT pg_advisory_lock_shared({process})::text"));
        loop {
            let ping = async {
                if let Some(lock) = lock.take() {
                    connection.run(Sql::script(lock)).await?;
                }
                connection.expect_primary().await
            };
            match timeout(PING_TIMEOUT, ping).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => return error.to_string(),
                Err(_) => return format!("no answer in {PING_TIMEOUT:?}"),
            }
            if self.uptime().is_none()
                && let Ok(pools) = Pools::new(Backend::Postgres, url)
            {
                *self.pools.write() = pools;
                self.regained.notify_one();
                tracing::info!("the database is back");
            }
            tokio::time::sleep(BETWEEN_PINGS).await;
        }
    }
}
