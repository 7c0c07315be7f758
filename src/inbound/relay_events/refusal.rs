//! Why a relay's post is not answered with 200.

use axum::http::StatusCode;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};

use crate::store;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("no route has this events URL; copy it from the Routes page again")]
    UnknownUrl,
    #[error("the route has an `events_secret`, and the post lacks it as Basic credentials or a bearer token")]
    NoPassword,
    #[error("{0}")]
    Unproven(&'static str),
    #[error("the post cannot be read: {0}")]
    Malformed(String),
    #[error("the post is larger than {} MB", .0 >> 20)]
    TooLarge(usize),
    #[error("{0}; post it again shortly")]
    Later(String),
}

impl From<store::Error> for Refusal {
    fn from(error: store::Error) -> Self {
        tracing::error!(%error, "a relay's events cannot be stored");
        Self::Later("nothing can be stored right now".into())
    }
}

impl From<tokio::task::JoinError> for Refusal {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Later(error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, header) = match self {
            Self::UnknownUrl => (StatusCode::NOT_FOUND, None),
            Self::NoPassword => (StatusCode::UNAUTHORIZED, Some([(WWW_AUTHENTICATE, "Basic realm=\"events\"")])),
            Self::Unproven(_) => (StatusCode::FORBIDDEN, None),
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, None),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, None),
            Self::Later(_) => (StatusCode::TOO_MANY_REQUESTS, Some([(RETRY_AFTER, "10")])),
        };
        (status, header, format!("{self}\n")).into_response()
    }
}
