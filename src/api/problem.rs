//! Errors in the flat shape, and with the names, that Resend's SDKs understand.

use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::error::Error;
use crate::message::{Invalid, template};
use crate::store;

/// What a handler gives.
pub type Reply<T> = Result<axum::Json<T>, Problem>;

/// Our names that are also Resend's. Its PHP SDK takes an answer with any other for a success, unless that has `error`.
const KNOWN_TO_SDKS: [&str; 11] = [
    "daily_quota_exceeded",
    "invalid_access",
    "validation_error",
    "missing_required_field",
    "missing_api_key",
    "invalid_api_key",
    "restricted_api_key",
    "invalid_idempotent_request",
    "rate_limit_exceeded",
    "not_found",
    "method_not_allowed",
];

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct Problem {
    #[serde(rename = "statusCode")]
    status_code: u16,
    /// A stable word, such as `validation_error`.
    pub name: &'static str,
    /// Names the field and the remedy.
    pub message: String,
    /// The same again, where `name` is one that Resend's SDKs do not know.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    error: Option<Box<Problem>>,
    #[serde(skip)]
    retry_after: Option<Duration>,
}

impl Problem {
    pub fn new(status: StatusCode, name: &'static str, message: impl Into<String>) -> Self {
        Self { status_code: status.as_u16(), name, message: message.into(), error: None, retry_after: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "validation_error", message)
    }

    pub fn missing(field: &str) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "missing_required_field", format!("missing field `{field}`"))
    }

    pub fn too_large(message: impl Into<String>) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "service_unavailable", message).retry_after(Duration::from_secs(1))
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Invalid(Invalid { too_large: true, .. }) => Self::too_large(message),
            Error::Invalid(_) | Error::Template(_) | Error::Import(_) => Self::invalid(message),
            Error::NotFound(_) | Error::NoSuchRoute => Self::new(StatusCode::NOT_FOUND, "not_found", message),
            Error::Purged => Self::new(StatusCode::GONE, "content_purged", message),
            Error::Forbidden => Self::new(StatusCode::UNAUTHORIZED, "restricted_api_key", message),
            Error::NotPermitted(_) => Self::new(StatusCode::FORBIDDEN, "invalid_access", message),
            Error::OverDailyLimit { resets_in, .. } => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, "daily_quota_exceeded", message).retry_after(resets_in)
            }
            Error::Conflict(_) | Error::NameTaken | Error::Overtaken | Error::AliasTaken | Error::IncludedBy(_) => {
                Self::new(StatusCode::CONFLICT, "conflict", message)
            }
            Error::KeyReused => Self::new(StatusCode::CONFLICT, "invalid_idempotent_request", message),
            Error::Unavailable => Self::unavailable(message),
        }
    }
}

macro_rules! by_way_of_error {
    ($($cause:ty),*) => {$(
        impl From<$cause> for Problem {
            fn from(cause: $cause) -> Self {
                Error::from(cause).into()
            }
        }
    )*};
}

by_way_of_error!(Invalid, template::Fault, store::Error, tokio::task::JoinError);

impl IntoResponse for Problem {
    fn into_response(mut self) -> Response {
        self.error = (!KNOWN_TO_SDKS.contains(&self.name)).then(|| Box::new(self.clone()));
        let status = StatusCode::from_u16(self.status_code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let retry_after = self.retry_after.map(|wait| [(RETRY_AFTER, wait.as_millis().div_ceil(1000).to_string())]);
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (status, retry_after, challenge, axum::Json(self)).into_response()
    }
}
