//! The ways out.

use std::collections::BTreeMap;
use std::net::IpAddr;

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::Paths;
use super::caller::Admin;
use super::input::{Input, Named, Time, field, nullable};
use super::output::{List, Reference};
use super::problem::{Problem, Reply};
use super::webhooks::Rotation;
use crate::config::hosted_relay;
use crate::error::quoted;
use crate::keyring::HIDDEN;
use crate::routes::{self, Changes, trial};
use crate::routing;
use crate::service::Service;
use crate::store::Page;
use crate::store::route_health;

pub fn paths() -> Paths {
    Paths::new()
        .routes(routes!(create_route, list_routes))
        .routes(routes!(get_route, update_route, delete_route))
        .routes(routes!(test_route))
        .routes(routes!(rotate_events_url))
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum RouteStatus {
    Enabled,
    /// It is passed over. Mail that has no other route waits.
    Paused,
}

/// When mail through a relay counts as delivered.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
enum Delivered {
    OnReport,
    OnAccept,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Source {
    /// A local address.
    #[schema(value_type = String, example = "192.0.2.10")]
    ip: IpAddr,
    /// Its name in EHLO.
    #[schema(example = "out1.example.com")]
    hostname: String,
}

#[derive(Serialize, ToSchema)]
struct Route {
    object: &'static str,
    name: String,
    /// Without its password; null for direct delivery.
    url: Option<String>,
    sources: Vec<Source>,
    provider: Option<String>,
    /// Where the provider is to post its events. It holds a secret, and needs `PUBLIC_URL`.
    events_url: Option<String>,
    /// `(hidden)` if there is one.
    events_secret: Option<&'static str>,
    envelope_sender: String,
    delivered: Delivered,
    headers: BTreeMap<String, String>,
    rate: Option<String>,
    #[schema(format = Int64)]
    daily_limit: Option<u32>,
    max_connections: Option<u32>,
    status: RouteStatus,
    health: RouteHealth,
}

#[derive(Serialize, ToSchema)]
struct RouteHealth {
    /// The first failure since it last carried a copy.
    failing_since: Option<Time>,
    last_error: Option<String>,
    /// Its latest post, or report by mail.
    last_event_at: Option<Time>,
    /// The copies that it has carried since midnight, UTC.
    sent_today: i64,
    /// It has taken mail and reported nothing of it.
    silent: bool,
}

fn present(service: &Service, route: &routing::Route, health: Option<&route_health::RouteHealth>) -> Route {
    let (settings, relay, health) = (&route.settings, route.relay.as_ref(), health.cloned().unwrap_or_default());
    let is_on_accept = relay.is_some_and(|relay| relay.is_delivered_on_accept);
    Route {
        object: "route",
        name: route.name.to_string(),
        url: relay.map(|relay| relay.server.without_password()),
        sources: settings.sources.iter().cloned().map(|(ip, hostname)| Source { ip, hostname }).collect(),
        provider: route.hosted().map(|hosted| hosted.to_string()),
        events_url: route.events_url(&service.config, &service.store.keyring),
        events_secret: relay.and_then(|relay| relay.events_secret.as_ref()).map(|_| HIDDEN),
        envelope_sender: relay.map_or(&routing::EnvelopeSender::ReturnPath, |relay| &relay.sender).to_string(),
        delivered: if is_on_accept { Delivered::OnAccept } else { Delivered::OnReport },
        headers: settings.headers.clone(),
        rate: settings.rate.clone(),
        daily_limit: settings.daily_limit,
        max_connections: settings.max_connections,
        status: if settings.is_paused { RouteStatus::Paused } else { RouteStatus::Enabled },
        health: RouteHealth {
            silent: route.is_silent(&health, service.clock.now()),
            failing_since: health.failing_since.map(Time),
            last_error: health.last_error,
            last_event_at: health.last_event_at.map(Time),
            sent_today: health.sent_today,
        },
    }
}

async fn with_health(service: &Service, route: &routing::Route) -> Reply<Route> {
    Ok(Json(present(service, route, service.store.route_health().await?.get(&*route.name))))
}

/// Null clears a field. Of the route `default`, those that the server's settings give cannot be changed.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RouteSettings {
    /// A new route must have it, and it never changes.
    #[schema(example = "ses")]
    name: Option<String>,
    /// Of a relay; without it, mail goes directly. The URL as it is shown keeps the stored password.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>, example = "smtp://user:password@smtp.example.net:587")]
    url: Option<Option<String>>,
    /// The addresses to send from, in turn.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<Vec<Source>>)]
    sources: Option<Option<Vec<Source>>>,
    /// `ses`, `mailgun`, `sendgrid`, `postmark`, `brevo`, `mailjet`, `resend`, `postbox` or `unisender`; by default
    /// known from the URL's host.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>)]
    provider: Option<Option<String>>,
    /// The provider's signing key, public key or topic ARN, or `user:password` where it signs nothing.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>)]
    events_secret: Option<Option<String>>,
    /// `return_path`, `from`, or one address; by default what the relay is known to take.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>)]
    envelope_sender: Option<Option<String>>,
    delivered: Option<Delivered>,
    /// For the relay. Replaces all earlier ones.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<BTreeMap<String, String>>, example = json!({"X-SES-CONFIGURATION-SET": "events"}))]
    headers: Option<Option<BTreeMap<String, String>>>,
    /// Like the next two, it is for all nodes together.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<String>, example = "14/s")]
    rate: Option<Option<String>>,
    /// Copies in a day (UTC). Past it, mail takes its next route, or waits.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<u32>, minimum = 1, format = Int64, maximum = 4294967295_u32)]
    daily_limit: Option<Option<u32>>,
    /// By default 50 for a relay, and for direct delivery only each site's own limit.
    #[serde(default, deserialize_with = "nullable")]
    #[schema(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    max_connections: Option<Option<u32>>,
    status: Option<RouteStatus>,
}

impl TryFrom<RouteSettings> for Changes {
    type Error = Problem;

    fn try_from(given: RouteSettings) -> Result<Self, Problem> {
        let provider = |name: String| {
            hosted_relay(&name).map_err(|advice| Problem::invalid(format!("`provider` is {}; {advice}", quoted(&name))))
        };
        let sources = given.sources.map(Option::unwrap_or_default);
        Ok(Self {
            url: given.url,
            sources: sources.map(|sources| sources.into_iter().map(|source| (source.ip, source.hostname)).collect()),
            provider: given.provider.map(|name| name.map(provider).transpose()).transpose()?,
            envelope_sender: given.envelope_sender,
            events_secret: given.events_secret,
            is_delivered_on_accept: given.delivered.map(|delivered| delivered == Delivered::OnAccept),
            headers: given.headers.map(Option::unwrap_or_default),
            rate: given.rate,
            daily_limit: given.daily_limit,
            max_connections: given.max_connections,
            is_paused: given.status.map(|status| status == RouteStatus::Paused),
        })
    }
}

/// Add a route
///
/// It gets mail once a rule names it. Like all of these, this needs an admin key.
#[utoipa::path(post, path = "/routes", tag = "routes", request_body = RouteSettings,
    responses((status = OK, description = "The route", body = Route)))]
