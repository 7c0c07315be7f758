//! Reading emails, and moving or cancelling those that wait.

use axum::Json;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use synapsea_core::address::{Address, DomainName};
use synapsea_core::id::EmailId;
use synapsea_core::measure::Measure;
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
use crate::sending::{self, emails};
use crate::store::emails::EmailWithRecipients;
use crate::store::search::{EmailFilter, Found};
use crate::store::stats::Dimension;
use crate::store::{self, Paging};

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
    /// When its `expires_in` passes.
    expires_at: Option<Time>,
    essential: bool,
    /// The email that was sent again as this one.
    resent_from: Option<String>,
    /// What it was made from.
    template: Option<UsedTemplate>,
}

#[derive(Serialize, ToSchema)]
struct UsedTemplate {
    id: String,
    version_id: String,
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
            expires_at: email.expires_at().map(Time),
            essential: email.essential,
            resent_from: email.resent_from.map(|id| id.to_string()),
            template: email
                .template
                .map(|used| UsedTemplate { id: used.template.to_string(), version_id: used.version.to_string() }),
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
    /// The emails that it was sent again as.
    resent_as: Vec<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Search {
    /// An id, a Message-ID, an address, or a part of an address or a subject.
    search: Option<String>,
    /// One of the recipients.
    to: Option<String>,
    tag: Option<String>,
    /// Of any recipient.
    #[param(value_type = Option<String>)]
    status: Option<Status>,
    /// A column of `/stats` that a recipient counts in, such as `delivered`.
    #[param(value_type = Option<String>)]
    counted_as: Option<Measure>,
    from_domain: Option<String>,
    /// Accepted at this time or later.
    since: Option<Time>,
    /// Accepted before this time.
    until: Option<Time>,
}

#[derive(Serialize, ToSchema)]
struct EmailList {
    #[serde(flatten)]
    list: List<EmailSummary>,
    /// While there is more: the `after` of the next page, or its `before` if this one had that.
    cursor: Option<String>,
    /// A part, `counted_as` and `from_domain` are tried on 25,000 emails at most. If the page ended for that reason,
    /// this is the time of the last.
    searched_to: Option<Time>,
}

/// List or search emails
#[utoipa::path(get, path = "/emails", tag = "emails", params(PageParams, Search),
    responses((status = OK, description = "Newest first", body = EmailList)))]
async fn list_emails(
    Caller { service, grant, .. }: Caller,
    Params(page_params): Params<PageParams>,
    Params(search): Params<Search>,
) -> Reply<EmailList> {
    let (since, until) = (search.since.map(|time| time.0), search.until.map(|time| time.0));
    let paging = Paging { since, until, ..page_params.paging(|id: EmailId| id.0)? };
    let from_domain = search.from_domain.map(|name| field::<DomainName>("from_domain", &name)).transpose()?;
    let mut filter = EmailFilter {
        address_key: search.to.map(|to| field::<Address>("to", &to)).transpose()?.map(|address| address.key()),
        tag: search.tag,
        status: search.status,
        counted_as: search.counted_as,
        groups: Vec::from_iter(from_domain.map(|name| (Dimension::Domain, name.as_str().to_owned()))),
        ..EmailFilter::default()
    };
    sending::search::narrow(&service, grant, &mut filter, search.search.as_deref().unwrap_or_default()).await?;
    let Found { page, stopped_at, .. } = sending::search::find(&service, grant, &filter, paging).await?;
    let furthest = if paging.before.is_some() { page.items.first() } else { page.items.last() };
    let cursor = stopped_at.or(furthest.map(|found| found.email.id)).filter(|_| page.has_more);
    Ok(Json(EmailList {
        list: page.map(EmailSummary::from).into(),
        cursor: cursor.map(|id| id.to_string()),
        searched_to: stopped_at.map(|id| Time(id.created_at())),
    }))
}

/// Get an email
#[utoipa::path(get, path = "/emails/{id}", tag = "emails", params(("id" = String, Path)),
    responses((status = OK, description = "The email", body = Email)))]
async fn get_email(Caller { service, grant, .. }: Caller, Named(id): Named<EmailId>) -> Reply<Email> {
    let found = emails::find(&service, grant, id).await?;
    let texts = |body: Body| (body.html().map(str::to_owned), body.text().map(str::to_owned));
    let (html, text) = match emails::with_body(&service, &found.email, texts).await {
        Err(Error::Purged) => (None, None),
        texts => texts?,
    };
    let resent_as = service.store.resent_as(id).await?.iter().map(EmailId::to_string).collect();
    Ok(Json(Email { object: "email", summary: found.into(), html, text, resent_as }))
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
    if !is_moved {
        return Err(Problem::invalid("this email is not waiting for its `scheduled_at`, so it cannot be moved"));
    }
    Ok(Reference::to("email", id))
}

/// Cancel an email
///
/// It takes the recipients who are scheduled, queued or waiting for a retry.
#[utoipa::path(post, path = "/emails/{id}/cancel", tag = "emails", params(("id" = String, Path)),
    responses((status = OK, description = "Cancelled", body = Reference)))]
async fn cancel_email(caller: Caller, Named(id): Named<EmailId>) -> Reply<Reference> {
    if !emails::cancel(&caller.service, caller.grant, id).await? {
        return Err(Problem::invalid("nothing is left to cancel: no recipient of this email is still waiting"));
    }
    Ok(Reference::to("email", id))
}
