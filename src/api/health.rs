//! Routes for whoever runs the server.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;

use crate::service::Service;

pub fn routes() -> Router<Arc<Service>> {
    Router::new().route("/healthz", get(async || "ok\n"))
}
