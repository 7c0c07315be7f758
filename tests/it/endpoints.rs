//! An endpoint's settings: secrets, headers, limits and health.

use std::time::Duration;

use serde_json::{Value, json};
use synapsea::store::keys::Permission;
use synapsea_core::event::{Event, EventTypes};

use crate::lab::Lab;
use crate::lab::api::{Api, Hook, email, text};
use crate::lab::endpoint::{Answer, Post};
use crate::lab::person::Person;

const ONE_EVENT: &str = "bounced@simulator.test";

async fn rotate(api: &Api, hook: &Hook, options: Value) -> String {
    text(&api.post(&format!("{}/rotate", hook.path), options).await["signing_secret"]).to_owned()
}

/// The requests of one attempt at a receiver that knows only `secret`, and whether it succeeded.
async fn offer(api: &Api, hook: &Hook, secret: &str) -> (Vec<Post>, bool) {
    let (known, before) = (secret.to_owned(), hook.posts().len());
    hook.answer_with(move |post| Answer::Status(if post.is_signed_with(&known) { 200 } else { 401 }));
    api.post(&format!("{}/test", hook.path), json!({})).await;
    let is_delivered = api.attempted(hook, 1).await["status"] == "delivered";
    (hook.posts().split_off(before), is_delivered)
}

async fn cost(api: &Api, hook: &Hook, secret: &str) -> Option<usize> {
    let (posts, is_delivered) = offer(api, hook, secret).await;
    is_delivered.then_some(posts.len())
}

#[tokio::test]
async fn a_rotation_follows_the_receiver_for_24_hours() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "9d")]).await;
    let hook = node.hook(json!({})).await;
    let (old, new) = (hook.secret.clone(), rotate(&node, &hook, json!({})).await);

    let (posts, _) = offer(&node, &hook, &old).await;
    assert!(posts.len() == 1 && posts[0].has_standard_signature(&old) && posts[0].has_standard_signature(&new));
    assert_eq!(cost(&node, &hook, &new).await, Some(2));
    assert_eq!(cost(&node, &hook, &new).await, Some(1));
    lab.clock.advance(Duration::from_hours(23));
    assert_eq!(cost(&node, &hook, &old).await, Some(2), "a deployment may be rolled back");

    lab.clock.advance(Duration::from_hours(1));
    let (posts, is_delivered) = offer(&node, &hook, &old).await;
    assert!(!is_delivered && posts.len() == 1 && !posts[0].has_standard_signature(&old));
    assert_eq!(cost(&node, &hook, &new).await, Some(1));
    assert_eq!(node.get(&hook.path).await["previous_secret_expires_at"], Value::Null);
}

#[tokio::test]
async fn rotations_in_a_row_keep_the_secret_in_use_and_an_immediate_one_ends_them_all() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "9d")]).await;
    let hook = node.hook(json!({})).await;
    let mut secrets = vec![hook.secret.clone()];
    for _ in 0..5 {
        secrets.push(rotate(&node, &hook, json!({})).await);
        assert_eq!(cost(&node, &hook, &hook.secret).await, Some(1));
    }
    assert!(cost(&node, &hook, &secrets[4]).await.is_some() && cost(&node, &hook, &secrets[5]).await.is_some());

    let safe = rotate(&node, &hook, json!({"immediate": true})).await;
    let (posts, is_delivered) = offer(&node, &hook, &secrets[5]).await;
    assert!(!is_delivered && posts.len() == 1 && posts[0].is_signed_with(&safe));
    assert!(secrets.iter().all(|leaked| !posts[0].has_standard_signature(leaked)));
}

#[tokio::test]
async fn whatever_a_receiver_makes_of_a_bad_signature_the_next_attempt_offers_the_other_secret() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1ms"), ("WEBHOOK_TIMEOUT", "2s")]).await;
    for refusal in [Answer::Status(500), Answer::Status(404), Answer::Close, Answer::Hang] {
        let hook = node.hook(json!({})).await;
        let new = rotate(&node, &hook, json!({})).await;
        hook.answer_with(move |post| if post.is_signed_with(&new) { Answer::Status(200) } else { refusal.clone() });
        for (count, attempts) in [(1, 2), (2, 1)] {
            node.post(&format!("{}/test", hook.path), json!({})).await;
            assert_eq!(node.deliveries(&hook, "delivered", count).await[0]["attempts"], attempts);
        }
    }
}

