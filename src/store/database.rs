//! Statements and transactions.
//!
//! Writing transactions run one at a time, on PostgreSQL as on SQLite, across all nodes. So there are no deadlocks,
//! no races between a check and its write, and ids given out inside a transaction are in commit order. Throughput
//! comes from the size of the batches, not from their number.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{Histogram, IntCounter};
use synapsea_core::id;

use super::connection::{Driver, Pooled, execute, fetch};
use super::link::{Link, Pools};
use super::sql::{Row, Sql, Values, sql};
use super::{Backend, Folder, Result, postgres_url};
use crate::clock::Clock;
use crate::metrics;

/// Many-row statements come in powers of two up to this, so that all their shapes fit the statement cache.
const MOST_ROWS: usize = 64;
/// For this long after a write has failed, the next is expected to fail too.
const DISTRUST: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub enum Location {
    Folder(Folder),
    Postgres { url: String, extra_ca: Option<PathBuf> },
}

impl Location {
    pub(super) fn backend(&self) -> Backend {
        match self {
            Self::Folder(_) => Backend::Sqlite,
            Self::Postgres { .. } => Backend::Postgres,
        }
    }

    /// What the driver connects to; for PostgreSQL, each of its hosts.
    pub(super) fn urls(&self) -> anyhow::Result<Vec<String>> {
        match self {
            Self::Folder(folder) => Ok(vec![folder.url()?]),
            Self::Postgres { url, extra_ca } => postgres_url::for_each_host(url, extra_ca.as_deref()),
        }
    }
}

#[derive(Clone)]
pub struct Database {
    pub backend: Backend,
    /// With SQLite.
    pub folder: Option<Folder>,
    pub clock: Clock,
    pub writes: Arc<Writes>,
    pub(super) link: Arc<Link>,
    pub(super) ids: Arc<Mutex<id::Generator>>,
}

/// How this node's writing transactions have fared.
pub struct Writes {
    pub commits: Histogram,
    pub failures: IntCounter,
    failed_at: Mutex<Option<Instant>>,
}

impl Default for Writes {
    fn default() -> Self {
        Self {
            commits: metrics::histogram("database_commit_seconds", "Writing transactions, with their wait"),
            failures: metrics::counter("database_write_failures_total", "Transactions that the database refused"),
            failed_at: Mutex::default(),
        }
    }
}

impl Writes {
    fn note<T>(&self, result: Result<T>) -> Result<T> {
        if result.as_ref().is_err_and(|error| !error.is_about_the_data()) {
            self.failures.inc();
            *self.failed_at.lock() = Some(Instant::now());
        }
        result
    }
}

impl Database {
    /// Connects, making the database if it is new, and brings its tables up to date.
    pub async fn open(location: &Location, clock: Clock) -> anyhow::Result<Self> {
        let mut _only_opener = None;
        if let Location::Folder(folder) = location {
            folder.make()?;
            _only_opener = Some(folder.lock_for_opening()?);
            folder.refuse_if_marked()?;
            folder.refuse_a_foreign_log()?;
            folder.make_database_file()?;
        }
        let database = Self::connect(location, clock).await?;
        database.migrate().await?;
        Ok(database)
    }

    /// Connects to a database that has its tables, and leaves it as it is.
    pub async fn open_existing(location: &Location, clock: Clock) -> anyhow::Result<Option<Self>> {
        let has_tables = match location {
            Location::Folder(folder) if !folder.has_database()? => return Ok(None),
            Location::Folder(folder) => {
                let _only_opener = folder.lock_for_opening()?;
                folder.refuse_if_marked()?;
                folder.refuse_a_foreign_log()?;
                "SELECT 1 FROM sqlite_master WHERE name = 'installation'"
            }
            Location::Postgres { .. } => "SELECT 1 WHERE to_regclass('installation') IS NOT NULL",
        };
        let database = Self::connect(location, clock).await?;
        Ok(database.first(sql!(has_tables), |_| Ok(())).await?.map(|()| database))
    }

    async fn connect(location: &Location, clock: Clock) -> anyhow::Result<Self> {
        let (backend, folder) = match location {
            Location::Folder(folder) => (Backend::Sqlite, Some(folder.clone())),
            Location::Postgres { .. } => (Backend::Postgres, None),
        };
        let link = Arc::new(Link::open(backend, location.urls()?).await?);
        Ok(Self { backend, folder, clock, writes: Arc::default(), link, ids: Arc::default() })
    }

