//! The HTTP API: thin handlers over the operations, and the OpenAPI document that is made from them.

mod caller;
mod deliveries;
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
use axum::http::StatusCode;
use axum::routing::get;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

use self::problem::Problem;
use crate::service::Service;

type Routes = OpenApiRouter<Arc<Service>>;

#[derive(utoipa::OpenApi)]
#[openapi(info(title = "Synapsea", version = "1"), components(schemas(Problem)), security(("key" = [])))]
struct Document;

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
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "not_found", "there is no such route; see /openapi.json")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this route does not take that method")
        })
        .with_state(service)
}

pub fn openapi() -> utoipa::openapi::OpenApi {
    let mut document = routes().into_openapi();
    let key = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", key);
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.patch, &mut path.delete].into_iter().flatten() {
            for (codes, meaning) in [("4XX", "The request was refused"), ("503", "Nothing was stored; try again")] {
                let problem = Content::new(Some(Ref::from_schema_name("Problem")));
                let response = ResponseBuilder::new().description(meaning).content("application/json", problem);
                operation.responses.responses.insert(codes.into(), response.into());
            }
        }
    }
    document
}
