//! Emails and webhooks a second, beside what other programs reach on the same machine.

use std::time::Instant;

use serde_json::json;

use crate::lab::Lab;
use crate::lab::api::email;
use crate::load::wrk;
use crate::peers::{MailSink, WebSink, postfix_rate, until};
use crate::rig::{Rig, backlog, median_of_three};
use crate::row;

const ENDPOINTS: usize = 10;

pub struct Limits {
    postfix: f64,
    http: f64,
}

pub async fn limits() -> Limits {
    let cores = std::thread::available_parallelism().unwrap();
    let speed = crate::peers::output_of("openssl", &format!("speed -seconds 2 -multi {cores} -mr rsa2048")).await;
    let signatures = speed.lines().find_map(|line| line.strip_prefix("+F2:")?.split(':').nth(2)?.parse::<f64>().ok());
    row("limit: RSA-2048 signatures on all cores, by OpenSSL", format!("{:.0}/s", signatures.unwrap()));
    let (mail, web) = (MailSink::start().await, WebSink::start().await);
    row("limit: smtp-source to smtp-sink", format!("{:.0}/s", mail.rate_through(mail.port, 20_000).await));
    let http = median_of_three(async || wrk(&web.url, "", &"x".repeat(400), 2).await as f64 / 2.0).await;
    row("limit: wrk to nginx", format!("{http:.0}/s"));
    let postfix = median_of_three(postfix_rate).await;
    row("Postfix with OpenDKIM, 10 KB messages, no webhooks", format!("{postfix:.0}/s"));
    Limits { postfix, http }
}

pub async fn run(database: &str, lab: impl AsyncFn() -> Lab, limits: &Limits) {
    let rig = Rig::start(lab().await, 1).await;
    let rate = median_of_three(async || rig.mail_rate().await).await;
    let figure = format!("{rate:.0}/s, {:.1} × Postfix", rate / limits.postfix);
    row(&format!("{database}: 10 KB emails, signed and tracked, with both webhooks"), figure);
    drop(rig);

    let rig = Rig::start(lab().await, ENDPOINTS).await;
    let rate = median_of_three(async || webhook_rate(&rig).await).await;
    let figure = format!("{rate:.0}/s, {:.0}% of wrk", 100.0 * rate / limits.http);
    row(&format!("{database}: webhooks recorded, signed, delivered and logged"), figure);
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
