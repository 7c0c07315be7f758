//! Sending one email or a batch, and sending again.

mod again;
mod request;
pub mod shapes;
mod submission;

use axum::Json;
use axum::body::Body;
use axum::http::HeaderMap;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use self::request::SendRequest;
use self::submission::{Kind, LeftOut, submit};
use super::Paths;
use super::caller::AnyCaller;
use super::problem::{Problem, Reply};
use crate::error::Error;
use crate::store::Receipt;

pub fn paths() -> Paths {
    Paths::new().routes(routes!(send_email)).routes(routes!(send_batch)).merge(again::paths())
}

#[derive(Serialize, ToSchema)]
struct Accepted {
    id: String,
    /// `queued`, `scheduled` or `failed`.
    status: String,
    /// Why it failed: `domain_not_verified` or `all_recipients_suppressed`.
    reason: Option<String>,
    /// The recipients who are on the stop-list, and get nothing.
    suppressed: Vec<String>,
}

impl From<Receipt> for Accepted {
    fn from(Receipt { id, status, reason, suppressed }: Receipt) -> Self {
        Self {
            id: id.to_string(),
            status: status.to_string(),
            reason: reason.map(|reason| reason.to_string()),
            suppressed,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct AcceptedBatch {
    data: Vec<Accepted>,
    /// In permissive mode, the emails that were left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    errors: Option<Vec<LeftOut>>,
}

/// Send an email
///
/// The answer comes once the email is on disk.
#[utoipa::path(post, path = "/emails", tag = "emails", request_body = SendRequest,
    params(("Idempotency-Key" = Option<String>, Header, description = "For 24 hours, a repeat gets the first answer")),
    responses((status = OK, description = "Stored", body = Accepted)))]
async fn send_email(AnyCaller(caller): AnyCaller, headers: HeaderMap, body: Body) -> Reply<Accepted> {
    let (mut receipts, _) = submit(caller, idempotency_key(&headers), body, Kind::One).await?;
    Ok(Json(receipts.pop().ok_or(Error::KeyReused)?.into()))
}

/// Send up to 100 emails
#[utoipa::path(post, path = "/emails/batch", tag = "emails", request_body = Vec<SendRequest>,
    params(
        ("Idempotency-Key" = Option<String>, Header, description = "For 24 hours, a repeat gets the first answer"),
        ("x-batch-validation" = Option<String>, Header, description = "`strict` (one bad email fails all) or `permissive`"),
    ),
    responses((status = OK, description = "Stored", body = AcceptedBatch)))]
async fn send_batch(AnyCaller(caller): AnyCaller, headers: HeaderMap, body: Body) -> Reply<AcceptedBatch> {
    let is_permissive = match headers.get("x-batch-validation").map(|mode| mode.as_bytes()) {
        None | Some(b"strict") => false,
        Some(b"permissive") => true,
        Some(_) => return Err(Problem::invalid("`x-batch-validation` must be strict or permissive")),
    };
    let kind = if is_permissive { Kind::PermissiveBatch } else { Kind::StrictBatch };
    let (receipts, errors) = submit(caller, idempotency_key(&headers), body, kind).await?;
    Ok(Json(AcceptedBatch {
        data: receipts.into_iter().map(Accepted::from).collect(),
        errors: is_permissive.then_some(errors),
    }))
}

fn idempotency_key(headers: &HeaderMap) -> Option<String> {
    headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned())
}
