//! Why the database did not do what it was asked.

use std::sync::Arc;

use rusqlite::ErrorCode;

use crate::keyring::SealError;

/// The database failed or holds something unreadable. Nothing was written.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(Arc<Cause>);

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{0}")]
    Sqlite(rusqlite::Error),
    #[error("{0}")]
    Postgres(sqlx::Error),
    #[error("the database holds something unreadable: {0}")]
    Unreadable(String),
    #[error("{0}")]
    Unavailable(&'static str),
}

impl Error {
    pub(super) fn unreadable(what: &str) -> Self {
        Self(Arc::new(Cause::Unreadable(format!("an unexpected value for {what}"))))
    }

    pub(super) fn unavailable(why: &'static str) -> Self {
        Self(Arc::new(Cause::Unavailable(why)))
    }

    pub(super) fn closed() -> Self {
        Self::unavailable("the database has been closed")
    }

    /// Whether the fault lies with the data, so that trying again later is of no use.
    pub fn is_about_the_data(&self) -> bool {
        // PostgreSQL's classes "data exception", "integrity constraint violation" and "limit exceeded".
        matches!(*self.0, Cause::Unreadable(_))
            || matches!(self.sqlite_code(), Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig))
            || ["22", "23", "54"].iter().any(|class| self.has_postgres_code(class))
    }

    /// A quota shows as an I/O error.
    pub(super) fn may_be_a_full_disk(&self) -> bool {
        matches!(self.sqlite_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
    }

    pub(super) fn is_from_a_standby(&self) -> bool {
        self.has_postgres_code("25006")
    }

    pub(super) fn is_about_tls(&self) -> bool {
        match &*self.0 {
            Cause::Postgres(sqlx::Error::Tls(_)) => true,
            Cause::Postgres(sqlx::Error::Io(error)) => crate::net::tls::explain(error).is_some(),
            _ => false,
        }
    }

    fn sqlite_code(&self) -> Option<ErrorCode> {
        if let Cause::Sqlite(error) = &*self.0 { error.sqlite_error_code() } else { None }
    }

    fn has_postgres_code(&self, start: &str) -> bool {
        let Cause::Postgres(sqlx::Error::Database(error)) = &*self.0 else { return false };
        error.code().is_some_and(|code| code.starts_with(start))
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self(Arc::new(Cause::Sqlite(error)))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self(Arc::new(Cause::Postgres(error)))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self(Arc::new(Cause::Unreadable(error.to_string())))
    }
}

impl From<SealError> for Error {
    fn from(error: SealError) -> Self {
        Self(Arc::new(Cause::Unreadable(error.to_string())))
    }
}
