//! Connections and transactions.
//!
//! Writing transactions run one at a time, on PostgreSQL as on SQLite, across all nodes. So there are no deadlocks,
//! no races between a check and its write, and ids given out inside a transaction are in commit order. Throughput
//! comes from the size of the batches, not from their number.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use sqlx::any::AnyPoolOptions;
use sqlx::{Any, AnyPool, Transaction};
use synapsea_core::id;

use super::Result;
use super::sql::{Row, Sql, Values, sql};
use crate::clock::Clock;

/// The SQLite database in a data directory.
pub const DATABASE_FILE: &str = "synapsea.db";
/// Many-row statements come in powers of two up to this, so that all their shapes fit the statement cache.
const MOST_ROWS: usize = 64;

/// Checkpoints are made in the background. The automatic one finds little left to copy, but lets the log start over.
const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY;";
/// Every statement is written for an index. Left alone, the planner keeps plans that it made for empty tables.
/// The timeout ends the transaction of a frozen node, which would otherwise stop all the others.
const POSTGRES_SETTINGS: &str = "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET enable_bitmapscan = off; SET jit = off; SET idle_in_transaction_session_timeout = '5s';
    SET client_min_messages = warning;";

#[derive(Clone)]
pub enum Location {
    Folder(PathBuf),
    Postgres(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Sqlite,
    Postgres,
}

#[derive(Clone)]
pub struct Database {
    pub backend: Backend,
    pub clock: Clock,
    pub(super) readers: AnyPool,
    pub(super) writer: AnyPool,
    /// This node's number, and the last id that it made.
    pub(super) ids: Arc<Mutex<(u8, i64)>>,
}

impl Database {
    /// Connects, making the database if it is new, and brings its tables up to date.
    pub async fn open(location: &Location, clock: Clock) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let (backend, url, settings, readers) = match location {
            Location::Folder(folder) => (Backend::Sqlite, sqlite_url(folder)?, SQLITE_SETTINGS, 4),
            Location::Postgres(url) => (Backend::Postgres, url.clone(), POSTGRES_SETTINGS, 8),
        };
        // SQLite's migrations take no lock of their own, and two commands may find the same empty folder.
        let _only_opener = match location {
            Location::Folder(folder) => Some(std::fs::File::open(folder).and_then(|file| file.lock().map(|()| file))?),
            Location::Postgres(_) => None,
        };
        let pool = |size| {
            AnyPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(Duration::from_secs(10))
                .idle_timeout(Duration::from_mins(1))
                .test_before_acquire(false)
                .after_connect(move |connection, _| {
                    Box::pin(async move { sqlx::raw_sql(settings).execute(connection).await.map(drop) })
                })
                .connect_lazy(&url)
        };
        let database = Self { backend, clock, readers: pool(readers)?, writer: pool(1)?, ids: Arc::default() };
        // A pool keeps trying until it times out, and then hides the cause.
        let first =
            tokio::time::timeout(Duration::from_secs(10), <sqlx::AnyConnection as sqlx::Connection>::connect(&url));
        let first = first.await.context("the database does not answer")?.map_err(super::Error::from);
        sqlx::Connection::close(first.context("cannot open the database")?).await?;
        database.migrate().await?;
        Ok(database)
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }

    pub fn new_id(&self) -> i64 {
        let (node, last) = &mut *self.ids.lock();
        *last = id::next_after(*last, *node, self.clock.now());
        *last
    }

    pub(super) async fn all<T>(&self, sql: Sql, map: impl FnMut(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        Row::map_all(&sql.query(self.backend).fetch_all(&self.readers).await?, map)
    }

    pub(super) async fn first<T>(&self, sql: Sql, map: impl FnMut(&mut Row) -> Result<T>) -> Result<Option<T>> {
        Ok(self.all(sql, map).await?.into_iter().next())
    }

    pub(super) async fn begin(&self) -> Result<Tx> {
        let begin = match self.backend {
            Backend::Sqlite => "BEGIN IMMEDIATE",
            Backend::Postgres => "BEGIN; SELECT pg_advisory_xact_lock(1937337953)",
        };
        Ok(Tx { inner: self.writer.begin_with(begin).await?, backend: self.backend })
    }

    /// Runs one writing statement by itself, and counts the rows that it changed.
    pub(super) async fn write(&self, sql: Sql) -> Result<u64> {
        let mut tx = self.begin().await?;
        let changed = tx.run(sql).await?;
        tx.commit().await?;
        Ok(changed)
    }

    /// Copies SQLite's log into the database file, without holding up the writer.
    pub(super) async fn checkpoint(&self) -> Result<()> {
        self.all(sql!("PRAGMA wal_checkpoint(PASSIVE)"), |_| Ok(())).await.map(drop)
    }
}

fn sqlite_url(folder: &Path) -> anyhow::Result<String> {
    use std::os::unix::fs::DirBuilderExt;
    let problem = || format!("cannot write to the data directory {}", folder.display());
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).with_context(problem)?;
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).with_context(problem)?;
    let url = url::Url::from_file_path(folder.canonicalize()?.join(DATABASE_FILE)).ok().with_context(problem)?;
    Ok(format!("sqlite://{}?mode=rwc", url.path()))
}

/// The one writing transaction. Dropping it rolls it back.
pub(super) struct Tx {
    inner: Transaction<'static, Any>,
    backend: Backend,
}

impl Tx {
    pub async fn run(&mut self, sql: Sql) -> Result<u64> {
        Ok(sql.query(self.backend).execute(&mut *self.inner).await?.rows_affected())
    }

    pub async fn all<T>(&mut self, sql: Sql, map: impl FnMut(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        Row::map_all(&sql.query(self.backend).fetch_all(&mut *self.inner).await?, map)
    }

    pub async fn first<T>(&mut self, sql: Sql, map: impl FnMut(&mut Row) -> Result<T>) -> Result<Option<T>> {
        Ok(self.all(sql, map).await?.into_iter().next())
    }

    /// Runs a statement with `{rows}` for any number of items, and counts the rows that it changed.
    pub async fn run_rows<T>(&mut self, template: &str, items: &[T], bind: impl Fn(&T, &mut Values)) -> Result<u64> {
        let mut changed = 0;
        for chunk in chunks(items) {
            changed += self.run(Sql::rows(template, chunk, &bind)).await?;
        }
        Ok(changed)
    }

    pub async fn all_rows<T, R>(
        &mut self,
        template: &str,
        items: &[T],
        bind: impl Fn(&T, &mut Values),
        mut map: impl FnMut(&mut Row) -> Result<R>,
    ) -> Result<Vec<R>> {
        let mut found = Vec::new();
        for chunk in chunks(items) {
            found.extend(self.all(Sql::rows(template, chunk, &bind), &mut map).await?);
        }
        Ok(found)
    }

    /// Tells every node to read its keys, domains and endpoints again.
    pub async fn directory_changed(&mut self) -> Result<()> {
        self.run(sql!("UPDATE installation SET directory_version = directory_version + 1")).await.map(drop)
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.inner.commit().await?)
    }
}

fn chunks<T>(mut items: &[T]) -> Vec<&[T]> {
    let mut chunks = Vec::new();
    while let Some(power) = items.len().min(MOST_ROWS).checked_ilog2() {
        chunks.extend(items.split_off(..1 << power));
    }
    chunks
}
