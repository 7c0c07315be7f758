//! The HTTP API: thin handlers over the operations, and the OpenAPI document that is made from them.

mod audit;
mod caller;
mod content;
mod deliveries;
mod document;
mod domains;
mod emails;
mod erasure;
mod events;
mod health;
mod input;
mod keys;
mod metrics;
mod output;
mod problem;
mod projects;
mod reports;
mod routes;
mod routing;
mod send;
mod stats;
mod suppressions;
mod templates;
mod unsubscribes;
mod webhooks;

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::routing::get;
use utoipa_axum::router::OpenApiRouter;

use self::document::Document;
pub use self::document::openapi;
use self::problem::Problem;
use crate::error::quoted;
use crate::service::Service;

type Paths = OpenApiRouter<Arc<Service>>;

const PREFIX: &str = "/v1";

fn paths() -> Paths {
    Paths::with_openapi(<Document as utoipa::OpenApi>::openapi()).nest(PREFIX, paths_without_prefix())
}

fn paths_without_prefix() -> Paths {
    Paths::new()
        .merge(send::paths())
        .merge(emails::paths())
        .merge(content::paths())
        .merge(stats::paths())
        .merge(templates::paths())
        .merge(domains::paths())
        .merge(webhooks::paths())
        .merge(deliveries::paths())
        .merge(events::paths())
        .merge(projects::paths())
        .merge(keys::paths())
        .merge(audit::paths())
        .merge(erasure::paths())
        .merge(suppressions::paths())
        .merge(unsubscribes::paths())
        .merge(reports::paths())
        .merge(routes::paths())
        .merge(routing::paths())
}

pub fn router(service: Arc<Service>) -> Router {
    Router::from(paths())
        // Some of Resend's SDKs drop the path of their base URL.
        .merge(paths_without_prefix())
        .merge(content::downloads())
        .merge(health::paths())
        .merge(metrics::paths())
        .route("/openapi.json", get(async || axum::Json(openapi())))
        .fallback(async |uri: Uri| {
            let message = format!("there is no path {}; the API is under /v1, see /openapi.json", quoted(uri.path()));
            Problem::new(StatusCode::NOT_FOUND, "not_found", message)
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this path does not take that method")
        })
        .with_state(service)
}
