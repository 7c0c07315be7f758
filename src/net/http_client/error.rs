//! Why a request got no answer, in plain words.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use super::connection::CONNECT_TIMEOUT;
use crate::net::dns::DnsError;
use crate::net::guard::Forbidden;
use crate::net::tls::{self, TlsFault};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum HttpError {
    #[error("{0}")]
    Forbidden(Forbidden),
    #[error("the name {0} was not found in DNS")]
    NameNotFound(String),
    #[error("{0}")]
    Dns(DnsError),
    #[error("connection refused: nothing listens on that port")]
    Refused,
    #[error("{1}")]
    Tls(TlsFault, String),
    #[error("timed out after {} s", .0.as_secs_f32())]
    Timeout(Duration),
    #[error("the connection was closed before a full answer came")]
    Closed,
    #[error("the answer is not valid HTTP/1.1: {0}")]
    Malformed(String),
    #[error("the request failed: {0}")]
    Other(String),
}

impl HttpError {
    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Timeout(_))
    }

    /// Finds the cause beneath the layers of the HTTP library.
    pub(super) fn of(error: &(dyn Error + 'static)) -> Self {
        if let Some(own) = error.downcast_ref::<Self>() {
            return own.clone();
        }
        match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(ErrorKind::ConnectionRefused) => return Self::Refused,
            Some(ErrorKind::TimedOut) => return Self::Timeout(CONNECT_TIMEOUT),
            Some(
                ErrorKind::ConnectionReset
                | ErrorKind::ConnectionAborted
                | ErrorKind::BrokenPipe
                | ErrorKind::UnexpectedEof,
            ) => return Self::Closed,
            _ => {}
        }
        match (error.downcast_ref::<hyper::Error>(), tls::explain(error), error.source()) {
            (Some(http), ..) if http.is_parse() => Self::Malformed(http.to_string()),
            (Some(http), ..) if http.is_incomplete_message() || http.is_canceled() || http.is_closed() => Self::Closed,
            (_, Some(words), _) => Self::Tls(TlsFault::of(error), words),
            (.., Some(cause)) => Self::of(cause),
            _ => Self::Other(error.to_string()),
        }
    }
}
