//! A webhook's history, and the ways to send something again.

use std::collections::BTreeMap;

use axum::Json;
use serde::{Deserialize, Serialize};
use synapsea_core::event::EventType;
use synapsea_core::id::{DeliveryId, EndpointId};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Paths;
use super::caller::Manager;
use super::input::{Input, Named, Params, Time};
use super::output::{List, PageParams};
use super::problem::Reply;
use crate::error::Error;
use crate::store::deliveries::{self as stored, DeliveryFilter, DeliveryStatus};
use crate::webhooks::{deliveries, endpoints, request};

pub fn paths() -> Paths {
    Paths::new()
        .routes(routes!(list_deliveries))
        .routes(routes!(get_delivery))
        .routes(routes!(retry_delivery))
        .routes(routes!(recover_deliveries))
        .routes(routes!(send_test_event))
}

#[derive(Serialize, ToSchema)]
struct DeliverySummary {
    object: &'static str,
    id: String,
    event_id: String,
    /// Null for a change of a project or a domain.
    email_id: Option<String>,
    #[serde(rename = "type")]
    kind: &'static str,
    status: DeliveryStatus,
    attempts: usize,
    created_at: Time,
    next_attempt_at: Option<Time>,
}

impl From<&stored::Delivery> for DeliverySummary {
    fn from(delivery: &stored::Delivery) -> Self {
        Self {
            object: "delivery",
            id: delivery.id.to_string(),
            event_id: delivery.id.event.to_string(),
            email_id: delivery.kind.is_about_an_email().then(|| delivery.email.to_string()),
            kind: delivery.kind.name(),
            status: delivery.status,
            attempts: delivery.history.len(),
            created_at: Time(delivery.created_at),
            next_attempt_at: delivery.next_attempt_at.map(Time),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct Delivery {
    #[serde(flatten)]
    summary: DeliverySummary,
    request: DeliveryRequest,
    /// Oldest first.
    history: Vec<Attempt>,
}

#[derive(Serialize, ToSchema)]
struct DeliveryRequest {
    /// That of the latest attempt; before the first, the endpoint's.
    url: String,
    /// Those of the latest attempt. The values of custom ones are hidden.
    headers: BTreeMap<String, String>,
    /// The exact text of the latest attempt, and of every other in the same format.
    body: String,
}

#[derive(Serialize, ToSchema)]
struct Attempt {
    at: Time,
    url: String,
    status_code: Option<u16>,
    duration_ms: u32,
    error: Option<String>,
    /// The first 4 KB.
    response: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    #[param(inline)]
    status: Option<DeliveryStatus>,
    #[serde(rename = "type")]
    #[param(value_type = Option<String>)]
    kind: Option<EventType>,
    /// A recipient's address, or the id of an event or an email.
    search: Option<String>,
}

/// List a webhook's deliveries
#[utoipa::path(get, path = "/webhooks/{id}/deliveries", tag = "webhooks", params(("id" = String, Path), PageParams, Filter),
    responses((status = OK, description = "Newest first", body = List<DeliverySummary>)))]
async fn list_deliveries(
    Manager { service, grant, .. }: Manager,
    Named(id): Named<EndpointId>,
    Params(page_params): Params<PageParams>,
    Params(Filter { status, kind, search }): Params<Filter>,
) -> Reply<List<DeliverySummary>> {
    let endpoint = endpoints::find(&service, grant, id).await?;
    let paging = page_params.paging(|id: DeliveryId| id.event.0)?;
    let search = deliveries::search(&search.unwrap_or_default())?;
    let page = service
        .store
        .deliveries_to(&endpoint, DeliveryFilter { search, is_attempted: false, status, kind }, paging)
        .await?;
    Ok(Json(page.map(|delivery| DeliverySummary::from(&delivery)).into()))
}

/// Get a delivery, with its request and every attempt
#[utoipa::path(get, path = "/webhooks/{id}/deliveries/{delivery_id}", tag = "webhooks",
    params(("id" = String, Path), ("delivery_id" = String, Path)),
    responses((status = OK, description = "The delivery", body = Delivery)))]
