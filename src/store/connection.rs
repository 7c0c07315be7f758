//! Connections to either database behind one face.
//!
//! sqlx's `AnyConnection` is such a face, but it takes nothing but a URL, and so always asks PostgreSQL for
//! `extra_float_digits` as it connects, which PgBouncer refuses. So these are the drivers' own, with `Any`'s values and rows.

use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use sqlx::any::AnyRow;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::pool::{PoolConnection, PoolOptions};
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Database, Either, Postgres, Sqlite};
use sqlx_core::any::AnyConnectionBackend;

use super::Backend;
use super::sql::{Sql, Statement};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Checkpoints are made in the background. The automatic one finds little left to copy, but lets the log start over.
/// The default cache of 2 MB is too small for a commit that fans events out to many endpoints. What is deleted is
/// overwritten, or an erased address would stay in freed pages.
const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -8192; PRAGMA secure_delete = ON;";
/// Every statement is written for an index. Left alone, the planner keeps plans that it made for empty tables.
/// The timeouts end the transaction of a node that has stopped asking or reading, which would stop all the others.
const POSTGRES_SETTINGS: &str = "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET enable_bitmapscan = off; SET jit = off; SET idle_in_transaction_session_timeout = '5s';
    SET tcp_user_timeout = '5s'; SET client_min_messages = warning;";

pub(super) type Driver = dyn AnyConnectionBackend;

fn postgres_options(url: &str) -> sqlx::Result<PgConnectOptions> {
    Ok(url.parse::<PgConnectOptions>()?.extra_float_digits(None))
}

/// A connection outside the pools, with the server's own settings.
pub(super) async fn connect(backend: Backend, url: &str) -> sqlx::Result<Box<Driver>> {
    Ok(match backend {
        Backend::Sqlite => Box::new(url.parse::<SqliteConnectOptions>()?.connect().await?),
        Backend::Postgres => Box::new(postgres_options(url)?.connect().await?),
    })
}

pub(super) fn rows(driver: &mut Driver, statement: Statement) -> impl Stream<Item = sqlx::Result<AnyRow>> + Unpin {
    let results = driver.fetch_many(statement.text, true, statement.values);
    results.try_filter_map(|result| std::future::ready(Ok(result.right())))
}

pub(super) async fn fetch(driver: &mut Driver, statement: Statement) -> sqlx::Result<Vec<AnyRow>> {
    rows(driver, statement).try_collect().await
}

/// Counts the rows that it changed.
pub(super) async fn execute(driver: &mut Driver, statement: Statement) -> sqlx::Result<u64> {
    let (mut results, mut changed) = (driver.fetch_many(statement.text, true, statement.values), 0);
    while let Some(result) = results.try_next().await? {
        if let Either::Left(done) = result {
            changed += done.rows_affected();
        }
    }
    Ok(changed)
}

pub(super) async fn expect_primary(backend: Backend, driver: &mut Driver) -> sqlx::Result<()> {
    let question = "SELECT 1 WHERE current_setting('transaction_read_only') = 'on'";
    if backend == Backend::Postgres && !fetch(driver, Sql::script(question)).await?.is_empty() {
        return Err(sqlx::Error::Io(std::io::Error::other("the server is read-only, as a standby is")));
    }
    Ok(())
}

pub(super) enum Pool {
    Sqlite(sqlx::Pool<Sqlite>),
    Postgres(sqlx::Pool<Postgres>),
}

pub(super) enum Pooled {
    Sqlite(PoolConnection<Sqlite>),
    Postgres(PoolConnection<Postgres>),
}

fn pool_options<D: Database<Connection: AnyConnectionBackend>>(
    backend: Backend,
    settings: &'static str,
    size: u32,
) -> PoolOptions<D> {
    PoolOptions::new()
        .max_connections(size)
        .acquire_timeout(CONNECT_TIMEOUT)
        .idle_timeout(Duration::from_mins(1))
        .test_before_acquire(false)
        .after_connect(move |connection: &mut D::Connection, _| {
            Box::pin(async move {
                execute(connection, Sql::script(settings)).await?;
                // One name may lead to the primary and to a standby in turn.
                expect_primary(backend, connection).await
            })
        })
}

impl Pool {
    pub fn new(backend: Backend, url: &str, size: u32) -> sqlx::Result<Self> {
        Ok(match backend {
            Backend::Sqlite => Self::Sqlite(pool_options(backend, SQLITE_SETTINGS, size).connect_lazy(url)?),
            Backend::Postgres => {
                Self::Postgres(pool_options(backend, POSTGRES_SETTINGS, size).connect_lazy_with(postgres_options(url)?))
            }
        })
    }

    pub async fn acquire(&self) -> sqlx::Result<Pooled> {
        match self {
            Self::Sqlite(pool) => pool.acquire().await.map(Pooled::Sqlite),
            Self::Postgres(pool) => pool.acquire().await.map(Pooled::Postgres),
        }
    }

    pub async fn fetch(&self, statement: Statement) -> sqlx::Result<Vec<AnyRow>> {
        fetch(self.acquire().await?.driver(), statement).await
    }

    pub async fn migrate(&self, migrator: &Migrator) -> Result<(), MigrateError> {
        match self {
            Self::Sqlite(pool) => migrator.run(pool).await,
            Self::Postgres(pool) => migrator.run(pool).await,
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool) => pool.close().await,
        }
    }
}

impl Pooled {
    pub fn driver(&mut self) -> &mut Driver {
        match self {
            Self::Sqlite(connection) => &mut **connection,
            Self::Postgres(connection) => &mut **connection,
        }
    }

    pub fn close_on_drop(&mut self) {
        match self {
            Self::Sqlite(connection) => connection.close_on_drop(),
            Self::Postgres(connection) => connection.close_on_drop(),
        }
    }
}
