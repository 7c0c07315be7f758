//! Sending again: one email, or all that a provider turned away.

use axum::Json;
use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use synapsea_core::address::{DomainName, Mailbox};
use synapsea_core::id::EmailId;
use synapsea_core::progress::Status;
use synapsea_core::verdict::Reason;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::shapes::Addresses;
use super::{Accepted, idempotency_key};
use crate::api::Paths;
use crate::api::caller::Caller;
use crate::api::input::{Input, Named, Time, field};
use crate::api::problem::Reply;
use crate::error::{Error, quoted};
use crate::sending::{self, resend};
use crate::store::resends::ResendFilter;

pub fn paths() -> Paths {
    Paths::new().routes(routes!(resend_email)).routes(routes!(resend_emails))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ResendRequest {
    /// Some of its recipients. Without it, all of them.
    to: Option<Addresses>,
}

/// Send an email again
///
/// It becomes a new email with the same content, tags and metadata, and a new Message-ID. The stop-list applies.
#[utoipa::path(post, path = "/emails/{id}/resend", tag = "emails", request_body = Option<ResendRequest>,
    params(
        ("id" = String, Path),
        ("Idempotency-Key" = Option<String>, Header, description = "For 24 hours, a repeat gets the first answer"),
    ),
    responses((status = OK, description = "The new email", body = Accepted)))]
async fn resend_email(
    caller: Caller,
    Named(id): Named<EmailId>,
    headers: HeaderMap,
    Input(request): Input<ResendRequest>,
) -> Reply<Accepted> {
    let given = request.to.map(|to| to.0);
    let address = |text: &String| {
        let refuse = |problem| Error::invalid("to", format!("has {}, which {problem}", quoted(text)));
        Mailbox::parse(text).map(|mailbox| mailbox.address).map_err(refuse)
    };
    let to = given.as_ref().map(|to| to.iter().map(address).collect::<Result<Vec<_>, _>>()).transpose()?;
    let essence = serde_json::json!(["resend", id, given]).to_string();
    let idempotency =
        idempotency_key(&headers).map(|key| sending::idempotency(&key, essence.as_bytes())).transpose()?;
    Ok(Json(resend::one(&caller.service, caller.grant, id, to.as_deref(), idempotency).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BulkResendRequest {
    /// `rejected` or `failed`.
    #[schema(value_type = String, example = "rejected")]
    status: Status,
    /// Like `until`, of the time at which the email was accepted.
    since: Time,
    until: Option<Time>,
    to_domain: Option<String>,
    /// As `/stats` names it.
    provider: Option<String>,
    /// As the event gave it.
    #[schema(value_type = Option<String>)]
    reason: Option<Reason>,
    /// Only count.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Serialize, ToSchema)]
struct BulkResend {
    /// How many recipients will be sent to again.
    queued: u64,
}

/// Send again to all who were rejected or failed
///
/// Each recipient is taken once, however often this is called. It leaves out those who are stop-listed, and mail whose
/// `expires_in` has passed or whose body is gone. The copies are made in the background, and yield to other mail.
#[utoipa::path(post, path = "/emails/resend", tag = "emails", request_body = BulkResendRequest,
    responses((status = OK, description = "Stored", body = BulkResend)))]
async fn resend_emails(caller: Caller, Input(request): Input<BulkResendRequest>) -> Reply<BulkResend> {
    let to_domain = request.to_domain.map(|name| field::<DomainName>("to_domain", &name)).transpose()?;
    let filter = ResendFilter {
        status: request.status,
        since: request.since.0,
        until: request.until.map(|time| time.0),
        to_domain,
        provider: request.provider,
        reason: request.reason,
    };
    Ok(Json(BulkResend { queued: resend::many(&caller.service, caller.grant, &filter, request.dry_run).await? }))
}