async fn get_delivery(
    Manager { service, grant, .. }: Manager,
    Named((webhook, id)): Named<(EndpointId, DeliveryId)>,
) -> Reply<Delivery> {
    let (endpoint, delivery) = deliveries::find(&service, grant, under(webhook, id)?).await?;
    let headers = delivery.history.last().into_iter().flat_map(|latest| request::shown_headers(id.event, latest));
    let attempt = |attempt: &stored::Attempt| Attempt {
        at: Time(attempt.at()),
        url: attempt.url.clone(),
        status_code: attempt.status_code,
        duration_ms: attempt.duration_ms,
        error: attempt.error.clone(),
        response: attempt.status_code.map(|_| attempt.response.clone()),
    };
    let url = delivery.history.last().map_or_else(|| endpoint.url.to_string(), |latest| latest.url.clone());
    Ok(Json(Delivery {
        summary: DeliverySummary::from(&delivery),
        history: delivery.history.iter().map(attempt).collect(),
        request: DeliveryRequest { url, headers: headers.collect(), body: request::shown_body(&endpoint, &delivery) },
    }))
}

/// Try a delivery again now
///
/// One that had ended gets the whole retry schedule again. One that was delivered ends as delivered, even if that fails.
#[utoipa::path(post, path = "/webhooks/{id}/deliveries/{delivery_id}/retry", tag = "webhooks",
    params(("id" = String, Path), ("delivery_id" = String, Path)),
    responses((status = OK, description = "The delivery", body = Delivery)))]
async fn retry_delivery(caller: Manager, Named((webhook, id)): Named<(EndpointId, DeliveryId)>) -> Reply<Delivery> {
    deliveries::retry(&caller.service, caller.grant, under(webhook, id)?).await?;
    get_delivery(caller, Named((webhook, id))).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Recovery {
    since: Time,
}

#[derive(Serialize, ToSchema)]
struct Recovered {
    queued: usize,
}

/// Reopen every delivery that has failed since a time
///
/// They are sent in the background, and yield to live events.
#[utoipa::path(post, path = "/webhooks/{id}/recover", tag = "webhooks", params(("id" = String, Path)), request_body = Recovery,
    responses((status = OK, description = "How many were reopened", body = Recovered)))]
async fn recover_deliveries(
    Manager { service, grant, .. }: Manager,
    Named(id): Named<EndpointId>,
    Input(recovery): Input<Recovery>,
) -> Reply<Recovered> {
    let queued = deliveries::recover(&service, grant, id, recovery.since.0).await?;
    Ok(Json(Recovered { queued }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TestEvent {
    #[serde(rename = "type")]
    #[schema(value_type = Option<String>, default = "email.delivered")]
    kind: Option<EventType>,
}

/// Send a made-up event
///
/// It has `"test": true` in its `data`, and is in no feed.
#[utoipa::path(post, path = "/webhooks/{id}/test", tag = "webhooks", params(("id" = String, Path)),
    request_body = Option<TestEvent>,
    responses((status = OK, description = "Its delivery", body = Delivery)))]
async fn send_test_event(
    caller: Manager,
    Named(id): Named<EndpointId>,
    Input(test): Input<Option<TestEvent>>,
) -> Reply<Delivery> {
    let kind = test.and_then(|test| test.kind).unwrap_or(EventType::Delivered);
    let delivery = deliveries::send_test(&caller.service, caller.grant, id, kind).await?;
    get_delivery(caller, Named((id, delivery))).await
}

/// A delivery is found only under its own webhook's path.
fn under(webhook: EndpointId, id: DeliveryId) -> Result<DeliveryId, Error> {
    if id.endpoint == webhook { Ok(id) } else { Err(Error::NotFound("delivery")) }
}
