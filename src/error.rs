//! Why an operation was refused. The API, the dashboard and SMTP submission each say it in their own way.

use std::time::Duration;

use jiff::Timestamp;
use synapsea_core::import::ImportError;
pub use synapsea_core::text::quoted;

use crate::message::{Invalid, template};
use crate::store;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Template(#[from] template::Fault),
    #[error("`file` was not imported: {0}")]
    Import(ImportError),
    /// The kind of thing that the project does not have.
    #[error("there is no such {0} in this project")]
    NotFound(&'static str),
    #[error("there is no route of this name")]
    NoSuchRoute,
    #[error("the content of this email is gone: SYNAPSEA_BODY_RETENTION has passed, or a recipient was erased")]
    Purged,
    #[error("this key or member may not do that")]
    Forbidden,
    /// The caller may send, but not this email.
    #[error("{0}")]
    NotPermitted(String),
    #[error("this would pass the project's daily limit of {limit} recipients; the count starts anew at midnight UTC")]
    OverDailyLimit { limit: u32, resets_in: Duration },
    #[error("someone else has changed this since it was read; read it again")]
    Overtaken,
    #[error("another template has this alias")]
    AliasTaken,
    #[error("the template {} includes this one by its alias; publish that one without it first", quoted(.0))]
    IncludedBy(String),
    #[error("another project has this name")]
    NameTaken,
    /// The request is sound, but not in the present state.
    #[error("{0}")]
    Conflict(String),
    #[error("this idempotency key was used for another request in the last 24 hours; use a new key")]
    KeyReused,
    /// Our own fault. It is logged where it is made, and the caller is told only to try again.
    #[error("the server cannot store anything right now; try again shortly")]
    Unavailable,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn invalid(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Invalid::new(field, problem).into()
    }

    pub fn over_daily_limit(limit: u32, now: Timestamp) -> Self {
        const DAY: u64 = 24 * 3600;
        Self::OverDailyLimit { limit, resets_in: Duration::from_secs(DAY - now.as_second().unsigned_abs() % DAY) }
    }

    pub fn ours(cause: impl std::fmt::Display) -> Self {
        tracing::error!(error = %cause, "an operation failed");
        Self::Unavailable
    }
}

pub fn check_limit(field: &str, limit: Option<u32>, most: u32) -> Result<()> {
    if limit.is_some_and(|limit| !(1..=most).contains(&limit)) {
        return Err(Error::invalid(field, format!("must be from 1 to {most}, or null")));
    }
    Ok(())
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        Self::ours(error)
    }
}

impl From<store::projects::NameTaken> for Error {
    fn from(_: store::projects::NameTaken) -> Self {
        Self::NameTaken
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::ours(error)
    }
}
