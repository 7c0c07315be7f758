//! Probes for a supervisor and a load balancer. They need no key, and never touch the database.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::get;

use super::problem::Problem;
use crate::service::Service;

pub fn paths() -> Router<Arc<Service>> {
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness))
}

/// Why this node should be sent no mail just now.
pub fn obstacle(Service { store, stopping, .. }: &Service) -> Option<&'static str> {
    let obstacles = [
        (stopping.is_cancelled(), "this node is shutting down"),
        (!store.database.is_writable(), "the database does not answer or takes no writes"),
        (store.is_refusing_results(), "the results of attempts cannot be recorded, so none is started"),
        (!store.is_in_touch(), "this node has not been able to renew its lease"),
    ];
    obstacles.into_iter().find_map(|(is_there, obstacle)| is_there.then_some(obstacle))
}

async fn readiness(State(service): State<Arc<Service>>) -> Result<&'static str, Problem> {
    obstacle(&service).map_or(Ok("ok\n"), |obstacle| Err(Problem::unavailable(obstacle)))
}