async fn create_route(Admin { service, grant }: Admin, Input(mut settings): Input<RouteSettings>) -> Reply<Route> {
    let name = settings.name.take().ok_or_else(|| Problem::missing("name"))?;
    with_health(&service, &*routes::create(&service, grant, &name, settings.try_into()?).await?).await
}

/// List routes
#[utoipa::path(get, path = "/routes", tag = "routes",
    responses((status = OK, description = "All of them, oldest first", body = List<Route>)))]
async fn list_routes(Admin { service, grant }: Admin) -> Reply<List<Route>> {
    let (routing, health) = (routes::routing(&service, grant).await?, service.store.route_health().await?);
    let items = routing.routes.iter().map(|route| present(&service, route, health.get(&*route.name))).collect();
    Ok(Json(Page { items, has_more: false }.into()))
}

/// Get a route and its health
#[utoipa::path(get, path = "/routes/{name}", tag = "routes", params(("name" = String, Path)),
    responses((status = OK, description = "The route", body = Route)))]
async fn get_route(Admin { service, grant }: Admin, Named(name): Named<String>) -> Reply<Route> {
    with_health(&service, &*routes::find(&service, grant, &name).await?).await
}

/// Change, pause or resume a route
#[utoipa::path(patch, path = "/routes/{name}", tag = "routes", params(("name" = String, Path)),
    request_body = Option<RouteSettings>, responses((status = OK, description = "The route", body = Route)))]
async fn update_route(
    Admin { service, grant }: Admin,
    Named(name): Named<String>,
    Input(settings): Input<RouteSettings>,
) -> Reply<Route> {
    if settings.name.as_ref().is_some_and(|given| *given != name) {
        return Err(Problem::invalid("`name` cannot be changed, since sent mail refers to it; add another route"));
    }
    with_health(&service, &*routes::change(&service, grant, &name, settings.try_into()?).await?).await
}

/// Remove a route that no rule names
#[utoipa::path(delete, path = "/routes/{name}", tag = "routes", params(("name" = String, Path)),
    responses((status = OK, description = "Removed", body = Reference)))]
async fn delete_route(Admin { service, grant }: Admin, Named(name): Named<String>) -> Reply<Reference> {
    routes::remove(&service, grant, &name).await?;
    Ok(Reference::deleted("route", name))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RouteTest {
    /// For a relay: the address that mail would come from. By default, one of a domain that takes this route.
    from: Option<String>,
    /// For direct delivery: the domain whose mail server is greeted. Without it only the sources are checked.
    to_domain: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct RouteTestResult {
    ok: bool,
    detail: String,
}

/// Log in and try the sender, without sending anything
#[utoipa::path(post, path = "/routes/{name}/test", tag = "routes", params(("name" = String, Path)),
    request_body = Option<RouteTest>, responses((status = OK, description = "What was seen", body = RouteTestResult)))]
async fn test_route(
    Admin { service, grant }: Admin,
    Named(name): Named<String>,
    Input(test): Input<RouteTest>,
) -> Reply<RouteTestResult> {
    let from = test.from.map(|address| field("from", &address)).transpose()?;
    let to_domain = test.to_domain.map(|domain| field("to_domain", &domain)).transpose()?;
    let tried = trial::test(&service, grant, &name, from.as_ref(), to_domain.as_ref()).await?;
    Ok(Json(RouteTestResult {
        ok: tried.is_ok(),
        detail: tried.map_or_else(|failure| failure.words, |passed| passed.words),
    }))
}

/// Make a new events URL
#[utoipa::path(post, path = "/routes/{name}/rotate", tag = "routes", params(("name" = String, Path)),
    request_body = Option<Rotation>, responses((status = OK, description = "The route with its new URL", body = Route)))]
async fn rotate_events_url(
    Admin { service, grant }: Admin,
    Named(name): Named<String>,
    Input(rotation): Input<Option<Rotation>>,
) -> Reply<Route> {
    let overlap = rotation.is_none_or(|rotation| !rotation.immediate);
    with_health(&service, &*routes::rotate(&service, grant, &name, overlap).await?).await
}
