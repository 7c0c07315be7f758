//! Old history goes, and what is still owed stays.

use std::time::Duration;

use serde_json::json;

use crate::lab::api::{email, path_of, text};
use crate::lab::endpoint::Answer;
use crate::lab::reporter::report;
use crate::lab::{Lab, eventually};

const DAY: Duration = Duration::from_hours(24);

/// `SYNAPSEA_TEST_CYCLE` sets the hundreds of emails in a cycle.
#[tokio::test]
async fn every_table_and_the_file_level_off_while_what_is_owed_survives() {
    let hundreds: i64 = std::env::var("SYNAPSEA_TEST_CYCLE").map_or(3, |count| count.parse().unwrap());
    let lab = Lab::start().await;
    let shop = lab.shop(&[("MAIL_LIFETIME", "300d"), ("MAIL_RETRIES", "170d")]).await;
    let _opens = shop.hook(json!({"events": ["email.opened"]})).await;
    let paused = shop.hook(json!({"events": ["email.bounced"]})).await;
    shop.ok("PATCH", &paused.path, json!({"status": "paused"})).await;
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 No such user"]);
    lab.mx.at_rcpt("busy@a.test", &["451 4.3.0 Later", "250 OK"]);
    shop.send(json!(["gone@a.test"]), json!({})).await;
    shop.send("busy@a.test", json!({})).await;
    shop.send("later@a.test", json!({"scheduled_at": (lab.clock.now() + 170 * DAY).to_string()})).await;
    lab.wait_for_rows(&[("events", 2)]).await;

    let (mut tables, mut pages) = (Vec::new(), Vec::new());
    for cycle in 1..=5 {
        let tracked =
            email("opened@simulator.test", json!({"html": "<a href='https://shop.test/'>Pay</a>", "tags": ["a"]}));
        for batch in 1..=hundreds {
            let (key, body) = (format!("{cycle}-{batch}"), json!(vec![&tracked; 100]).to_string());
            assert_eq!(shop.call("POST", "/emails/batch", &[("idempotency-key", &key)], body).await.status, 200);
            lab.wait_for_rows(&[("mail_queue", 2), ("deliveries", 1 + 100 * batch)]).await;
        }
        let pending = "SELECT COUNT(*) FROM deliveries WHERE status = 0";
        eventually("the webhooks", async || (lab.number(pending).await == 1).then_some(())).await;
        lab.clock.advance(31 * DAY);
        lab.wait_for_rows(&[("emails", 3), ("events", 1), ("idempotency_keys", 0), ("endpoint_counts", 0)]).await;
        tables.push(lab.rows().await);
        tables[cycle - 1].retain(|table, _| !["stats", "stats_log", "writers"].contains(&table.as_str()));
        if lab.database_url.is_none() {
            pages.push(lab.number("PRAGMA page_count").await);
        }
    }
    assert!(tables.iter().all(|rows| *rows == tables[0]), "{tables:#?}");
    assert_eq!(["bodies", "recipients", "email_tags", "deliveries"].map(|table| tables[0][table]), [3, 3, 0, 1]);
    assert!(pages.iter().all(|&size| size <= pages[0] * 11 / 10), "{pages:?}");
    let opens = shop.get("/stats?since=2020-01-01T00:00:00Z").await["total"]["opened"].clone();
    assert_eq!(opens, 5 * 100 * hundreds);

    assert!(shop.is_suppressed("gone@a.test").await);
    shop.ok("PATCH", &paused.path, json!({"status": "enabled"})).await;
    paused.wait("email.bounced", "gone@a.test").await;
    shop.deliveries(&paused, "delivered", 1).await;
    lab.clock.advance(35 * DAY);
    lab.mx.wait("busy@a.test").await;
    lab.mx.wait("later@a.test").await;
    // The webhook ended long enough ago, but the emails only just now.
    lab.wait_for_rows(&[("mail_queue", 0), ("deliveries", 0), ("emails", 2)]).await;
    lab.clock.advance(31 * DAY);
    lab.wait_for_rows(&[("emails", 0), ("events", 0), ("bodies", 0), ("recipients", 0), ("suppressions", 1)]).await;
}

