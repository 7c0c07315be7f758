//! Old history goes, what is still owed stays, and an address can be erased.

use std::time::Duration;

use serde_json::{Value, json};
use synapsea::store::projects::Permission;

use crate::lab::api::{Api, email, text};
use crate::lab::endpoint::Answer;
use crate::lab::{Lab, eventually};

const DAY: Duration = Duration::from_hours(24);

async fn wait_for_rows(lab: &Lab, expected: &[(&str, i64)]) {
    eventually(&format!("{expected:?}"), async || {
        tokio::time::sleep(Duration::from_millis(40)).await;
        let rows = lab.rows().await;
        expected.iter().all(|&(table, count)| rows[table] == count).then_some(())
    })
    .await;
}

fn path(sent: &Value) -> String {
    format!("/emails/{}", text(&sent["id"]))
}

async fn status_of(api: &Api, path: &str) -> u16 {
    api.request("GET", path, json!({})).await.status
}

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
    wait_for_rows(&lab, &[("events", 2)]).await;

    let (mut tables, mut pages) = (Vec::new(), Vec::new());
    for cycle in 1..=5 {
        let tracked =
            email("opened@simulator.test", json!({"html": "<a href='https://shop.test/'>Pay</a>", "tags": ["a"]}));
        for batch in 1..=hundreds {
            let (key, body) = (format!("{cycle}-{batch}"), json!(vec![&tracked; 100]).to_string());
            assert_eq!(shop.call("POST", "/emails/batch", &[("idempotency-key", &key)], body).await.status, 200);
            wait_for_rows(&lab, &[("mail_queue", 2), ("deliveries", 1 + 100 * batch)]).await;
        }
        let pending = "SELECT COUNT(*) FROM deliveries WHERE status = 0";
        eventually("the webhooks", async || (lab.number(pending).await == 1).then_some(())).await;
        lab.clock.advance(31 * DAY);
        wait_for_rows(&lab, &[("emails", 3), ("events", 1), ("idempotency_keys", 0), ("endpoint_counts", 0)]).await;
        tables.push(lab.rows().await);
        tables[cycle - 1].retain(|table, _| !["hourly_counts", "provider_counts"].contains(&table.as_str()));
        if lab.database_url.is_none() {
            pages.push(lab.number("PRAGMA page_count").await);
        }
    }
    assert!(tables.iter().all(|rows| *rows == tables[0]), "{tables:#?}");
    assert_eq!(["bodies", "recipients", "email_tags", "deliveries"].map(|table| tables[0][table]), [3, 3, 0, 1]);
    assert!(pages.iter().all(|&size| size <= pages[0] * 11 / 10), "{pages:?}");
    let opens = lab.number("SELECT CAST(SUM(count) AS BIGINT) FROM hourly_counts WHERE type = 5").await;
    assert_eq!(opens, 5 * 100 * hundreds);

    assert!(shop.is_suppressed("gone@a.test").await);
    shop.ok("PATCH", &paused.path, json!({"status": "enabled"})).await;
    paused.wait("email.bounced", "gone@a.test").await;
    shop.deliveries(&paused, "delivered", 1).await;
    lab.clock.advance(35 * DAY);
    lab.mx.wait("busy@a.test").await;
    lab.mx.wait("later@a.test").await;
    // The webhook ended long enough ago, but the emails only just now.
    wait_for_rows(&lab, &[("mail_queue", 0), ("deliveries", 0), ("emails", 2)]).await;
    lab.clock.advance(31 * DAY);
    wait_for_rows(&lab, &[("emails", 0), ("events", 0), ("bodies", 0), ("recipients", 0), ("suppressions", 1)]).await;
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
    wait_for_rows(&lab, &[("emails", 1), ("events", 2), ("deliveries", 2)]).await;
    assert_eq!((status_of(&shop, &path(&old)).await, status_of(&shop, &path(&young)).await), (404, 200));
    assert_eq!(status_of(&shop, &format!("/events?after={}", text(&events[0]["id"]))).await, 410);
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
    wait_for_rows(&lab, &[("events", 5)]).await;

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
    assert_eq!(status_of(&node, &format!("/events?limit=2{}", queries[1])).await, 410);
}

