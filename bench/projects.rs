//! What other projects cost a project.

use std::time::{Duration, Instant};

use serde_json::json;
use synapsea_core::id::ProjectId;

use crate::lab::Lab;
use crate::lab::api::{Api, Hook};
use crate::latency::add_hanging_endpoints;
use crate::load::fill;
use crate::peers::until;
use crate::row;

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
    for _ in 0..EMAILS {
        ticks.tick().await;
        waits.push(time_to_the_webhook(&server, &hook).await);
    }
    waits.sort();
    let figure = format!("p50 {:.0?}, longest {:.0?}", waits[EMAILS / 2], waits[EMAILS - 1]);
    row("from a request to its webhook, while 600 endpoints of other projects hang", figure);
}

/// Each project gets a domain, a key and an endpoint, while the first sends an email every 20 ms.
pub async fn a_thousand(database: &str, lab: Lab) {
    let server = lab.server(&[]).await;
    let (admin, hook) = (server.admin().await, server.hook(json!({"events": ["email.delivered"]})).await);
    let make = async |number: usize| {
        let began = Instant::now();
        let (id, seller) = admin.add_project(json!({"name": format!("seller {number}")})).await;
        seller.post("/webhooks", json!({"endpoint": "http://127.0.0.1:9/"})).await;
        let without_rsa = began.elapsed();
        seller.post("/domains", json!({"name": format!("seller{number}.test")})).await;
        (id, seller, [without_rsa, began.elapsed() - without_rsa])
    };
    let make_all = async {
        let mut times = Vec::new();
        for number in 0..1000 {
            times.push(make(number).await.2);
        }
        times
    };
    let (times, waits) = beside_mail(&server, &hook, make_all).await;
    let median =
        |hundred: &[[Duration; 2]], part: usize| percentile(hundred.iter().map(|times| times[part]).collect(), 50);
    for (part, what) in
        ["a project with a key and an endpoint", "its domain, with a new RSA key"].into_iter().enumerate()
    {
        let (first, last) = (median(&times[..100], part), median(&times[900..], part));
        row(
            &format!("{database}: {what}, among the first and the last 100 of 1,000"),
            format!("{first:.1?}, {last:.1?}"),
        );
    }
    row(&format!("{database}: from a request to its webhook meanwhile, p99"), format!("{:.0?}", percentile(waits, 99)));

    let (id, seller, _) = make(1000).await;
    fill(&seller, "simulator.test", 100_000).await;
    until("the mail", async || seller.list("/emails?status=queued&limit=1").await.is_empty()).await;
    let (began, has_events) = (
        Instant::now(),
        format!(
            "SELECT COUNT(*) FROM (SELECT 1 FROM events WHERE project_id = {} LIMIT 1) AS one",
            id.parse::<ProjectId>().unwrap().0
        ),
    );
    admin.ok("DELETE", &format!("/projects/{id}"), json!({})).await;
    let removal = async {
        while lab.number(&has_events).await > 0 {
            assert!(began.elapsed() < Duration::from_mins(10));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let ((), waits) = beside_mail(&server, &hook, removal).await;
    let figure = format!("{:.0?}, {:.0?}", began.elapsed(), percentile(waits, 99));
    row(&format!("{database}: removing a project of 100,000 emails, and that p99 meanwhile"), figure);
}

/// Also gives the time from each of the emails' requests to its webhook.
async fn beside_mail<T>(api: &Api, hook: &Hook, work: impl Future<Output = T>) -> (T, Vec<Duration>) {
    let mut waits = Vec::new();
    let send = async {
        loop {
            tokio::time::sleep(Duration::from_millis(20)).await;
            waits.push(time_to_the_webhook(api, hook).await);
        }
    };
    let done = tokio::select! {
        done = work => done,
        () = send => unreachable!(),
    };
    (done, waits)
}

async fn time_to_the_webhook(api: &Api, hook: &Hook) -> Duration {
    let (began, before) = (Instant::now(), hook.count());
    api.send("delivered@simulator.test", json!({})).await;
    while hook.count() == before {
        tokio::time::sleep(Duration::from_millis(1)).await;
        assert!(began.elapsed() < Duration::from_mins(1));
    }
    began.elapsed()
}

fn percentile(mut times: Vec<Duration>, percent: usize) -> Duration {
    times.sort();
    times[times.len() * percent / 100]
}
