//! Emails and webhooks a second, beside what other programs reach on the same machine.

use std::time::{Duration, Instant};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use serde_json::json;

use crate::lab::Lab;
use crate::lab::api::email;
use crate::load::wrk;
use crate::peers::{MailSink, WebSink, postfix_rate, until};
use crate::rig::{Rig, backlog, median};
use crate::usage::{Ticks, processor_seconds};
use crate::{FIRST_RELEASE, row};

const ENDPOINTS: usize = 10;
/// The machine's speed drifts, so all that is compared takes turns.
const ROUNDS: usize = 3;
const RIVALS: [&str; 3] = ["SQLite", "SQLite, version 0.1.0", "PostgreSQL"];

async fn rivals(endpoints: usize) -> [Rig; 3] {
    [
        Rig::start(Lab::on_sqlite().await, endpoints).await,
        Rig::start_with(Lab::on_sqlite().await, endpoints, &[("PROGRAM", &FIRST_RELEASE)]).await,
        Rig::start(Lab::on_postgres().await, endpoints).await,
    ]
}

pub async fn run() {
    let sink = MailSink::start().await;
    row("limit: smtp-source to smtp-sink", format!("{:.0}/s", sink.rate_through(sink.port, 20_000).await));
    emails().await;
    webhooks().await;
}

/// What one signature takes of a core while all cores sign, with the library that the product uses.
fn signature_seconds() -> f64 {
    let key = KeyPair::generate(KeySize::Rsa2048).unwrap();
    let sign = || {
        let (began, mut count) = (Instant::now(), 0.0);
        while began.elapsed() < Duration::from_secs(1) {
            key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), b"headers", &mut [0; 256]).unwrap();
            count += 1.0;
        }
        1.0 / count
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..synapsea::service::cores()).map(|_| scope.spawn(sign)));
        median(threads.into_iter().map(|thread| thread.join().unwrap()))
    })
}

async fn emails() {
    let (rigs, mut postfix, mut signatures, mut runs) =
        (rivals(1).await, Vec::new(), Vec::new(), RIVALS.map(|_| Vec::new()));
    for _ in 0..ROUNDS {
        postfix.push(postfix_rate().await);
        signatures.push(signature_seconds());
        for (rig, runs) in rigs.iter().zip(&mut runs) {
            let (ticks, spent, sent) = (Ticks::now(), processor_seconds(&rig.server), rig.mail.received());
            let rate = rig.mail_rate().await;
            let each = (processor_seconds(&rig.server) - spent) / (rig.mail.received() - sent) as f64;
            runs.push([rate, ticks.idle_since(), each]);
        }
    }
    let (postfix, signature) = (median(postfix), median(signatures));
    row("limit: an RSA-2048 signature", format!("{:.2} ms of a core", 1000.0 * signature));
    row("Postfix with OpenDKIM, 10 KB messages, no webhooks", format!("{postfix:.0}/s"));
    for (name, runs) in RIVALS.iter().zip(runs) {
        let [rate, idle, each] = [0, 1, 2].map(|figure| median(runs.iter().map(|run| run[figure])));
        let (ratio, rest) = (rate / postfix, 1000.0 * (each - signature));
        let figure = format!("{rate:.0}/s, {ratio:.1} × Postfix; {idle:.0}% idle; {rest:.2} ms of a core besides RSA");
        row(&format!("{name}: 10 KB emails, signed and tracked, with both webhooks"), figure);
    }
}

async fn webhooks() {
    let (rigs, web, mut http, mut runs) =
        (rivals(ENDPOINTS).await, WebSink::start().await, Vec::new(), RIVALS.map(|_| Vec::new()));
    for _ in 0..ROUNDS {
        http.push(wrk(&web.url, "", &"x".repeat(400), 2).await as f64 / 2.0);
        for (rig, runs) in rigs.iter().zip(&mut runs) {
            runs.push(webhook_rate(rig).await);
        }
    }
    let http = median(http);
    row("limit: wrk to nginx", format!("{http:.0}/s"));
    for (name, rate) in RIVALS.iter().zip(runs.map(median)) {
        let figure = format!("{rate:.0}/s, {:.0}% of wrk", 100.0 * rate / http);
        row(&format!("{name}: webhooks recorded, signed, delivered and logged"), figure);
    }
}

/// Simulated emails give two events each. The clock stops when every attempt has been logged.
async fn webhook_rate(rig: &Rig) -> f64 {
    let (before, began) = (rig.web.received().await, Instant::now());
    let wanted = 2 * ENDPOINTS * rig.load(&email("delivered@simulator.test", json!({})).to_string()).await;
    until("the webhooks", async || rig.web.received().await - before >= wanted).await;
    until("their logs", async || backlog(&rig.server).await == 0).await;
    let rate = wanted as f64 / began.elapsed().as_secs_f64();
    assert!(rig.web.received().await - before <= wanted + 2 * ENDPOINTS * 20, "webhooks were repeated");
    rate
}
