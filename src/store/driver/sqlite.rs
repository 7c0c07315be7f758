//! SQLite is a library, so a statement holds up the thread that runs it. That is one of the runtime's threads for
//! blocking work, unless the caller has a thread to itself.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{OpenFlags, Statement};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::spawn_blocking;

use super::{CONNECT_TIMEOUT, Purpose};
use crate::store::sql::{Shape, Sql};
use crate::store::values::{Rows, Value, Values};
use crate::store::{Error, Result};

const READERS: u32 = 4;
/// A server makes its checkpoints in the background, and the automatic one only bounds the log. The default cache of 2 MB
/// is too small for a commit that fans events out to many endpoints. What is deleted is overwritten, or an erased
/// address would stay in freed pages.
const FOR_WRITING: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 15000;
    PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -4096; PRAGMA secure_delete = ON";
/// Each commit empties a reader's cache.
const FOR_READING: &str = "PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -1024";
/// Room for every statement of the writer's batch, with each number of rows.
const CACHED_STATEMENTS: usize = 200;

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    file: PathBuf,
    settings: &'static str,
    size: u32,
    turns: Arc<Semaphore>,
    idle: Mutex<Vec<rusqlite::Connection>>,
}

impl Pool {
    pub(super) fn new(file: &str, purpose: Purpose) -> Self {
        match purpose {
            Purpose::Reading => Self::of(file, READERS, FOR_READING),
            Purpose::Writing => Self::of(file, 1, FOR_WRITING),
        }
    }

    fn of(file: &str, size: u32, settings: &'static str) -> Self {
        let turns = Arc::new(Semaphore::new(size as usize));
        Self(Arc::new(Shared { file: file.into(), settings, size, turns, idle: Mutex::default() }))
    }

    pub async fn acquire(&self) -> Result<Connection> {
        let turn = tokio::time::timeout(CONNECT_TIMEOUT, self.0.turns.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| Error::unavailable("the database is too busy"))?.map_err(|_| Error::closed())?;
        let connection = self.0.idle.lock().pop();
        Ok(Connection { lent: Some(Lent { connection, pool: self.clone(), _turn: turn }), blocks_the_caller: false })
    }

    /// Waits for the connections that are in use.
    pub async fn close(&self) {
        let _all = self.0.turns.acquire_many(self.0.size).await;
        self.0.turns.close();
        let idle = std::mem::take(&mut *self.0.idle.lock());
        // The last one to close copies the log into the database file.
        let _ = spawn_blocking(move || drop(idle)).await;
    }
}

/// Dropping it rolls its transaction back.
pub struct Connection {
    /// It travels with a statement, so it is gone if the caller did not wait for one.
    lent: Option<Lent>,
    pub blocks_the_caller: bool,
}

impl Connection {
    /// Outside the pools, and with SQLite's own settings.
    pub async fn alone(file: &str) -> Result<Self> {
        Pool::of(file, 1, "").acquire().await
    }

    pub(in crate::store) async fn run(&mut self, sql: Sql) -> Result<Rows> {
        self.work(move |connection| run(connection, &sql, |_| {})).await
    }

    pub(super) async fn read_in_steps(
        &mut self,
        sql: Sql,
        mut take: impl AsyncFnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        let (sender, mut steps) = mpsc::channel(1);
        let read = self.work(move |connection| {
            run(connection, &sql, |rows| {
                if rows.are_plenty() {
                    let _ = sender.blocking_send(std::mem::take(rows));
                }
            })
        });
        let take_steps = async {
            while let Some(rows) = steps.recv().await {
                take(rows).await?;
            }
            Ok(())
        };
        let (rest, ()) = tokio::try_join!(read, take_steps)?;
        take(rest).await
    }

