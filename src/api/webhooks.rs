//! Webhook endpoints.

use std::collections::BTreeMap;

use axum::Json;
use serde::{Deserialize, Serialize};
use synapsea_core::event::EventType;
use synapsea_core::id::EndpointId;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Paths;
use super::caller::Manager;
use super::input::{Input, Named, Params, Time, nullable};
use super::output::{List, PageParams, Reference};
use super::problem::{Problem, Reply};
use crate::keyring::HIDDEN;
use crate::service::Service;
use crate::store::Page;
use crate::store::endpoints::Endpoint;
use crate::store::event_format::EventFormat;
use crate::webhooks::endpoints::{self, Changes};

pub fn paths() -> Paths {
    Paths::new()
        .routes(routes!(create_webhook, list_webhooks))
        .routes(routes!(get_webhook, update_webhook, delete_webhook))
        .routes(routes!(rotate_secret))
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum WebhookStatus {
    Enabled,
    /// Events wait, and use up no attempts. Resend's `disabled` is read as this.
    #[serde(alias = "disabled")]
    Paused,
}

#[derive(Serialize, ToSchema)]
struct Webhook {
    object: &'static str,
    id: String,
    endpoint: String,
    events: Vec<&'static str>,
    format: EventFormat,
    status: WebhookStatus,
    created_at: Time,
    /// The values are never shown.
    headers: BTreeMap<String, &'static str>,
    max_concurrency: Option<u32>,
    rate_limit: Option<u32>,
    /// After a rotation, when the old secret stops working.
    previous_secret_expires_at: Option<Time>,
    health: Health,
    /// Only in the answer that makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    signing_secret: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Health {
    /// The first failure since the last success.
    failing_since: Option<Time>,
    /// When deliveries began to run out of retries, for as long as it keeps failing.
    exhausted_since: Option<Time>,
    last_error: Option<String>,
    last_success_at: Option<Time>,
    /// Deliveries that are pending.
    backlog: i64,
    /// The share of the last 24 hours' attempts that succeeded, from 0 to 1.
    success_rate: Option<f64>,
    /// Their mean duration.
    latency_ms: Option<i64>,
}

async fn present(service: &Service, endpoint: &Endpoint) -> Result<Webhook, Problem> {
    let health = service.store.endpoint_health(endpoint.id).await?;
    Ok(Webhook {
        object: "webhook",
        id: endpoint.id.to_string(),
        endpoint: endpoint.url.to_string(),
        events: endpoint.types.iter().map(EventType::name).collect(),
        format: endpoint.format,
        status: if endpoint.paused { WebhookStatus::Paused } else { WebhookStatus::Enabled },
        created_at: Time(endpoint.id.created_at()),
        headers: endpoint.secrets.headers.keys().map(|name| (name.clone(), HIDDEN)).collect(),
        max_concurrency: endpoint.max_concurrency,
        rate_limit: endpoint.rate_limit,
        previous_secret_expires_at: endpoint.secrets.overlap_ends_at(service.clock.now()).map(Time),
        health: Health {
            failing_since: health.failing_since.map(Time),
            exhausted_since: health.failing_since.and(health.exhausted_at).map(Time),
            last_success_at: health.last_success_at.map(Time),
            backlog: health.backlog,
            success_rate: health.success_rate(),
            latency_ms: health.mean_latency_ms(),
            last_error: health.last_error,
        },
        signing_secret: None,
    })
}

async fn present_with_secret(service: &Service, endpoint: &Endpoint) -> Reply<Webhook> {
    let signing_secret = Some(endpoint.secrets.current.reveal().to_owned());
    Ok(Json(Webhook { signing_secret, ..present(service, endpoint).await? }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WebhookSettings {
    /// The URL. A new webhook must have it.
    #[schema(example = "https://example.com/webhooks/mail")]
    endpoint: Option<String>,
    /// By default, those of emails but `email.deferred`, `email.suppressed` and `email.unsubscribed`.
    #[schema(value_type = Option<Vec<String>>, example = json!(["email.bounced"]))]
    events: Option<Vec<EventType>>,
    /// `resend` gives Resend's event names and fields, for a handler that was written for them.
    format: Option<EventFormat>,
    status: Option<WebhookStatus>,
    /// Added to every request, and stored encrypted. Replaces all earlier ones; `(hidden)` keeps a value.
    headers: Option<BTreeMap<String, String>>,
    /// The most requests at once; null for no limit.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<u32>, minimum = 1, maximum = 128)]
    max_concurrency: Option<Option<u32>>,
    /// The most requests a second; null for no limit.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<u32>, minimum = 1, maximum = 100_000)]
    rate_limit: Option<Option<u32>>,
    /// Resend's Python SDK repeats the id.
    #[serde(rename = "webhook_id")]
    #[schema(ignore, value_type = Option<String>)]
    _id: Option<serde::de::IgnoredAny>,
}

impl From<WebhookSettings> for Changes {
    fn from(settings: WebhookSettings) -> Self {
        let WebhookSettings {
            endpoint: url, events: types, format, status, headers, max_concurrency, rate_limit, ..
        } = settings;
        Self {
            url,
            types,
            format,
            paused: status.map(|status| status == WebhookStatus::Paused),
            headers,
            max_concurrency,
            rate_limit,
        }
    }
}

/// Add a webhook
///
/// One that is added with an admin key that names no project gets the events of them all.
#[utoipa::path(post, path = "/webhooks", tag = "webhooks", request_body = WebhookSettings,
    responses((status = OK, description = "The webhook with its secret, shown this once", body = Webhook)))]
async fn create_webhook(
    Manager { service, grant, .. }: Manager,
    Input(mut settings): Input<WebhookSettings>,
) -> Reply<Webhook> {
    let url =
        settings.endpoint.take().ok_or_else(|| Problem::invalid("`endpoint` is missing; give the URL to post to"))?;
    present_with_secret(&service, &endpoints::create(&service, grant, url, settings.into()).await?).await
}

/// List webhooks
#[utoipa::path(get, path = "/webhooks", tag = "webhooks", params(PageParams),
    responses((status = OK, description = "Newest first", body = List<Webhook>)))]
