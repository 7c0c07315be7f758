//! The HTTP API: thin handlers over the operations, and the OpenAPI document that is made from them.

mod caller;
mod deliveries;
mod document;
mod domains;
mod emails;
mod erasure;
mod events;
mod health;
mod input;
mod metrics;
mod output;
mod problem;
mod project;
mod reports;
mod send;
mod suppressions;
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

type Routes = OpenApiRouter<Arc<Service>>;

fn routes() -> Routes {
    let v1 = Routes::new()
        .merge(send::routes())
        .merge(emails::routes())
        .merge(domains::routes())
        .merge(webhooks::routes())
        .merge(deliveries::routes())
        .merge(events::routes())
        .merge(project::routes())
        .merge(erasure::routes())
        .merge(suppressions::routes())
        .merge(unsubscribes::routes())
        .merge(reports::routes());
    Routes::with_openapi(<Document as utoipa::OpenApi>::openapi()).nest("/v1", v1)
}

pub fn router(service: Arc<Service>) -> Router {
    Router::from(routes())
        .merge(health::routes())
        .merge(metrics::routes())
        .route("/openapi.json", get(async || axum::Json(openapi())))
        .fallback(async |uri: Uri| {
            let message = format!("there is no route {}; the API is under /v1, see /openapi.json", quoted(uri.path()));
            Problem::new(StatusCode::NOT_FOUND, "not_found", message)
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this route does not take that method")
        })
        .with_state(service)
}