    async fn work(
        &mut self,
        work: impl FnOnce(&rusqlite::Connection) -> Result<Rows> + Send + 'static,
    ) -> Result<Rows> {
        let mut lent = self.lent.take().ok_or_else(Error::closed)?;
        let work = move || (lent.connection().and_then(work), lent);
        let (rows, lent) =
            if self.blocks_the_caller { work() } else { spawn_blocking(work).await.map_err(|_| Error::closed())? };
        self.lent = Some(lent);
        rows
    }
}

/// A turn at one of a pool's connections.
struct Lent {
    connection: Option<rusqlite::Connection>,
    pool: Pool,
    _turn: OwnedSemaphorePermit,
}

impl Lent {
    fn connection(&mut self) -> Result<&rusqlite::Connection> {
        match &mut self.connection {
            Some(connection) => Ok(connection),
            none => Ok(none.insert(open(&self.pool.0.file, self.pool.0.settings)?)),
        }
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take()
            && (connection.is_autocommit() || connection.execute_batch("ROLLBACK").is_ok())
        {
            self.pool.0.idle.lock().push(connection);
        }
    }
}

fn open(file: &Path, settings: &str) -> rusqlite::Result<rusqlite::Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = rusqlite::Connection::open_with_flags(file, flags)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    // Otherwise a statement with a partial index in reach is planned anew for each set of values.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.execute_batch(settings)?;
    Ok(connection)
}

fn run(connection: &rusqlite::Connection, sql: &Sql, mut after_each_row: impl FnMut(&mut Rows)) -> Result<Rows> {
    let mut rows = Rows::default();
    if sql.shape == Shape::Script {
        let mut statements = rusqlite::Batch::new(connection, &sql.text);
        while let Some(mut statement) = statements.next()? {
            read(&mut statement, &mut rows, &mut after_each_row)?;
        }
    } else {
        let mut statement = match sql.shape {
            Shape::Rows { columns, count } => {
                connection.prepare_cached(&traced(with_rows(&sql.text, columns, count)))?
            }
            _ => connection.prepare_cached(traced(&sql.text))?,
        };
        bind(&mut statement, &sql.values)?;
        read(&mut statement, &mut rows, after_each_row)?;
    }
    rows.changed = connection.changes();
    Ok(rows)
}

fn traced<T: AsRef<str>>(statement: T) -> T {
    tracing::trace!(statement = statement.as_ref());
    statement
}

/// Spells `{rows}` out as `VALUES (?,?),(?,?)`.
fn with_rows(template: &str, columns: usize, count: usize) -> String {
    let row = [",(?", &",?".repeat(columns.saturating_sub(1)), ")"].concat();
    let (before, after) = template.split_once("{rows}").unwrap_or((template, ""));
    [before, "VALUES ", row.repeat(count).trim_start_matches(','), after].concat()
}

fn bind(statement: &mut Statement<'_>, values: &Values) -> rusqlite::Result<()> {
    for index in 0..values.len() {
        let value = match values.get(index) {
            Value::Integer(Some(number)) => ValueRef::Integer(number),
            Value::Text(Some(text)) => ValueRef::Text(text.as_bytes()),
            Value::Blob(Some(bytes)) => ValueRef::Blob(bytes),
            Value::Integer(None) | Value::Text(None) | Value::Blob(None) => ValueRef::Null,
        };
        statement.raw_bind_parameter(index + 1, ToSqlOutput::Borrowed(value))?;
    }
    Ok(())
}

fn read(statement: &mut Statement<'_>, rows: &mut Rows, mut after_each_row: impl FnMut(&mut Rows)) -> Result<()> {
    let mut found = statement.raw_query();
    while let Some(row) = found.next()? {
        for column in 0..row.as_ref().column_count() {
            rows.values.push(match row.get_ref(column)? {
                ValueRef::Null => Value::Integer(None),
                ValueRef::Integer(number) => Value::Integer(Some(number)),
                ValueRef::Blob(bytes) => Value::Blob(Some(bytes)),
                other => Value::Text(Some(other.as_str().map_err(|_| Error::unreadable("a text"))?)),
            });
        }
        rows.end_row();
        after_each_row(rows);
    }
    Ok(())
}