async fn list_webhooks(
    Manager { service, grant, .. }: Manager,
    Params(page_params): Params<PageParams>,
) -> Reply<List<Webhook>> {
    let all = endpoints::list(&service, grant).await?;
    let page = page_params.paging(|id: EndpointId| id.0)?.select(all.iter(), |endpoint| endpoint.id.0);
    let mut items = Vec::new();
    for endpoint in page.items {
        items.push(present(&service, endpoint).await?);
    }
    Ok(Json(Page { items, has_more: page.has_more }.into()))
}

/// Get a webhook and its health
#[utoipa::path(get, path = "/webhooks/{id}", tag = "webhooks", params(("id" = String, Path)),
    responses((status = OK, description = "The webhook", body = Webhook)))]
async fn get_webhook(Manager { service, grant, .. }: Manager, Named(id): Named<EndpointId>) -> Reply<Webhook> {
    present(&service, &*endpoints::find(&service, grant, id).await?).await.map(Json)
}

/// Change, pause or resume a webhook
#[utoipa::path(patch, path = "/webhooks/{id}", tag = "webhooks", params(("id" = String, Path)),
    request_body = Option<WebhookSettings>,
    responses((status = OK, description = "The webhook", body = Webhook)))]
async fn update_webhook(
    Manager { service, grant, .. }: Manager,
    Named(id): Named<EndpointId>,
    Input(settings): Input<WebhookSettings>,
) -> Reply<Webhook> {
    present(&service, &endpoints::change(&service, grant, id, settings.into()).await?).await.map(Json)
}

/// Remove a webhook, with its deliveries
#[utoipa::path(delete, path = "/webhooks/{id}", tag = "webhooks", params(("id" = String, Path)),
    responses((status = OK, description = "Removed", body = Reference)))]
async fn delete_webhook(Manager { service, grant, .. }: Manager, Named(id): Named<EndpointId>) -> Reply<Reference> {
    endpoints::remove(&service, grant, id).await?;
    Ok(Reference::deleted("webhook", id))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rotation {
    /// For a leaked secret: the old one stops working now, not in 24 hours.
    #[serde(default)]
    pub immediate: bool,
}

/// Make a new secret
#[utoipa::path(post, path = "/webhooks/{id}/rotate", tag = "webhooks", params(("id" = String, Path)),
    request_body = Option<Rotation>,
    responses((status = OK, description = "The webhook with its new secret, shown this once", body = Webhook)))]
async fn rotate_secret(
    Manager { service, grant, .. }: Manager,
    Named(id): Named<EndpointId>,
    Input(rotation): Input<Option<Rotation>>,
) -> Reply<Webhook> {
    let overlap = rotation.is_none_or(|rotation| !rotation.immediate);
    present_with_secret(&service, &endpoints::rotate(&service, grant, id, overlap).await?).await
}
