//! Opening a database, and reading from it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use synapsea_core::id;

use super::driver::Pool;
use super::link::Link;
use super::sql::{Row, Sql, sql};
use super::transaction::Writes;
use super::{Backend, Folder, Result, postgres_url};
use crate::clock::Clock;

/// In pages.
const LONG_LOG: i64 = 6000;
const QUICK_PASSES: usize = 4;

#[derive(Clone)]
pub enum Location {
    Folder(Folder),
    Postgres { url: String, extra_ca: Option<PathBuf> },
}

impl Location {
    /// SQLite's file, or a URL for each of PostgreSQL's hosts.
    pub(super) fn addresses(&self) -> anyhow::Result<Vec<String>> {
        match self {
            Self::Folder(folder) => Ok(vec![folder.database_file()?]),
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
        database.migrate().await.context("cannot prepare the database")?;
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
        let link = Arc::new(Link::open(backend, location.addresses()?).await?);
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
        self.link.uptime().is_some() && !self.writes.have_just_failed()
    }

    pub fn new_id(&self) -> i64 {
        self.ids.lock().next(self.clock.now())
    }

    pub(super) async fn all<T>(&self, sql: Sql, map: impl FnMut(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        let pools = self.link.pools();
        // Boxed, so that a task which seldom reads does not carry the state of a query.
        Box::pin(pools.unless_lost(pools.readers.run(sql))).await?.map(map)
    }

    pub(super) async fn first<T>(&self, sql: Sql, map: impl FnMut(&mut Row) -> Result<T>) -> Result<Option<T>> {
        Ok(self.all(sql, map).await?.into_iter().next())
    }

    /// Whether a query over an index finds so few rows that reading them all is cheap. The planner cannot tell.
    pub(super) async fn finds_few(&self, query: Sql) -> Result<bool> {
        Ok(self.first(query.then("LIMIT 1 OFFSET 3000"), |_| Ok(())).await?.is_none())
    }

    /// Runs one writing statement by itself, and counts the rows that it changed.
    pub(super) async fn write(&self, sql: Sql) -> Result<u64> {
        let mut tx = self.begin().await?;
        let changed = tx.run(sql).await?;
        tx.commit().await?;
        Ok(changed)
    }

    /// Copies SQLite's log into the database file, beside the writer.
    ///
    /// The log starts over only if it has all been copied when a transaction begins, so under steady writes a long one
    /// needs a last pass in the writer's place. SQLite flushes the file only after a pass that no commit has overtaken.
    /// A few quick ones come first, so that this flush, which is the slow part, is seldom left to the last.
    pub(super) async fn checkpoint(&self) -> Result<()> {
        let pools = self.link.pools();
        let pass = async |pool: &Pool| {
            let rows = pools.unless_lost(pool.run(sql!("PRAGMA wal_checkpoint(PASSIVE)"))).await?;
            let pages = rows.map(|row| row.read::<bool>().and(row.read::<i64>()))?;
            Result::Ok(pages.first().copied().unwrap_or_default())
        };
        let mut pages = pass(&pools.readers).await?;
        if pages < LONG_LOG {
            return Ok(());
        }
        for _ in 0..QUICK_PASSES {
            let before = std::mem::replace(&mut pages, pass(&pools.readers).await?);
            if pages <= before {
                return Ok(());
            }
        }
        pass(&pools.writer).await?;
        Ok(())
    }

    /// Copies SQLite's log into the database file and cuts it to nothing. That holds up the writer, so it gives up
    /// soon, with `false`, if a reader such as a backup still needs the log.
    pub(super) async fn empty_the_log(&self) -> Result<bool> {
        let statements = "PRAGMA busy_timeout = 100; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 10000";
        let pools = self.link.pools();
        let rows = pools.unless_lost(pools.writer.run(Sql::script(statements))).await?;
        let first_columns: Vec<i64> = rows.map(|row| row.read())?;
        Ok(first_columns.get(1) == Some(&0))
    }
}