    /// Ties the log that this server will write to this very file, so that it is never applied to a copy.
    pub(super) async fn stamp(&self) -> anyhow::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let _only_opener = folder.lock_for_opening()?;
        let stamp = fastrand::i32(1..);
        folder.remove_stamp();
        self.write(sql!(format!("PRAGMA user_version = {stamp}"))).await?;
        if self.empty_the_log().await? {
            folder.write_stamp(stamp)?;
        }
        Ok(())
    }

    pub async fn close(&self) {
        let pools = self.link.pools();
        pools.readers.close().await;
        pools.writer.close().await;
    }

    /// Whether it answers, and has refused no write just now.
    pub fn is_writable(&self) -> bool {
        self.link.uptime().is_some() && self.writes.failed_at.lock().is_none_or(|time| time.elapsed() > DISTRUST)
    }

    pub fn new_id(&self) -> i64 {
        self.ids.lock().next(self.clock.now())
    }

    pub(super) async fn all<T>(&self, sql: Sql, map: impl FnMut(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        let pools = self.link.pools();
        Row::map_all(&pools.unless_lost(pools.readers.fetch(sql.statement(self.backend))).await?, map)
    }

    pub(super) async fn first<T>(&self, sql: Sql, map: impl FnMut(&mut Row) -> Result<T>) -> Result<Option<T>> {
        Ok(self.all(sql, map).await?.into_iter().next())
    }

    /// Whether a query over an index finds so few rows that reading them all is cheap. The planner cannot tell.
    pub(super) async fn finds_few(&self, query: Sql) -> Result<bool> {
        Ok(self.first(query.then("LIMIT 1 OFFSET 3000"), |_| Ok(())).await?.is_none())
    }

    pub(super) async fn begin(&self) -> Result<Tx> {
        let begin = match self.backend {
            Backend::Sqlite => "BEGIN IMMEDIATE",
            Backend::Postgres => "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(1937337953)",
        };
        let (pools, began) = (self.link.pools(), Instant::now());
        let connection = Some(self.writes.note(pools.unless_lost(pools.writer.acquire()).await)?);
        let mut tx = Tx { connection, pools, writes: self.writes.clone(), began, backend: self.backend };
        tx.command(begin).await.map(|()| tx)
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
        self.all(sql!("PRAGMA wal_checkpoint(PASSIVE)"), |_| Ok(())).await?;
        Ok(())
    }

    /// Copies SQLite's log into the database file and cuts it to nothing. That holds up the writer, so it gives up
    /// soon, with `false`, if a reader such as a backup still needs the log.
    pub(super) async fn empty_the_log(&self) -> Result<bool> {
        let statements = "PRAGMA busy_timeout = 100; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 10000";
        let pools = self.link.pools();
        let rows = pools.unless_lost(pools.writer.fetch(Sql::script(statements))).await?;
        let first_columns: Vec<i64> = Row::map_all(&rows, |row| row.read())?;
        Ok(first_columns.get(1) == Some(&0))
    }
}

/// The one writing transaction. Dropping it rolls it back.
///
/// Not sqlx's own: that counts how deep a connection is in transactions, and loses count when SQLite rolls back by
/// itself on a full disk, or when a caller goes away during `BEGIN`.
pub(super) struct Tx {
    /// Until the commit.
    connection: Option<Pooled>,
    pools: Arc<Pools>,
    writes: Arc<Writes>,
    began: Instant,
    pub backend: Backend,
}

impl Drop for Tx {
    fn drop(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        let pools = self.pools.clone();
        tokio::spawn(async move {
            if pools.unless_lost(execute(connection.driver(), Sql::script("ROLLBACK"))).await.is_err() {
                connection.close_on_drop();
            }
        });
    }
}

impl Tx {
    async fn step<'a, T, F>(&'a mut self, work: impl FnOnce(&'a mut Driver) -> F) -> Result<T>
    where
        F: Future<Output = sqlx::Result<T>>,
    {
        let connection = self.connection.as_mut().ok_or(sqlx::Error::PoolClosed)?.driver();
        self.writes.note(self.pools.unless_lost(work(connection)).await)
    }

    /// Statements that take no values.
    pub async fn command(&mut self, text: &'static str) -> Result<()> {
        self.step(|connection| execute(connection, Sql::script(text))).await?;
        Ok(())
    }

    pub async fn run(&mut self, sql: Sql) -> Result<u64> {
        let statement = sql.statement(self.backend);
        self.step(|connection| execute(connection, statement)).await
    }

    pub async fn all<T>(&mut self, sql: Sql, map: impl FnMut(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        let statement = sql.statement(self.backend);
        Row::map_all(&self.step(|connection| fetch(connection, statement)).await?, map)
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

    pub async fn commit(mut self) -> Result<()> {
        self.command("COMMIT").await?;
        self.connection = None;
        self.writes.commits.observe(self.began.elapsed().as_secs_f64());
        Ok(())
    }
}

pub(super) fn chunks<T>(mut items: &[T]) -> Vec<&[T]> {
    let mut chunks = Vec::new();
    while let Some(power) = items.len().min(MOST_ROWS).checked_ilog2() {
        chunks.extend(items.split_off(..1 << power));
    }
    chunks
}
