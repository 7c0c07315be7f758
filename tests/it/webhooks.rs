//! A webhook on the wire: its signatures, its retries, its order, and endpoints that misbehave.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use synapsea::store::keys::Permission;

use crate::lab::api::{email, text};
use crate::lab::certificates::{Authority, Certificate};
use crate::lab::endpoint::{Answer, Post, Receiver};
use crate::lab::process::free_port;
use crate::lab::{Lab, eventually};

/// An email to it has one event, `email.bounced`.
const ONE_EVENT: &str = "bounced@simulator.test";

#[tokio::test]
async fn a_request_has_both_signatures_and_an_ascii_body_with_the_callers_data() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let hook = node.hook(json!({})).await;
    node.send(ONE_EVENT, json!({"tags": ["чек №7 🧾/ё"], "metadata": {"order_id": "48151"}})).await;

    let post = hook.wait_for_posts(1).await.remove(0);
    assert!(post.is_signed_with(&hook.secret) && post.has_standard_signature(&hook.secret) && post.body.is_ascii());
    assert!(post.timestamp().abs_diff(lab.clock.now().as_second()) < 20);
    assert_eq!(post.header("content-type"), "application/json");
    assert_eq!(post.header("content-length"), post.body.len().to_string());
    let event = post.event();
    assert_eq!(event.as_object().unwrap().keys().collect::<Vec<_>>(), ["created_at", "data", "id", "type"]);
    assert_eq!(event["id"], post.header("webhook-id"));
    assert_eq!(event["data"]["tags"], json!(["чек №7 🧾/ё"]));
    assert_eq!(event["data"]["metadata"]["order_id"], "48151");
    assert_eq!(node.attempted(&hook, 1).await["request"]["body"], *String::from_utf8_lossy(&post.body));
}

#[tokio::test]
async fn the_default_schedule_has_nine_attempts_never_early_and_at_most_a_tenth_late() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let hook = node.hook(json!({})).await;
    hook.answer_with(|_| Answer::Status(500));
    let mut began = lab.clock.now();
    node.send(ONE_EVENT, json!({})).await;

    for (failures, wait) in (1..).zip([15, 30, 60, 120, 240, 480, 960, 1920].map(Duration::from_secs)) {
        let id = text(&node.attempted(&hook, failures).await["id"]).parse().unwrap();
        // The API rounds to seconds. The attempt ended between `began` and now.
        let due = node.app.service.store.delivery(id).await.unwrap().unwrap().next_attempt_at.unwrap();
        assert!(began + wait <= due && due <= lab.clock.now() + wait.mul_f64(1.1), "retry {failures} at {due}");

        lab.clock.advance(due.duration_since(lab.clock.now()).unsigned_abs() - Duration::from_secs(3));
        tokio::time::sleep(Duration::from_millis(30)).await;
        assert!(hook.posts().len() == failures || lab.clock.now() >= due, "retry {failures} came early");
        lab.clock.advance(Duration::from_secs(3));
        began = due;
    }
    let delivery = node.attempted(&hook, 9).await;
    assert_eq!((&delivery["status"], &delivery["next_attempt_at"]), (&json!("failed"), &Value::Null));
    lab.clock.advance(Duration::from_hours(48));
    tokio::time::sleep(Duration::from_millis(100)).await;

    let posts = hook.posts();
    assert_eq!(posts.len(), 9);
    assert!(posts.iter().all(|post| post.body == posts[0].body && post.is_signed_with(&hook.secret)));
    assert!(posts[8].timestamp() - posts[0].timestamp() >= 3825, "each attempt has its own timestamp");
    for (post, attempt) in posts.iter().zip(delivery["history"].as_array().unwrap()) {
        assert_eq!(text(&attempt["at"]).parse::<Timestamp>().unwrap().as_second(), post.timestamp());
        assert_eq!(attempt["error"], "answered 500 Internal Server Error");
    }
}

