//! The paths that readers of mail reach. A pixel and a link are answered from their token alone, so they work years
//! later and while the database is down.

mod hosts;
mod page;
mod unsubscribe;
mod visits;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, Path, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION, USER_AGENT};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use synapsea_core::event::{Details, EventType};
use synapsea_core::machine::Machine;
use synapsea_core::token::Click;

pub use self::hosts::confine_tracking_hosts;
use self::page::ReaderPage;
use self::visits::Visits;
pub use self::visits::keep_releasing_clicks;
use crate::message::location;
use crate::net::proxy::client_address;
use crate::sending::copy::{CLICK_PATH, OPEN_PATH, UNSUBSCRIBE_PATH};
use crate::service::Service;
use crate::store::Fact;

const MAX_USER_AGENT: usize = 512;
/// A GIF of one transparent pixel.
const PIXEL: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\0\0\0\x21\xf9\x04\x01\0\0\0\0\
    \x2c\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0\x3b";

#[derive(Clone)]
struct Tracker {
    service: Arc<Service>,
    visits: Arc<Visits>,
}

/// The paths, and the task that records their visits. That ends when the paths are gone and all is written.
pub fn start(service: Arc<Service>) -> (Router, impl Future<Output = ()>) {
    let (visits, recording) = Visits::start(service.clone());
    let paths = Router::new()
        .route(&format!("{OPEN_PATH}{{token}}"), get(pixel))
        .route(&format!("{CLICK_PATH}{{token}}"), get(link))
        .route(&format!("{UNSUBSCRIBE_PATH}{{token}}"), get(unsubscribe::ask).post(unsubscribe::confirm))
        .route_layer(map_response(keep_private))
        .with_state(Tracker { service, visits: Arc::new(visits) });
    (paths, recording)
}

async fn keep_private(response: Response) -> impl IntoResponse {
    ([(CACHE_CONTROL.as_str(), "no-store"), ("x-robots-tag", "noindex, nofollow")], response)
}

async fn pixel(State(tracker): State<Tracker>, Path(token): Path<String>, request: Parts) -> Response {
    let Some(open) = tracker.service.store.keyring.tokens.read_open(&token) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    if let Some(fact) = tracker.visit(&request, None) {
        tracker.visits.record(open.recipient, fact, 0).await;
    }
    ([(CONTENT_TYPE, "image/gif")], PIXEL).into_response()
}

async fn link(State(tracker): State<Tracker>, Path(token): Path<String>, request: Parts) -> Response {
    let click = tracker.service.store.keyring.tokens.read_click(&token);
    let target = click.as_ref().and_then(|click| HeaderValue::try_from(location(&click.url)).ok());
    let Some((Click { recipient, links, url, .. }, target)) = click.zip(target) else {
        return ReaderPage::BrokenLink.render(&request.headers);
    };
    // JSON spends six bytes on a control character, which could take an event past 64 KB.
    let url = if url.contains(char::is_control) { location(&url) } else { url };
    if let Some(fact) = tracker.visit(&request, Some(url)) {
        tracker.visits.record(recipient, fact, links).await;
    }
    (StatusCode::FOUND, [(LOCATION, target)]).into_response()
}

impl Tracker {
    /// An open or, with `url`, a click. A HEAD request is neither.
    fn visit(&self, request: &Parts, url: Option<String>) -> Option<Fact> {
        if request.method != Method::GET {
            return None;
        }
        let (config, headers) = (&self.service.config, &request.headers);
        let agent = headers.get(USER_AGENT).map(|agent| String::from_utf8_lossy(agent.as_bytes()));
        let agent = agent.as_deref().map(|agent| &agent[..agent.floor_char_boundary(MAX_USER_AGENT)]);
        let (kind, machine) = match url {
            Some(_) => (EventType::Clicked, Machine::of_click(agent)),
            None => (EventType::Opened, Machine::of_open(agent)),
        };
        let peer = request.extensions.get::<ConnectInfo<SocketAddr>>();
        let ip = peer.map(|peer| client_address(peer.ip(), headers, &config.trusted_proxies).to_string());
        let (agent, ip) = if config.hide_visitors { (None, None) } else { (agent.map(str::to_owned), ip) };
        let details = Details::visit(url, machine.map(|machine| machine.to_string()), agent, ip);
        Some(Fact::new(kind, self.service.clock.now(), details))
    }
}
