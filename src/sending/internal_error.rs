//! Why an attempt could not be made, through no fault of the recipient's server.

use crate::message::Unreadable;
use crate::store;

pub enum InternalError {
    Database(store::Error),
    /// Trying again would not help.
    Broken(String),
}

impl From<store::Error> for InternalError {
    fn from(error: store::Error) -> Self {
        if error.is_about_the_data() { Self::Broken(error.to_string()) } else { Self::Database(error) }
    }
}

impl From<Unreadable> for InternalError {
    fn from(error: Unreadable) -> Self {
        Self::Broken(error.to_string())
    }
}

impl From<tokio::task::JoinError> for InternalError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Broken(error.to_string())
    }
}
