//! Where hosted relays post their events.
//!
//! Success is exactly 200, and comes after the commit. "Try later" is 429: Brevo drops an event on any 5xx, and
//! Postmark on the other 4xx.

mod matching;
mod proof;
mod refusal;

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::routing::get;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::Value;
use synapsea_core::address::Address;
use synapsea_core::hosted::RelayReport;
use synapsea_core::verdict::Verdict;
use tokio::sync::Semaphore;

use self::proof::Prover;
use self::refusal::Refusal;
use super::findings::{self, Reported};
use crate::fair::Flow;
use crate::keyring::sha256;
use crate::routing::{EVENTS_PATH, Route};
use crate::service::Service;
use crate::store::NO_PROJECT;
use crate::store::relayed::RelayedCopy;
use crate::store::route_health::RouteNews;
use crate::store::{Outcome, RouteUse};

/// Also when unpacked. SendGrid's batches are the largest, at 768 KB.
const MAX_POST: usize = 10 << 20;
/// A larger post waits for one of a few turns before it is read.
const SMALL_POST: u64 = 128 << 10;
const LARGE_POSTS_AT_ONCE: usize = 4;
const WAIT_FOR_A_TURN: Duration = Duration::from_secs(10);
/// Enough for the events of a post to share their commits.
const OUTCOMES_AT_ONCE: usize = 512;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

struct Receiver {
    service: Arc<Service>,
    prover: Prover,
    large_posts: Semaphore,
}

pub fn router(service: Arc<Service>) -> axum::Router {
    let receiver = Receiver { service, prover: Prover::new(), large_posts: Semaphore::new(LARGE_POSTS_AT_ONCE) };
    let path = format!("{EVENTS_PATH}{{route}}/{{secret}}");
    axum::Router::new().route(&path, get(confirm_the_url).post(receive)).with_state(Arc::new(receiver))
}

/// Unisender Go asks before it saves a webhook.
async fn confirm_the_url(
    State(receiver): State<Arc<Receiver>>,
    Path((name, secret)): Path<(String, String)>,
) -> Result<&'static str, Refusal> {
    receiver.route(&name, &secret).await?;
    Ok("Events are taken here.\n")
}

async fn receive(
    State(receiver): State<Arc<Receiver>>,
    Path((name, secret)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<(), Refusal> {
    let route = receiver.route(&name, &secret).await?;
    let received = receiver.receive(&route, headers, body).await;
    if let Err(refusal) = &received {
        tracing::warn!(route = %route.name, %refusal, "a relay's post was refused");
    }
    received
}

impl Receiver {
    async fn route(&self, name: &str, secret: &str) -> Result<Arc<Route>, Refusal> {
        let service = &self.service;
        let find = || {
            let route = service.routing().route(name).filter(|route| route.hosted().is_some())?.clone();
            route.has_url_secret(&service.store.keyring, secret, service.clock.now()).then_some(route)
        };
        if let Some(route) = find() {
            return Ok(route);
        }
        // Another node may have made it a moment ago.
        service.store.refresh_directory().await?;
        find().ok_or(Refusal::UnknownUrl)
    }

    async fn receive(&self, route: &Arc<Route>, headers: HeaderMap, body: Body) -> Result<(), Refusal> {
        let service = &self.service;
        if body.size_hint().lower() > MAX_POST as u64 {
            return Err(Refusal::TooLarge(MAX_POST));
        }
        let mut _turn = None;
        if body.size_hint().upper().is_none_or(|size| size > SMALL_POST) {
            let turn = tokio::time::timeout(WAIT_FOR_A_TURN, self.large_posts.acquire()).await;
            _turn = Some(turn.map_err(|_| Refusal::Later("too many large posts are under way".into()))?);
        }
        let body = Limited::new(body, MAX_POST).collect().await.map_err(|error| {
            if error.is::<LengthLimitError>() { Refusal::TooLarge(MAX_POST) } else { Refusal::Later(error.to_string()) }
        })?;
        let (body, flow) = (body.to_bytes(), Flow::urgent(NO_PROJECT));
        let (body, json) = service.compute(flow, move || parse(body)).await??;
        let Some((hosted, events)) = self.prover.open(service, route, &headers, &body, json).await? else {
            service.store.note_route(&route.name, RouteNews::Posted).await;
            return Ok(());
        };
        let reports = service.compute(flow, move || (hosted.dialect().read)(&events)).await?;

        let matches = matching::find(service, route, reports).await?;
        let source = format!("reported by {}", hosted.dialect().title);
        let outcomes = matches.found.into_iter().map(|(copy, report)| outcome(service, route, copy, report, &source));
        let outcomes: Vec<_> = stream::iter(outcomes).buffered(OUTCOMES_AT_ONCE).collect().await;
        let commits = outcomes.into_iter().flatten().map(|outcome| service.store.record(outcome));
        let commits: Vec<_> = stream::iter(commits).buffered(OUTCOMES_AT_ONCE).collect().await;
        if commits.is_empty() {
            service.store.note_route(&route.name, RouteNews::Posted).await;
        }
        for commit in commits {
            commit?;
        }
        if matches.is_incomplete {
            return Err(Refusal::Later("an event may be about a message that the relay has yet to answer".into()));
        }
        Ok(())
    }
}

/// Gives the body as it was signed, and what it says.
fn parse(mut body: Bytes) -> Result<(Bytes, Value), Refusal> {
    if body.starts_with(&GZIP_MAGIC) {
        let mut unpacked = Vec::new();
        let read = flate2::read::GzDecoder::new(&body[..]).take(MAX_POST as u64 + 1).read_to_end(&mut unpacked);
        if read.map_err(|error| Refusal::Malformed(format!("its gzip is damaged: {error}")))? > MAX_POST {
            return Err(Refusal::TooLarge(MAX_POST));
        }
        body = unpacked.into();
    }
    match serde_json::from_slice(&body) {
        Ok(json @ (Value::Object(_) | Value::Array(_))) => Ok((body, json)),
        Ok(_) => Err(Refusal::Malformed("it is neither a JSON object nor an array".into())),
        Err(error) => Err(Refusal::Malformed(format!("it is not JSON: {error}"))),
    }
}

async fn outcome(
    service: &Service,
    route: &Route,
    copy: RelayedCopy,
    report: RelayReport,
    source: &str,
) -> Option<Outcome> {
    let (address, now) = (Address::parse(&copy.address).ok()?, service.clock.now());
    let finding = report.about(&address)?;
    let digest = sha256(report.occasion.as_bytes()).first_chunk().copied().map(u32::from_be_bytes);
    let reported_delay = digest.filter(|_| finding.judgement.verdict == Verdict::Deferred);
    // The relay's clock is believed as far as it can be right.
    let at = report.at.unwrap_or(now).max(copy.id.email.created_at()).min(now);
    let reported =
        Reported { id: copy.id, address: &address, project: copy.project, sender_domain: &copy.sender_domain };
    let outcome = findings::outcome(service, reported, finding, source, at).await?;
    Some(Outcome { route: Some(RouteUse::of(&route.name)), reported_delay, ..outcome })
}
