//! A sender's tracking host shows readers' paths and nothing else: no sign-in page or API under the sender's name.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::map_request_with_state;

use crate::sending::copy::{CLICK_PATH, OPEN_PATH, UNSUBSCRIBE_PATH};
use crate::service::Service;

pub fn confine_tracking_hosts(paths: Router, service: Arc<Service>) -> Router {
    paths.layer(map_request_with_state(service, admit))
}

async fn admit(State(service): State<Arc<Service>>, request: Request) -> Result<Request, StatusCode> {
    let is_for_readers =
        [OPEN_PATH, CLICK_PATH, UNSUBSCRIBE_PATH].iter().any(|path| request.uri().path().starts_with(path));
    if is_for_readers || !is_to_a_tracking_host(&service, &request) { Ok(request) } else { Err(StatusCode::NOT_FOUND) }
}

fn is_to_a_tracking_host(service: &Service, request: &Request) -> bool {
    let headers =
        ["host", "x-forwarded-host"].into_iter().filter_map(|name| request.headers().get(name)?.to_str().ok());
    let mut hosts =
        headers.map(|host| host.split(':').next().unwrap_or(host).trim_end_matches('.').to_ascii_lowercase());
    hosts.any(|host| {
        service.store.directory().is_tracking_host(&host)
            && host != service.network.hostname
            && service.config.public_host() != Some(host)
    })
}