#[tokio::test]
async fn a_restart_keeps_a_retry_on_its_schedule() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1h")]).await;
    let hook = node.hook(json!({})).await;
    hook.answer_with(|_| Answer::Status(503));
    node.send(ONE_EVENT, json!({})).await;
    let before = node.attempted(&hook, 1).await;
    node.stop().await;

    hook.answer_with(|_| Answer::Status(200));
    let node = lab.node(&[]).await;
    assert_eq!(node.attempted(&hook, 1).await, before);
    lab.clock.advance(Duration::from_mins(66));
    assert_eq!(node.attempted(&hook, 2).await["status"], "delivered");
}

#[tokio::test]
async fn any_2xx_is_success_and_every_other_answer_is_told_in_plain_words() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1h")]).await;
    let mut hooks = Vec::new();
    for (answer, words) in [
        (Answer::Status(204), None),
        (Answer::Status(299), None),
        (Answer::Status(301), Some("redirected to \"/moved\"")),
        (Answer::Status(307), Some("redirects are not followed")),
        (Answer::Status(410), Some("answered 410 Gone")),
        (Answer::Close, Some("closed before a full answer")),
    ] {
        let hook = node.hook(json!({})).await;
        hook.answer_with(move |_| answer.clone());
        hooks.push((hook, words));
    }
    node.send(ONE_EVENT, json!({})).await;

    for (hook, words) in hooks {
        let delivery = node.attempted(&hook, 1).await;
        assert_eq!(delivery["status"], if words.is_some() { "pending" } else { "delivered" });
        assert!(words.is_none_or(|words| text(&delivery["history"][0]["error"]).contains(words)), "{delivery}");
        assert_eq!(hook.posts().len(), 1);
        assert_eq!(node.get(&hook.path).await["status"], "enabled");
    }
}

#[tokio::test]
async fn silence_ends_at_the_timeout_and_the_wait_counts_from_there() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_TIMEOUT", "500ms"), ("WEBHOOK_RETRIES", "300ms")]).await;
    let hook = node.hook(json!({})).await;
    hook.answer_with(|_| Answer::Hang);
    let began = lab.clock.now();
    node.send(ONE_EVENT, json!({})).await;

    let attempt = &node.attempted(&hook, 2).await["history"][0];
    assert!(lab.clock.now() >= began + Duration::from_millis(1300));
    assert_eq!((&attempt["error"], &attempt["status_code"]), (&json!("timed out after 0.5 s"), &Value::Null));
    assert!(attempt["duration_ms"].as_u64() >= Some(500));
}

#[tokio::test]
async fn the_history_keeps_the_first_4_kb_of_an_answer_whatever_it_holds() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let hook = node.hook(json!({})).await;
    let page = format!("\0\n{}", "я".repeat(300_000));
    let start = page[..4096].to_owned();
    hook.answer_with(move |_| Answer::Body(200, page.clone()));
    node.send(ONE_EVENT, json!({})).await;

    let delivery = node.attempted(&hook, 1).await;
    assert_eq!((&delivery["status"], text(&delivery["history"][0]["response"])), (&json!("delivered"), &*start));
}