#[tokio::test]
async fn history_is_purged_at_start_and_a_cursor_behind_it_is_told_so() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({})).await;
    let old = shop.send("anna@a.test", json!({})).await;
    shop.deliveries(&hook, "delivered", 2).await;
    let events = shop.list("/events").await;
    lab.clock.advance(2 * DAY);
    let young = shop.send("boris@a.test", json!({})).await;
    shop.deliveries(&hook, "delivered", 4).await;
    shop.stop().await;

    let shop = lab.node(&[("RETENTION", "1d")]).await;
    lab.wait_for_rows(&[("emails", 1), ("events", 2), ("deliveries", 2)]).await;
    assert_eq!((shop.status_of(&path_of(&old)).await, shop.status_of(&path_of(&young)).await), (404, 200));
    assert_eq!(shop.status_of(&format!("/events?after={}", text(&events[0]["id"]))).await, 410);
    assert_eq!(shop.list(&format!("/events?after={}", text(&events[1]["id"]))).await.len(), 2);
}

#[tokio::test]
async fn the_feed_pages_through_events_that_waiting_webhooks_have_kept() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let paused = node.hook(json!({"events": ["email.sent"]})).await;
    node.ok("PATCH", &paused.path, json!({"status": "paused"})).await;
    node.post("/emails/batch", json!(vec![email("delivered@simulator.test", json!({})); 5])).await;
    node.wait_for_events("email.delivered", 5).await;
    lab.clock.advance(31 * DAY);
    lab.wait_for_rows(&[("events", 5)]).await;

    let (mut queries, mut sizes) = (vec![String::new()], Vec::new());
    for number in 0..4 {
        let page = node.get(&format!("/events?limit=2{}", queries[number])).await;
        sizes.push(page["data"].as_array().unwrap().len());
        queries.push(format!("&after={}", text(&page["cursor"])));
    }
    assert_eq!(sizes, [2, 2, 1, 0]);
    assert_eq!(node.ok("DELETE", "/recipients/delivered@simulator.test", json!({})).await["pending"], 5);

    node.send("bounced@simulator.test", json!({})).await;
    node.wait_for_events("email.bounced", 1).await;
    lab.clock.advance(31 * DAY);
    node.wait_for_events("email.bounced", 0).await;
    assert_eq!(node.status_of(&format!("/events?limit=2{}", queries[1])).await, 410);
}

#[tokio::test]
async fn bodies_can_go_sooner_but_not_before_they_are_sent() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("BODY_RETENTION", "1h")]).await;
    let sent = shop.send("anna@a.test", json!({})).await;
    shop.send("later@a.test", json!({"scheduled_at": (lab.clock.now() + DAY).to_string()})).await;
    lab.wait_for_rows(&[("mail_queue", 1)]).await;
    lab.clock.advance(DAY / 2);
    lab.wait_for_rows(&[("bodies", 1), ("emails", 2)]).await;
    assert_eq!(shop.get(&path_of(&sent)).await["last_event"], "delivered");

    lab.clock.advance(DAY);
    lab.mx.wait("later@a.test").await;
    lab.wait_for_rows(&[("mail_queue", 0)]).await;
    lab.clock.advance(Duration::from_mins(2));
    lab.wait_for_rows(&[("bodies", 0), ("emails", 2)]).await;
}

#[tokio::test]
async fn what_has_lapsed_or_lost_its_endpoint_goes() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let (removed, kept) = (shop.hook(json!({})).await, shop.hook(json!({})).await);
    removed.answer_with(|_| Answer::Status(500));
    shop.send("anna@nowhere.test", json!({})).await;
    shop.post(&format!("{}/test", kept.path), json!({"type": "email.opened"})).await;
    shop.deliveries(&kept, "delivered", 2).await;
    report(shop.app.addresses.inbound, "abuse@bounces.shop.test", "Subject: Hello\n\nHello").await;
    let now = lab.clock.now().as_millisecond();
    lab.sql(&format!("INSERT INTO mta_sts_policies VALUES ('a.test', '1', '', {now})")).await;

    shop.ok("DELETE", &removed.path, json!({})).await;
    lab.clock.advance(Duration::from_mins(2));
    lab.wait_for_rows(&[("deliveries", 2), ("endpoint_health", 1), ("events", 2), ("suppressions", 1)]).await;
    lab.clock.advance(31 * DAY);
    let left =
        [("deliveries", 0), ("events", 0), ("suppressions", 0), ("unmatched_reports", 0), ("mta_sts_policies", 1)];
    lab.wait_for_rows(&left).await;
    lab.clock.advance(340 * DAY);
    lab.wait_for_rows(&[("mta_sts_policies", 0), ("endpoint_health", 1)]).await;
}
