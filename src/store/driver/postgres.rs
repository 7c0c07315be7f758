//! PostgreSQL is a round trip away, and writers wait for each other. So the rows of a many-row statement travel as one
//! array for each column, and independent writes as one statement.

use std::fmt::Write;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::{Arguments, AssertSqlSafe, Column, ConnectOptions, Either, Executor, PgConnection, Postgres, Row, TypeInfo};

use super::{CONNECT_TIMEOUT, Purpose};
use crate::store::sql::{Shape, Sql};
use crate::store::values::{Rows, Value};
use crate::store::{Error, Result};

const READERS: u32 = 8;
/// Each mixture of writes that travel together is a statement of its own.
const CACHED_STATEMENTS: usize = 400;
/// Every statement is written for an index. Left alone, the planner keeps plans that it made for empty tables.
/// The timeouts end the transaction of a node that has stopped asking or reading, which would stop all the others.
const SETTINGS: &str = "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET enable_bitmapscan = off; SET jit = off; SET idle_in_transaction_session_timeout = '5s';
    SET tcp_user_timeout = '5s'; SET client_min_messages = warning;";
/// A plan for a short array looks cheaper than one for any array, and so would be made anew each time.
const FOR_WRITING: &str = "SET plan_cache_mode = force_generic_plan";
const IS_STANDBY: &str = "SELECT 1 WHERE current_setting('transaction_read_only') = 'on'";

/// PgBouncer refuses a client that asks for `extra_float_digits`.
fn options(url: &str) -> sqlx::Result<PgConnectOptions> {
    Ok(url.parse::<PgConnectOptions>()?.extra_float_digits(None))
}

async fn expect_primary(connection: &mut PgConnection) -> sqlx::Result<()> {
    if !connection.fetch_all(IS_STANDBY).await?.is_empty() {
        return Err(sqlx::Error::Io(std::io::Error::other("the server is read-only, as a standby is")));
    }
    Ok(())
}

pub struct Pool(sqlx::Pool<Postgres>);

impl Pool {
    pub(super) fn new(url: &str, purpose: Purpose) -> Result<Self> {
        let (size, own_settings) = match purpose {
            Purpose::Reading => (READERS, ""),
            Purpose::Writing => (1, FOR_WRITING),
        };
        let pool = PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(CONNECT_TIMEOUT)
            .idle_timeout(Duration::from_mins(1))
            .test_before_acquire(false)
            .after_connect(move |connection, _| {
                Box::pin(async move {
                    connection.execute(AssertSqlSafe(format!("{SETTINGS} {own_settings}"))).await?;
                    // One name may lead to the primary and to a standby in turn.
                    expect_primary(connection).await
                })
            });
        Ok(Self(pool.connect_lazy_with(options(url)?.statement_cache_capacity(CACHED_STATEMENTS))))
    }

    pub async fn acquire(&self) -> Result<Connection> {
        Ok(Connection::Pooled(self.0.acquire().await?))
    }

    pub async fn close(&self) {
        self.0.close().await;
    }
}

pub enum Connection {
    Pooled(PoolConnection<Postgres>),
    Alone(PgConnection),
}

impl Connection {
    /// Outside the pools, and with the server's own settings.
    pub async fn alone(url: &str) -> Result<Self> {
        Ok(Self::Alone(options(url)?.connect().await?))
    }

    fn wire(&mut self) -> &mut PgConnection {
        match self {
            Self::Pooled(connection) => connection,
            Self::Alone(connection) => connection,
        }
    }

    pub async fn expect_primary(&mut self) -> Result<()> {
        Ok(expect_primary(self.wire()).await?)
    }

    /// Keeps it from going back to its pool.
    pub fn discard(self) {
        if let Self::Pooled(mut connection) = self {
            connection.close_on_drop();
        }
    }

    /// With a goodbye, for lack of which the server would log an error.
    pub async fn close(self) {
        if let Self::Alone(connection) = self {
            let _ = sqlx::Connection::close(connection).await;
        }
    }

