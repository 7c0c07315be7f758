//! Reading emails, and moving or cancelling scheduled ones.

use axum::Json;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use synapsea_core::address::Address;
use synapsea_core::id::EmailId;
use synapsea_core::progress::Status;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Paths;
use super::caller::Caller;
use super::input::{Input, Named, Params, Time, field};
use super::output::{List, PageParams, Reference};
use super::problem::{Problem, Reply};
use crate::error::Error;
use crate::message::Body;
use crate::sending::emails;
use crate::store;
use crate::store::emails::{EmailFilter, EmailWithRecipients};

pub fn paths() -> Paths {
    Paths::new().routes(routes!(list_emails)).routes(routes!(get_email, reschedule_email)).routes(routes!(cancel_email))
}

#[derive(Serialize, ToSchema)]
struct EmailSummary {
    id: String,
    message_id: String,
    from: String,
    to: Vec<String>,
    cc: Option<Vec<String>>,
    bcc: Option<Vec<String>>,
    reply_to: Option<Vec<String>>,
    subject: String,
    created_at: Time,
    scheduled_at: Option<Time>,
    /// The status of the recipient with the latest news.
    last_event: String,
    recipients: Vec<Recipient>,
    tags: Vec<String>,
    #[schema(value_type = Object)]
    metadata: Box<RawValue>,
    list: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Recipient {
    address: String,
    /// `scheduled`, `queued`, `sent`, `delivery_delayed`, `delivered`, `opened`, `clicked`, `bounced`, `rejected`,
    /// `failed`, `suppressed`, `canceled` or `complained`.
    status: String,
    /// The way out that has the copy, or last tried it.
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<String>,
    /// The routes that it has passed over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    detours: Vec<Detour>,
}

#[derive(Serialize, ToSchema)]
struct Detour {
    route: String,
    /// `failed`, `blocked`, `resting`, `daily_limit` or `paused`.
    cause: String,
    detail: Option<String>,
}

impl From<store::emails::Recipient> for Recipient {
    fn from(store::emails::Recipient { address, progress, route, itinerary, .. }: store::emails::Recipient) -> Self {
        let detours = itinerary.detours.into_iter();
        let detours = detours.map(|one| Detour { route: one.route, cause: one.cause.to_string(), detail: one.detail });
        Self { address, status: progress.status.to_string(), route, detours: detours.collect() }
    }
}

impl From<EmailWithRecipients> for EmailSummary {
    fn from(found: EmailWithRecipients) -> Self {
        let last_event = found.last_event().to_string();
        let EmailWithRecipients { email, recipients } = found;
        let if_any = |addresses: Vec<String>| Some(addresses).filter(|addresses| !addresses.is_empty());
        Self {
            id: email.id.to_string(),
            message_id: email.message_id,
            from: email.from,
            to: email.addressing.to,
            cc: if_any(email.addressing.cc),
            bcc: if_any(email.addressing.bcc),
            reply_to: if_any(email.addressing.reply_to),
            subject: email.subject,
            created_at: Time(email.id.created_at()),
            scheduled_at: email.scheduled_at.map(Time),
            last_event,
            recipients: recipients.into_iter().map(Recipient::from).collect(),
            tags: email.tags,
            metadata: email.metadata,
            list: email.list,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct Email {
    object: &'static str,
    #[serde(flatten)]
    summary: EmailSummary,
    /// Before tracking. Like `text`, it is null once the body has been purged.
    html: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Search {
    /// One of the recipients.
    to: Option<String>,
    tag: Option<String>,
    /// Of any recipient.
    #[param(value_type = Option<String>)]
    status: Option<Status>,
}

/// List emails
#[utoipa::path(get, path = "/emails", tag = "emails", params(PageParams, Search),
    responses((status = OK, description = "Newest first", body = List<EmailSummary>)))]
async fn list_emails(
    caller: Caller,
    Params(page_params): Params<PageParams>,
    Params(search): Params<Search>,
) -> Reply<List<EmailSummary>> {
    let address_key = search.to.map(|to| field::<Address>("to", &to)).transpose()?.map(|address| address.key());
    let filter = EmailFilter { address_key, tag: search.tag, status: search.status };
    let page = caller.service.store.emails(caller.project, &filter, page_params.paging(|id: EmailId| id.0)?).await?;
    Ok(Json(page.map(EmailSummary::from).into()))
}

/// Get an email
#[utoipa::path(get, path = "/emails/{id}", tag = "emails", params(("id" = String, Path)),
    responses((status = OK, description = "The email", body = Email)))]
async fn get_email(caller: Caller, Named(id): Named<EmailId>) -> Reply<Email> {
    let summary = emails::find(&caller.service, caller.grant, id).await?.into();
    let stored = caller.service.store.body(id).await?;
    let body = tokio::task::spawn_blocking(move || stored.map(|stored| Body::from_stored(&stored)).transpose());
    let body = body.await?.map_err(Error::ours)?;
    let part = |part: fn(&Body) -> Option<&str>| body.as_ref().and_then(part).map(str::to_owned);
    Ok(Json(Email { object: "email", summary, html: part(Body::html), text: part(Body::text) }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Reschedule {
    scheduled_at: Time,
    /// Resend's Python SDK repeats the id.
    #[serde(rename = "id")]
    #[schema(ignore, value_type = Option<String>)]
    _id: Option<IgnoredAny>,
}

/// Move a scheduled email to another time
#[utoipa::path(patch, path = "/emails/{id}", tag = "emails", params(("id" = String, Path)), request_body = Reschedule,
    responses((status = OK, description = "Moved", body = Reference)))]
async fn reschedule_email(
    caller: Caller,
    Named(id): Named<EmailId>,
    Input(change): Input<Reschedule>,
) -> Reply<Reference> {
    let is_moved = emails::reschedule(&caller.service, caller.grant, id, change.scheduled_at.0).await?;
    if is_moved { Ok(Reference::to("email", id)) } else { Err(not_scheduled()) }
}

/// Cancel a scheduled email
#[utoipa::path(post, path = "/emails/{id}/cancel", tag = "emails", params(("id" = String, Path)),
    responses((status = OK, description = "Cancelled", body = Reference)))]
async fn cancel_email(caller: Caller, Named(id): Named<EmailId>) -> Reply<Reference> {
    let is_canceled = emails::cancel(&caller.service, caller.grant, id).await?;
    if is_canceled { Ok(Reference::to("email", id)) } else { Err(not_scheduled()) }
}

fn not_scheduled() -> Problem {
    Problem::invalid("this email is not waiting for its `scheduled_at`, so it can be neither moved nor cancelled")
}
