//! What other projects cost a project.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::lab::Lab;
use crate::lab::api::text;
use crate::latency::add_hanging_endpoints;
use crate::load::fill;
use crate::peers::until;
use crate::rig::add_endpoints;
use crate::row;
use crate::usage::processor_seconds;

pub async fn hanging_endpoints() {
    const EMAILS: usize = 400;
    let lab = Lab::on_sqlite().await;
    let server = lab.server(&[]).await;
    let hook = server.hook(json!({"events": ["email.delivered"]})).await;
    for name in ["one", "two", "three"] {
        let other = server.project(name).await;
        add_hanging_endpoints(&other, 200).await;
        fill(&other, "simulator.test", 100).await;
    }
    // Long enough for the hanging requests to time out and be followed by others.
    let (mut ticks, mut waits) = (tokio::time::interval(Duration::from_millis(50)), Vec::new());
    for count in 1..=EMAILS {
        ticks.tick().await;
        let began = Instant::now();
        server.send("delivered@simulator.test", json!({})).await;
        while hook.posts().len() < count {
            tokio::time::sleep(Duration::from_millis(1)).await;
            assert!(began.elapsed() < Duration::from_mins(1));
        }
        waits.push(began.elapsed());
    }
    waits.sort();
    let figure = format!("p50 {:.0?}, longest {:.0?}", waits[EMAILS / 2], waits[EMAILS - 1]);
    row("from a request to its webhook, while 600 endpoints of other projects hang", figure);
}

pub async fn changes() {
    let lab = Lab::on_sqlite().await;
    let server = lab.server(&[]).await;
    let cost = async || {
        let before = processor_seconds(&server);
        for _ in 0..2000 {
            let endpoint = server.post("/webhooks", json!({"endpoint": "http://127.0.0.1:9/"})).await;
            server.ok("DELETE", &format!("/webhooks/{}", text(&endpoint["id"])), json!({})).await;
        }
        (processor_seconds(&server) - before) / 4.0
    };
    let alone = cost().await;
    for number in 0..500 {
        let project = server.project(&format!("project{number}")).await;
        until("the key", async || project.status_of("/webhooks").await == 200).await;
        add_endpoints(&project, "http://127.0.0.1:9", 2).await;
    }
    let among_many = cost().await;
    row(
        "processor time for a change of an endpoint among 500 projects, against one",
        format!("{among_many:.2} ms against {alone:.2} ms"),
    );
}