    pub(in crate::store) async fn run(&mut self, sql: Sql) -> Result<Rows> {
        let mut results = match sql.shape {
            Shape::Script => self.wire().fetch_many(AssertSqlSafe(sql.text)),
            _ => self.wire().fetch_many(Statement::of(sql)?.into_query()),
        };
        let mut rows = Rows::default();
        while let Some(result) = results.try_next().await? {
            match result {
                Either::Left(done) => rows.changed += done.rows_affected(),
                Either::Right(row) => read(&row, &mut rows)?,
            }
        }
        Ok(rows)
    }

    /// The writes run in no order, and none sees what another does.
    pub(in crate::store) async fn write_together(&mut self, writes: Vec<Sql>) -> Result<()> {
        let mut statement = Statement::default();
        for (number, sql) in writes.into_iter().enumerate() {
            let _ = write!(statement.text, "{} write{number} AS (", if number == 0 { "WITH" } else { "," });
            statement.append(sql)?;
            statement.text.push(')');
        }
        statement.text.push_str(" SELECT 1");
        self.wire().execute(statement.into_query()).await?;
        Ok(())
    }

    pub(super) async fn read_in_steps(
        &mut self,
        sql: Sql,
        mut take: impl AsyncFnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        let (mut found, mut rows) = (self.wire().fetch(Statement::of(sql)?.into_query()), Rows::default());
        while let Some(row) = found.try_next().await? {
            read(&row, &mut rows)?;
            if rows.are_plenty() {
                take(std::mem::take(&mut rows)).await?;
            }
        }
        take(rows).await
    }
}

/// With numbered placeholders.
#[derive(Default)]
struct Statement {
    text: String,
    arguments: PgArguments,
}

impl Statement {
    fn of(sql: Sql) -> Result<Self> {
        let mut statement = Self::default();
        statement.append(sql)?;
        Ok(statement)
    }

    fn into_query(self) -> sqlx::query::Query<'static, Postgres, PgArguments> {
        sqlx::query_with(AssertSqlSafe(self.text), self.arguments)
    }

    fn append(&mut self, Sql { mut text, values, shape }: Sql) -> sqlx::Result<()> {
        let (columns, count) = match shape {
            Shape::Rows { columns, count } => (columns, count),
            Shape::Single | Shape::Script => (0, 0),
        };
        if columns > 0 {
            text = text.replacen("{rows}", &format!("SELECT * FROM unnest(?{})", ",?".repeat(columns - 1)), 1);
        }
        for (index, piece) in text.split('?').enumerate() {
            if index > 0 {
                let _ = write!(self.text, "${}", self.arguments.len() + index);
            }
            self.text.push_str(piece);
        }
        for column in 0..columns {
            let cells = (0..count).map(|row| values.get(row * columns + column));
            let added = match values.get(column) {
                Value::Integer(_) => self.arguments.add(Vec::from_iter(cells.map(Value::integer))),
                Value::Text(_) => self.arguments.add(Vec::from_iter(cells.map(Value::text))),
                Value::Blob(_) => self.arguments.add(Vec::from_iter(cells.map(Value::blob))),
            };
            added.map_err(sqlx::Error::Encode)?;
        }
        for index in columns * count..values.len() {
            let added = match values.get(index) {
                Value::Integer(number) => self.arguments.add(number),
                Value::Text(text) => self.arguments.add(text),
                Value::Blob(bytes) => self.arguments.add(bytes),
            };
            added.map_err(sqlx::Error::Encode)?;
        }
        Ok(())
    }
}

fn read(row: &PgRow, rows: &mut Rows) -> Result<()> {
    for (index, column) in row.columns().iter().enumerate() {
        rows.values.push(match column.type_info().name() {
            "INT8" | "INT4" => Value::Integer(row.try_get_unchecked(index)?),
            "TEXT" => Value::Text(row.try_get_unchecked(index)?),
            "BYTEA" => Value::Blob(row.try_get_unchecked(index)?),
            "VOID" => Value::Integer(None),
            other => return Err(Error::unreadable(other)),
        });
    }
    rows.end_row();
    Ok(())
}
