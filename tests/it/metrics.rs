//! What Prometheus is told, and who may ask.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;
use synapsea::store::keys::Permission;

use crate::lab::api::Api;
use crate::lab::endpoint::Answer;
use crate::lab::mx::{Mx, Tls};
use crate::lab::{Lab, eventually};

/// Each series by its name without `synapsea_`.
pub async fn scrape(api: &Api) -> HashMap<String, f64> {
    let page = api.fetch("GET", "/metrics", &[("authorization", &format!("Bearer {}", api.key))], "").await;
    assert_eq!(page.status, 200);
    let series = |line: &str| {
        let (name, value) = line.strip_prefix("synapsea_").unwrap().split_once(' ').unwrap();
        (name.to_owned(), value.parse().unwrap())
    };
    page.text().lines().filter(|line| !line.starts_with('#')).map(series).collect()
}

#[tokio::test]
async fn queues_outcomes_and_failing_endpoints_show_to_their_own_project_only() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("WEBHOOK_RETRIES", "1ms"), ("MAIL_RETRIES", "1h")]).await;
    let (broken, paused) = (shop.hook(json!({})).await, shop.hook(json!({})).await);
    broken.answer_with(|_| Answer::Status(401));
    shop.ok("PATCH", &paused.path, json!({"status": "paused"})).await;
    lab.mx.at_rcpt("busy@a.test", &["451 4.3.0 Later"]);
    shop.send(json!(["anna@a.test", "busy@a.test"]), json!({})).await;
    shop.deliveries(&broken, "failed", 2).await;
    eventually("a deferral", async || shop.list("/events?type=email.deferred").await.pop()).await;
    lab.clock.advance(Duration::from_mins(10));

    let seen = scrape(&shop).await;
    let of = |name: &str, path: &str| format!("{name}{{endpoint=\"{}\"}}", path.strip_prefix("/webhooks/").unwrap());
    for (series, expected) in [
        ("ready", 1),
        ("emails_accepted_total", 1),
        ("mail_queued", 1),
        ("mail_retrying", 1),
        ("mail_overdue_seconds", 0),
        ("mail_attempt_seconds_count", 2),
        ("webhook_attempt_seconds_bucket{le=\"+Inf\"}", 4),
        ("webhook_delay_seconds_count", 0),
        ("events_total{type=\"email.delivered\"}", 1),
        ("events_total{type=\"email.bounced\"}", 0),
        (&of("endpoint_failing", &broken.path), 1),
        (&of("endpoint_exhausted", &broken.path), 1),
        (&of("webhook_backlog", &broken.path), 0),
        (&of("endpoint_failing", &paused.path), 0),
        (&of("webhook_backlog", &paused.path), 2),
    ] {
        assert_eq!(seen[series], f64::from(expected), "{series}");
    }
    for age in ["mail_retrying_age_seconds", &of("webhook_backlog_age_seconds", &paused.path)] {
        assert!((600.0..660.0).contains(&seen[age]), "{age}");
    }

    let other = scrape(&shop.project("other", Permission::Full).await).await;
    assert_eq!((other["mail_queued"], other["events_total{type=\"email.delivered\"}"]), (0.0, 0.0));
    assert!(!other.keys().any(|series| series.contains("wh_")));
    let sender = format!("Bearer {}", shop.project("default", Permission::SendOnly).await.key);
    for headers in [&[][..], &[("authorization", &*sender)]] {
        assert_eq!(shop.fetch("GET", "/metrics", headers, "").await.status, 401);
    }
}

#[tokio::test]
async fn a_relay_that_refuses_the_login_shows() {
    let (lab, relay) = (Lab::start().await, Mx::with_auth("shop", "right", Tls::None).await);
    let shop = lab.shop(&[("RELAY_URL", &format!("smtp://shop:wrong@127.0.0.1:{}", relay.port()))]).await;
    assert_eq!(scrape(&shop).await["relay_failing"], 0.0);
    shop.send("anna@a.test", json!({})).await;
    eventually("the metric", async || (scrape(&shop).await["relay_failing"] == 1.0).then_some(())).await;
}