#[tokio::test]
async fn hidden_headers_do_not_follow_an_endpoint_to_another_origin() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let hook = node.hook(json!({"endpoint": "https://a.test/1", "headers": {"X-Key": "secret"}})).await;
    let status = async |change: Value| node.request("PATCH", &hook.path, change).await.status;
    for url in ["https://b.test/1", "http://a.test/1", "https://a.test:444/1", "https://www.a.test/1"] {
        assert_eq!(status(json!({"endpoint": url})).await, 422);
        assert_eq!(status(json!({"endpoint": url, "headers": {"x-key": "(hidden)", "X-New": "1"}})).await, 422);
    }
    let form = [("url", "https://b.test/1"), ("email.sent", "on"), ("headers", "X-Key: (hidden)")];
    assert!(Person::owner(&node).await.refusal(&hook.path, &form).await.contains("Enter their values again"));
    assert_eq!(node.get(&hook.path).await["endpoint"], "https://a.test/1");

    assert_eq!(status(json!({"endpoint": "https://A.test:443/2"})).await, 200);
    assert_eq!(status(json!({"endpoint": "https://b.test/", "headers": {"X-Key": "new"}})).await, 200);
    assert_eq!(status(json!({"endpoint": "https://c.test/", "headers": {}})).await, 200);
    assert_eq!(status(json!({"endpoint": "https://d.test/"})).await, 200);
}

#[tokio::test]
async fn custom_headers_are_sent_but_like_the_secret_never_shown_or_stored_in_the_clear() {
    let lab = Lab::on_sqlite().await;
    let node = lab.node(&[]).await;
    let hook = node.hook(json!({"headers": {"Authorization": "Bearer open-sesame"}})).await;
    let mut shown = node.get(&hook.path).await["headers"].clone();
    shown["X-Shop"] = "7".into();
    let changed = node.ok("PATCH", &hook.path, json!({"headers": shown})).await;
    node.send(ONE_EVENT, json!({})).await;

    let post = hook.wait_for_posts(1).await.remove(0);
    assert_eq!((post.header("authorization"), post.header("x-shop")), ("Bearer open-sesame", "7"));
    let mut seen = format!("{changed} {} {}", node.get("/webhooks").await, node.attempted(&hook, 1).await);
    node.stop().await;
    for file in std::fs::read_dir(lab.folder.path().join("data")).unwrap() {
        seen += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    assert!(seen.contains(&hook.url()) && !seen.contains("open-sesame") && !seen.contains(&hook.secret[6..]));
}

#[tokio::test]
async fn a_bad_setting_is_refused_by_name_and_changes_nothing() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let hook = node.hook(json!({})).await;
    let before = node.get(&hook.path).await;
    for (field, value) in [
        ("endpoint", json!("ftp://hooks.test/")),
        ("endpoint", json!("https://user:password@hooks.test/")),
        ("endpoint", json!(format!("https://hooks.test/{}", "a".repeat(2048)))),
        ("events", json!([])),
        ("events", json!(["email.read"])),
        ("status", json!("asleep")),
        ("headers", json!({"X-A": "one\r\nX-B: two"})),
        ("headers", json!({"X-Synapsea-Signature": "v1=0"})),
        ("headers", json!({"X-A": "1", "x-a": "2"})),
        ("headers", json!({"X-A": "(hidden)"})),
        ("max_concurrency", json!(0)),
        ("rate_limit", json!(-1)),
    ] {
        let refusal = node.request("PATCH", &hook.path, json!({field: value})).await;
        assert!(refusal.status == 422 && text(&refusal.json()["message"]).contains(field), "{refusal:?}");
    }
    assert_eq!(node.get(&hook.path).await, before);
}

