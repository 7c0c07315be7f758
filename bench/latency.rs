//! How soon the application hears, alone and beside endpoints that hang; and what a slow endpoint can be given.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use synapsea::smtp::server::{Envelope, Handler, Refusal, Server};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::lab::Lab;
use crate::lab::api::{Api, text};
use crate::lab::endpoint::Answer;
use crate::load::{fill, receipt};
use crate::peers::until;
use crate::rig::{Rig, add_endpoints, backlog, median};
use crate::{FIRST_RELEASE, row};

const EMAILS: usize = 3000;
const BETWEEN_EMAILS: Duration = Duration::from_millis(5);

/// An MX that notes when it answers 250 for each address.
#[derive(Clone, Default)]
struct Stopwatch(Arc<Mutex<HashMap<String, Instant>>>);

impl Handler for Stopwatch {
    type Login = ();
    const MAX_SIZE: usize = 1 << 20;
    const MAX_RECIPIENTS: usize = 1;
    const NEEDS_LOGIN: bool = false;

    async fn login(&self, _: &str) -> Result<(), Refusal> {
        Ok(())
    }

    async fn recipient(&self, _: &str) -> Result<(), Refusal> {
        Ok(())
    }

    async fn message(&self, _: Option<()>, mut envelope: Envelope, _: Vec<u8>) -> Result<String, Refusal> {
        self.0.lock().insert(envelope.recipients.remove(0), Instant::now());
        Ok("Taken".into())
    }
}

/// The URL of an endpoint that answers after `delay`, and the count of its answers.
pub async fn slow_receiver(delay: Duration) -> (String, Arc<AtomicUsize>) {
    let (listener, answers) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (url, counter) = (format!("http://{}", listener.local_addr().unwrap()), answers.clone());
    let router = axum::Router::new().fallback(async move |_: bytes::Bytes| {
        tokio::time::sleep(delay).await;
        counter.fetch_add(1, Ordering::Relaxed);
    });
    tokio::spawn(synapsea::net::http_server::serve(listener, router, None, CancellationToken::new()));
    (url, answers)
}

pub async fn add_hanging_endpoints(api: &Api, count: usize) {
    add_endpoints(api, &slow_receiver(Duration::from_hours(1)).await.0, count).await;
}

pub async fn one_send() {
    for (name, program) in [("Synapsea", ""), ("version 0.1.0", &FIRST_RELEASE)] {
        let (rig, mut waits) = (Rig::start_with(Lab::on_sqlite().await, 1, &[("PROGRAM", program)]).await, Vec::new());
        let email = receipt("anna@a.test").to_string();
        for _ in 0..300 {
            tokio::time::sleep(Duration::from_millis(10)).await;
            let began = Instant::now();
            assert_eq!(rig.server.call("POST", "/emails", &[], email.clone()).await.status, 200);
            waits.push(began.elapsed().as_secs_f64() * 1000.0);
        }
        row(&format!("the answer to one send on an idle server, {name}"), format!("p50 {:.1} ms", median(waits)));
    }
}

pub async fn to_the_webhook() {
    let (lab, listener, mx) =
        (Lab::on_sqlite().await, TcpListener::bind("127.0.0.1:0").await.unwrap(), Stopwatch::default());
    let server = lab.server(&[("MX_PORT", &listener.local_addr().unwrap().port().to_string())]).await;
    let smtp = Server {
        hostname: "mx.lab.test".into(),
        tls: None,
        implicit_tls: false,
        trusted: Vec::new(),
        handler: mx.clone(),
    };
    tokio::spawn(smtp.serve(listener, CancellationToken::new()));
    server.add_domain(&lab.dns, "shop.test").await;

    let (hook, waits) = (server.hook(json!({})).await, Arc::new(Mutex::new(Vec::new())));
    let noted = waits.clone();
    hook.answer_with(move |post| {
        let event = post.event();
        if event["type"] == "email.delivered" {
            noted.lock().extend(mx.0.lock().remove(text(&event["data"]["to"][0])).map(|answered| answered.elapsed()));
        }
        Answer::Status(200)
    });
    let measure = async || {
        let (mut ticks, mut email) = (tokio::time::interval(BETWEEN_EMAILS), receipt(""));
        for n in 0..EMAILS {
            ticks.tick().await;
            email["to"] = format!("u{n}@a.test").into();
            let (api, email) = (server.api.clone(), email.clone());
            tokio::spawn(async move { api.post("/emails", email).await });
        }
        until("every webhook", async || waits.lock().len() == EMAILS).await;
        let mut waits = std::mem::take(&mut *waits.lock());
        waits.sort();
        format!("p50 {:.1?}, p99 {:.1?}", waits[EMAILS / 2], waits[EMAILS * 99 / 100])
    };
    row("from the MX's 250 to the arrival of `email.delivered`, at 200 emails/s", measure().await);

    add_hanging_endpoints(&server, 50).await;
    fill(&server, "simulator.test", 1000).await;
    until("the backlog", async || hook.posts().len() == 2 * (EMAILS + 1000) && backlog(&server).await == 100_000).await;
    let subscribe_hanging_to = async |events: &[&str]| {
        let all = server.list("/webhooks?limit=100").await;
        for path in all.iter().map(|one| format!("/webhooks/{}", text(&one["id"]))).filter(|path| *path != hook.path) {
            server.ok("PATCH", &path, json!({"events": events})).await;
        }
    };
    subscribe_hanging_to(&["email.bounced"]).await;
    row("the same while 50 other endpoints hang, with 100,000 deliveries waiting", measure().await);
    subscribe_hanging_to(&["email.sent", "email.delivered"]).await;
    row(
        "the same when each new event also goes to those 50, which is 20,000 more deliveries a second",
        measure().await,
    );
}

pub async fn slow_endpoint() {
    const DELIVERIES: usize = 10_000;
    let lab = Lab::on_sqlite().await;
    let (server, (url, answers)) = (lab.server(&[]).await, slow_receiver(Duration::from_millis(100)).await);
    add_endpoints(&server, &url, 1).await;
    let began = Instant::now();
    fill(&server, "simulator.test", DELIVERIES / 2).await;
    until("the deliveries", async || answers.load(Ordering::Relaxed) == DELIVERIES).await;
    row(
        "one endpoint that takes 100 ms to answer",
        format!("{:.0}/s", DELIVERIES as f64 / began.elapsed().as_secs_f64()),
    );
}