#[tokio::test]
async fn https_keeps_its_connection_and_a_bad_certificate_or_address_is_named() {
    let (lab, authority) = (Lab::start().await, Authority::create());
    lab.dns.add("hooks.test", "A", "127.0.0.1");
    let node = lab.node(&[("EXTRA_CA", authority.root().to_str().unwrap()), ("WEBHOOK_RETRIES", "1h")]).await;
    let add = async |certificate: Certificate, url: Option<String>| {
        let receiver = Receiver::with_tls(certificate.acceptor()).await;
        let url = url.unwrap_or_else(|| receiver.url_at("hooks.test"));
        node.hook_at(receiver, json!({"endpoint": url})).await
    };
    let sound = || authority.issue("hooks.test");
    let good = add(sound(), None).await;
    let bad = [
        (add(authority.issue_expired("hooks.test"), None).await, "certificate has expired"),
        (add(authority.issue("other.test"), None).await, "for another name"),
        (add(Certificate::self_signed("hooks.test"), None).await, "self-signed"),
        (add(sound(), Some("https://nowhere.test/".into())).await, "nowhere.test was not found"),
        (add(sound(), Some(format!("https://hooks.test:{}/", free_port()))).await, "connection refused"),
    ];
    node.send("opened@simulator.test", json!({})).await;

    node.deliveries(&good, "delivered", 3).await;
    assert_eq!(good.connections(), 1);
    for (hook, words) in bad {
        let delivery = node.attempted(&hook, 1).await;
        assert!(text(&delivery["history"][0]["error"]).contains(words) && hook.posts().is_empty(), "{delivery}");
    }
}

#[tokio::test]
async fn an_endpoint_gets_only_its_own_types_and_its_own_projects_events() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let other = node.project("other", Permission::Full).await;
    let (usual, foreign) = (node.hook(json!({})).await, other.hook(json!({})).await);
    let named = node.hook(json!({"events": ["email.deferred", "email.bounced"]})).await;
    node.send(json!(["deferred@simulator.test", "failed@simulator.test", ONE_EVENT]), json!({})).await;

    for (hook, expected) in [(&usual, ["email.bounced", "email.failed"]), (&named, ["email.bounced", "email.deferred"])]
    {
        node.deliveries(hook, "delivered", 2).await;
        let mut types = hook.types();
        types.sort();
        assert_eq!(types, expected);
    }
    assert!(other.list(&format!("{}/deliveries", foreign.path)).await.is_empty());
    let bounces = node.list(&format!("{}/deliveries?type=email.bounced", usual.path)).await;
    assert_eq!(bounces.iter().map(|delivery| text(&delivery["type"])).collect::<Vec<_>>(), ["email.bounced"]);
}

#[tokio::test]
async fn a_private_address_needs_an_allow_list_entry_and_the_refusal_names_the_setting() {
    let lab = Lab::start().await;
    lab.dns.add("inside.test", "A", "127.0.0.1");
    let node = lab.node(&[("ALLOW_NETWORKS", "")]).await;
    let receiver = Receiver::start().await;
    let refusal = node.request("POST", "/webhooks", json!({"endpoint": receiver.url()})).await;
    assert!(refusal.status == 422 && refusal.text().contains("SYNAPSEA_ALLOW_NETWORKS"));

    let by_name = json!({"endpoint": receiver.url_at("inside.test")});
    let hook = node.hook_at(receiver, by_name).await;
    node.send(ONE_EVENT, json!({})).await;
    assert!(text(&node.attempted(&hook, 1).await["history"][0]["error"]).contains("SYNAPSEA_ALLOW_NETWORKS"));
    assert_eq!(hook.connections(), 0);
    node.stop().await;

    let node = lab.node(&[("ALLOW_NETWORKS", "127.0.0.1/32")]).await;
    lab.clock.advance(Duration::from_secs(17));
    node.deliveries(&hook, "delivered", 1).await;
}

#[tokio::test]
async fn each_recipients_events_come_in_order_from_memory_and_from_a_backlog() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (live, paused) = (node.hook(json!({})).await, node.hook(json!({"status": "paused"})).await);
    node.post("/emails/batch", json!(vec![email("opened@simulator.test", json!({})); 100])).await;
    let posts = live.wait_for_posts(300).await;
    node.ok("PATCH", &paused.path, json!({"status": "enabled"})).await;

    assert_in_order(&posts);
    assert_in_order(&paused.wait_for_posts(300).await);
}

#[track_caller]
fn assert_in_order(posts: &[Post]) {
    let mut last = HashMap::new();
    for event in posts.iter().map(Post::event) {
        let sequence = event["data"]["sequence"].as_u64().unwrap();
        assert_eq!(last.insert(event["data"]["email_id"].to_string(), sequence).unwrap_or(0) + 1, sequence);
    }
}