#[tokio::test]
async fn another_project_can_neither_see_nor_touch_an_endpoint() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let other = node.project("other", Permission::Full).await;
    let (hook, own) = (node.hook(json!({})).await, other.hook(json!({})).await);
    let delivery = node.post(&format!("{}/test", hook.path), json!({})).await;
    let delivery = format!("/deliveries/{}", text(&delivery["id"]));
    let retry = format!("{delivery}/retry");

    for (method, base, rest) in [
        ("GET", &hook, ""),
        ("PATCH", &hook, ""),
        ("DELETE", &hook, ""),
        ("POST", &hook, "/rotate"),
        ("POST", &hook, "/test"),
        ("GET", &hook, "/deliveries"),
        ("GET", &own, &delivery),
        ("POST", &own, &retry),
    ] {
        assert_eq!(other.request(method, &format!("{}{rest}", base.path), json!({})).await.status, 404, "{rest}");
    }
}

#[tokio::test]
async fn limits_on_concurrency_and_rate_hold_until_they_are_lifted() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (narrow, slow) = (node.hook(json!({"max_concurrency": 2})).await, node.hook(json!({"rate_limit": 1})).await);
    let free = node.hook(json!({})).await;
    narrow.answer_with(|_| Answer::Hang);
    node.post("/emails/batch", json!(vec![email(ONE_EVENT, json!({})); 12])).await;

    node.deliveries(&free, "delivered", 12).await;
    assert_eq!(narrow.wait_for_posts(2).await.len(), 2);
    let posts = slow.wait_for_posts(2).await;
    assert!(posts.len() as i64 <= lab.clock.now().as_second() - posts[0].timestamp() + 2);
    node.ok("PATCH", &narrow.path, json!({"max_concurrency": null})).await;
    node.ok("PATCH", &slow.path, json!({"rate_limit": null})).await;
    narrow.wait_for_posts(12).await;
    node.deliveries(&slow, "delivered", 12).await;
}

#[tokio::test]
async fn health_follows_the_attempts() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1h")]).await;
    let hook = node.hook(json!({})).await;
    let health = async || node.get(&hook.path).await["health"].clone();
    assert_eq!(health().await["success_rate"], Value::Null);

    hook.answer_with(|_| Answer::Status(502));
    node.send(ONE_EVENT, json!({})).await;
    node.attempted(&hook, 1).await;
    let failing = health().await;
    assert_eq!((&failing["backlog"], &failing["last_error"]), (&json!(1), &json!("answered 502 Bad Gateway")));
    assert!(failing["failing_since"].is_string() && failing["exhausted_since"].is_null());

    lab.clock.advance(Duration::from_mins(66));
    node.attempted(&hook, 2).await;
    let exhausted = health().await;
    assert_eq!((&exhausted["backlog"], &exhausted["failing_since"]), (&json!(0), &failing["failing_since"]));
    assert!(exhausted["exhausted_since"].is_string());

    hook.answer_with(|_| Answer::Status(200));
    node.send("delivered@simulator.test", json!({})).await;
    node.deliveries(&hook, "delivered", 2).await;
    let well = health().await;
    assert!(well["failing_since"].is_null() && well["exhausted_since"].is_null() && well["latency_ms"].is_u64());
    assert_eq!(well["success_rate"], 0.5);
    lab.clock.advance(Duration::from_hours(25));
    assert_eq!(health().await["success_rate"], Value::Null);
}

#[tokio::test]
async fn a_test_event_of_any_type_is_complete_and_goes_to_one_endpoint_only() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (hook, other) = (node.hook(json!({"events": ["email.sent"]})).await, node.hook(json!({})).await);
    for (count, kind) in (1..).zip(EventTypes::ALL.iter().filter(|kind| kind.is_about_an_email())) {
        node.post(&format!("{}/test", hook.path), json!({"type": kind})).await;
        let post = hook.wait_for_posts(count).await.pop().unwrap();
        let event: Event = serde_json::from_slice(&post.body).unwrap();
        let details = event.data.details;
        assert!(post.is_signed_with(&hook.secret) && event.kind == kind && details.test);
        let is = |words: &str| words.contains(kind.word());
        assert_eq!(details.reason.is_some(), is("bounced rejected failed deferred suppressed"), "{kind}");
        assert_eq!((details.url.is_some(), details.machine.is_some()), (is("clicked"), is("opened clicked")));
    }
    assert!(other.posts().is_empty() && node.list("/events").await.is_empty());
}
