//! Connections to either database behind one face.

pub(super) mod postgres;
pub(super) mod sqlite;

use std::time::Duration;

use super::sql::Sql;
use super::values::Rows;
use super::{Backend, Result};

/// For a new connection, and for a turn at one of a pool's.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Reading,
    Writing,
}

pub(super) enum Pool {
    Sqlite(sqlite::Pool),
    Postgres(postgres::Pool),
}

impl Pool {
    /// `address` is SQLite's file, or PostgreSQL's URL.
    pub fn new(backend: Backend, address: &str, purpose: Purpose) -> Result<Self> {
        Ok(match backend {
            Backend::Sqlite => Self::Sqlite(sqlite::Pool::new(address, purpose)),
            Backend::Postgres => Self::Postgres(postgres::Pool::new(address, purpose)?),
        })
    }

    pub async fn acquire(&self) -> Result<Connection> {
        match self {
            Self::Sqlite(pool) => pool.acquire().await.map(Connection::Sqlite),
            Self::Postgres(pool) => Box::pin(pool.acquire()).await.map(Connection::Postgres),
        }
    }

    pub async fn run(&self, sql: Sql) -> Result<Rows> {
        self.acquire().await?.run(sql).await
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool) => pool.close().await,
        }
    }
}

pub(super) enum Connection {
    Sqlite(sqlite::Connection),
    Postgres(postgres::Connection),
}

impl Connection {
    pub async fn run(&mut self, sql: Sql) -> Result<Rows> {
        match self {
            Self::Sqlite(connection) => connection.run(sql).await,
            Self::Postgres(connection) => Box::pin(connection.run(sql)).await,
        }
    }

    /// Runs a query whose rows need not fit in memory together.
    pub async fn read_in_steps(&mut self, sql: Sql, take: impl AsyncFnMut(Rows) -> Result<()>) -> Result<()> {
        match self {
            Self::Sqlite(connection) => connection.read_in_steps(sql, take).await,
            Self::Postgres(connection) => connection.read_in_steps(sql, take).await,
        }
    }
}