#[tokio::test]
async fn backlogs_that_grow_a_little_at_a_time_are_whole_and_in_order_wherever_they_are_resumed() {
    const EMAILS: usize = 60;
    let lab = Lab::start().await;
    let mut node = lab.node(&[]).await;
    let (live, mut hooks) = (node.hook(json!({})).await, Vec::new());
    for _ in 0..6 {
        hooks.push(node.hook(json!({"status": "paused"})).await);
    }
    for sent in 0..EMAILS {
        node.send("opened@simulator.test", json!({})).await;
        live.wait_for_posts(3 * (sent + 1)).await;
        // Their newest deliveries have no rows yet, and the older ones are getting theirs.
        lab.clock.advance(Duration::from_millis(40));
        if sent % 10 == 9 {
            node.ok("PATCH", &hooks[sent / 10].path, json!({"status": "enabled"})).await;
        } else if sent == 35 {
            node.stop().await;
            node = lab.node(&[]).await;
        }
    }

    for hook in &hooks {
        assert_in_order(&hook.wait_for_posts(3 * EMAILS).await);
        eventually("no backlog", async || (node.get(&hook.path).await["health"]["backlog"] == 0).then_some(())).await;
        assert_eq!(hook.count(), 3 * EMAILS);
    }
}

#[tokio::test]
async fn a_waiting_retry_holds_nothing_back_and_its_sequence_shows_that_it_is_late() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1h")]).await;
    let hook = node.hook(json!({})).await;
    hook.answer_with(|post| Answer::Status(if post.event()["type"] == "email.delivered" { 500 } else { 200 }));
    node.send("opened@simulator.test", json!({})).await;
    node.deliveries(&hook, "delivered", 2).await;
    lab.clock.advance(Duration::from_mins(66));

    let posts = hook.wait_for_posts(4).await;
    assert_eq!(hook.types(), ["email.sent", "email.delivered", "email.opened", "email.delivered"]);
    assert!(posts[3].event()["data"]["sequence"].as_u64() < posts[2].event()["data"]["sequence"].as_u64());
}

#[tokio::test]
async fn hanging_endpoints_hold_up_neither_another_endpoint_nor_mail() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("WEBHOOK_TIMEOUT", "1h")]).await;
    let mut hanging = Vec::new();
    for _ in 0..3 {
        let hook = shop.hook(json!({})).await;
        hook.answer_with(|_| Answer::Hang);
        hanging.push(hook);
    }
    let healthy = shop.hook(json!({})).await;
    // More events than an endpoint may keep in memory.
    for _ in 0..2 {
        shop.post("/emails/batch", json!(vec![email("opened@simulator.test", json!({})); 100])).await;
    }
    healthy.wait_for_posts(600).await;
    shop.send("anna@a.test", json!({})).await;
    healthy.wait_for_posts(602).await;

    lab.mx.wait("anna@a.test").await;
    for hook in &hanging {
        assert!((1..=16).contains(&hook.posts().len()));
        eventually("the backlog", async || (shop.get(&hook.path).await["health"]["backlog"] == 602).then_some(()))
            .await;
    }
}

#[tokio::test]
async fn the_failure_for_a_stop_listed_recipient_has_the_callers_tags_and_metadata() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({})).await;
    shop.post("/suppressions", json!({"email": "gone@a.test"})).await;
    shop.send("gone@a.test", json!({"tags": ["заказы"], "metadata": {"order_id": "48151"}})).await;

    let data = &hook.wait("email.failed", "gone@a.test").await["data"];
    assert_eq!((&data["tags"], &data["metadata"]), (&json!(["заказы"]), &json!({"order_id": "48151"})));
    assert_eq!(data["reason"], "all_recipients_suppressed");
}