#[tokio::test]
async fn bodies_can_go_sooner_but_not_before_they_are_sent() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("BODY_RETENTION", "1h")]).await;
    let sent = shop.send("anna@a.test", json!({})).await;
    shop.send("later@a.test", json!({"scheduled_at": (lab.clock.now() + DAY).to_string()})).await;
    wait_for_rows(&lab, &[("mail_queue", 1)]).await;
    lab.clock.advance(DAY / 2);
    wait_for_rows(&lab, &[("bodies", 1), ("emails", 2)]).await;
    assert_eq!(shop.get(&path(&sent)).await["last_event"], "delivered");

    lab.clock.advance(DAY);
    lab.mx.wait("later@a.test").await;
    wait_for_rows(&lab, &[("mail_queue", 0)]).await;
    lab.clock.advance(Duration::from_mins(2));
    wait_for_rows(&lab, &[("bodies", 0), ("emails", 2)]).await;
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
    let store = &shop.app.service.store;
    let project = store.database.projects().await.unwrap()[0].id;
    store.keep_unmatched_report(project, "x@bounces.shop.test", "Hello", "none", b"Hello").await.unwrap();
    let now = lab.clock.now().as_millisecond();
    lab.sql(&format!("INSERT INTO mta_sts_policies VALUES ('a.test', '1', '', {now})")).await;

    shop.ok("DELETE", &removed.path, json!({})).await;
    lab.clock.advance(Duration::from_mins(2));
    wait_for_rows(&lab, &[("deliveries", 2), ("endpoint_health", 1), ("events", 2), ("suppressions", 1)]).await;
    lab.clock.advance(31 * DAY);
    let left =
        [("deliveries", 0), ("events", 0), ("suppressions", 0), ("unmatched_reports", 0), ("mta_sts_policies", 1)];
    wait_for_rows(&lab, &left).await;
    lab.clock.advance(340 * DAY);
    wait_for_rows(&lab, &[("mta_sts_policies", 0), ("endpoint_health", 1)]).await;
}

#[tokio::test]
async fn an_erased_address_is_left_only_on_the_stop_list() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let (hook, other) = (shop.hook(json!({})).await, shop.project("other", Permission::Full).await);
    let foreign = other.send("anna@a.test", json!({})).await;
    lab.mx.at_rcpt("anna@a.test", &["250 OK", "550 5.1.1 <anna@a.test> is unknown"]);
    let shared = shop.send(json!(["boris@a.test"]), json!({"cc": ["Анна <Anna@a.test>"]})).await;
    shop.deliveries(&hook, "delivered", 4).await;
    let own = shop.send("anna@a.test", json!({"tags": ["own"]})).await;
    for to in [["anna@a.test", "boris@a.test"], ["boris@a.test", "anna@a.test"]] {
        shop.send(json!(to), json!({"from": "shop@unverified.test"})).await;
    }
    shop.deliveries(&hook, "delivered", 7).await;

    let answer = shop.ok("DELETE", "/recipients/ANNA@a.test", json!({})).await;
    assert_eq!((&answer["erased"], &answer["pending"]), (&json!(4), &json!(0)));
    assert_eq!((status_of(&shop, &path(&own)).await, status_of(&other, &path(&foreign)).await), (404, 200));
    for list in ["/emails".into(), path(&shared), "/events".into(), format!("{}/deliveries", hook.path)] {
        let shown = shop.get(&list).await.to_string().to_lowercase();
        assert!(!shown.contains("anna@") && !shown.contains("анна"), "{shown}");
    }
    let events = shop.list("/events").await;
    assert!(events.len() == 4 && events.iter().all(|event| event["data"]["to"] == json!(["boris@a.test"])));
    wait_for_rows(&lab, &[("bodies", 1), ("email_tags", 0), ("deliveries", 4)]).await;
    let entry = shop.get("/suppressions/anna@a.test").await;
    assert_eq!((&entry["origin"], &entry["reply"]), (&json!("bounce"), &Value::Null));

    assert_eq!(shop.ok("DELETE", "/recipients/boris@a.test", json!({})).await["erased"], 3);
    wait_for_rows(&lab, &[("emails", 1), ("events", 1), ("recipients", 1), ("deliveries", 0)]).await;
    assert_eq!(shop.request("DELETE", "/recipients/nonsense", json!({})).await.status, 422);
}

#[tokio::test]
async fn erasure_waits_for_queued_mail_and_waiting_webhooks() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({"events": ["email.delivered"]})).await;
    shop.ok("PATCH", &hook.path, json!({"status": "paused"})).await;
    shop.post("/emails/batch", json!(vec![email("anna@a.test", json!({})); 25])).await;
    let later = shop.send("anna@a.test", json!({"scheduled_at": (lab.clock.now() + DAY).to_string()})).await;
    shop.deliveries(&hook, "pending", 25).await;
    assert_eq!(shop.ok("DELETE", "/recipients/anna@a.test", json!({})).await["pending"], 26);

    shop.ok("PATCH", &hook.path, json!({"status": "enabled"})).await;
    shop.deliveries(&hook, "delivered", 25).await;
    shop.post(&format!("{}/cancel", path(&later)), json!({})).await;
    assert_eq!(shop.ok("DELETE", "/recipients/anna@a.test", json!({})).await["erased"], 26);
    wait_for_rows(&lab, &[("emails", 0), ("events", 0), ("deliveries", 0)]).await;
}
