//! Writing transactions.
//!
//! They run one at a time, on PostgreSQL as on SQLite, across all nodes. So there are no deadlocks, no races between a
//! check and its write, and ids given out inside a transaction are in commit order. Throughput comes from the size of
//! the batches, not from their number.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{Histogram, IntCounter};

use super::driver::Connection;
use super::link::Pools;
use super::sql::{Row, Sql, Values};
use super::values::Rows;
use super::{Backend, Database, Error, Result};
use crate::metrics;

/// For this long after a write has failed, the next is expected to fail too.
const DISTRUST: Duration = Duration::from_secs(3);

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
    pub(super) fn have_just_failed(&self) -> bool {
        self.failed_at.lock().is_some_and(|time| time.elapsed() <= DISTRUST)
    }

    fn note<T>(&self, result: Result<T>) -> Result<T> {
        if result.as_ref().is_err_and(|error| !error.is_about_the_data()) {
            self.failures.inc();
            *self.failed_at.lock() = Some(Instant::now());
        }
        result
    }
}

impl Database {
    pub(super) async fn begin(&self) -> Result<Tx> {
        self.start_transaction(false).await
    }

    /// For a task that has a thread to itself. SQLite's statements then run right there.
    pub(super) async fn begin_on_this_thread(&self) -> Result<Tx> {
        self.start_transaction(true).await
    }

    async fn start_transaction(&self, may_block: bool) -> Result<Tx> {
        let (pools, began) = (self.link.pools(), Instant::now());
        let mut connection = self.writes.note(pools.unless_lost(pools.writer.acquire()).await)?;
        let begin = match &mut connection {
            Connection::Sqlite(connection) => {
                connection.blocks_the_caller = may_block;
                "BEGIN IMMEDIATE"
            }
            Connection::Postgres(_) => {
                "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(1937337953::bigint)"
            }
        };
        let (connection, writes) = (Some(connection), self.writes.clone());
        let mut tx = Tx { connection, put_off: Vec::new(), pools, writes, began, backend: self.backend };
        tx.command(begin).await.map(|()| tx)
    }
}

/// The one writing transaction. Dropping it rolls it back.
pub(super) struct Tx {
    /// Until the commit.
    connection: Option<Connection>,
    /// Writes that have not yet been sent to PostgreSQL, each with its table.
    put_off: Vec<(&'static str, Sql)>,
    pools: Arc<Pools>,
    writes: Arc<Writes>,
    began: Instant,
    pub backend: Backend,
}

impl Drop for Tx {
    fn drop(&mut self) {
        let Some(Connection::Postgres(mut connection)) = self.connection.take() else { return };
        let pools = self.pools.clone();
        tokio::spawn(async move {
            if pools.unless_lost(connection.run(Sql::script("ROLLBACK"))).await.is_err() {
                connection.discard();
            }
        });
    }
}

impl Tx {
    async fn step(&mut self, sql: Sql) -> Result<Rows> {
        self.catch_up_for(&sql).await?;
        let connection = self.connection.as_mut().ok_or_else(Error::closed)?;
        self.writes.note(self.pools.unless_lost(connection.run(sql)).await)
    }

    /// Statements that take no values.
    pub async fn command(&mut self, text: &'static str) -> Result<()> {
        self.step(Sql::script(text)).await?;
        Ok(())
    }

    /// Counts the rows that it changed.
    pub async fn run(&mut self, sql: Sql) -> Result<u64> {
        Ok(self.step(sql).await?.changed)
    }

    pub async fn all<T>(&mut self, sql: Sql, map: impl FnMut(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        self.step(sql).await?.map(map)
    }

    pub async fn first<T>(&mut self, sql: Sql, map: impl FnMut(&mut Row) -> Result<T>) -> Result<Option<T>> {
        Ok(self.all(sql, map).await?.into_iter().next())
    }

    /// Runs a statement with `{rows}` for any number of items, and counts the rows that it changed.
    pub async fn run_rows<T>(&mut self, template: &str, items: &[T], bind: impl Fn(&T, &mut Values)) -> Result<u64> {
        let mut changed = 0;
        for chunk in self.backend.chunks(items) {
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
        for chunk in self.backend.chunks(items) {
            found.extend(self.all(Sql::rows(template, chunk, &bind), &mut map).await?);
        }
        Ok(found)
    }

    /// For a write that reads and changes only `table`. On PostgreSQL it waits until a statement names that table, or
    /// until the commit, and then shares a round trip with the others that have waited.
    pub async fn write(&mut self, table: &'static str, sql: Sql) -> Result<()> {
        if self.backend == Backend::Sqlite {
            self.step(sql).await?;
        } else {
            self.catch_up_for(&sql).await?;
            self.put_off.push((table, sql));
        }
        Ok(())
    }

    /// [`Self::write`] with `{rows}`, for any number of items.
    pub async fn write_rows<T>(
        &mut self,
        table: &'static str,
        template: &str,
        items: &[T],
        bind: impl Fn(&T, &mut Values),
    ) -> Result<()> {
        for chunk in self.backend.chunks(items) {
            self.write(table, Sql::rows(template, chunk, &bind)).await?;
        }
        Ok(())
    }

    async fn catch_up_for(&mut self, next: &Sql) -> Result<()> {
        if self.put_off.iter().any(|(table, _)| next.text.contains(table)) {
            self.catch_up().await?;
        }
        Ok(())
    }

    /// Sends the writes that have been put off.
    pub async fn catch_up(&mut self) -> Result<()> {
        if let Some(Connection::Postgres(connection)) = &mut self.connection
            && !self.put_off.is_empty()
        {
            let write = Box::pin(connection.write_together(self.put_off.drain(..).map(|(_, sql)| sql).collect()));
            self.writes.note(self.pools.unless_lost(write).await)?;
        }
        Ok(())
    }

    pub async fn commit(mut self) -> Result<()> {
        self.catch_up().await?;
        self.command("COMMIT").await?;
        self.connection = None;
        self.writes.commits.observe(self.began.elapsed().as_secs_f64());
        Ok(())
    }
}
