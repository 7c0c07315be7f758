//! After an outage: retrying one delivery, recovering many, pausing and removing.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use crate::lab::api::{email, text};
use crate::lab::endpoint::{Answer, Post};
use crate::lab::{Lab, eventually};

const ONE_EVENT: &str = "bounced@simulator.test";

#[tokio::test]
async fn one_call_recovers_every_event_with_its_own_id_and_a_fresh_timestamp() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1ms")]).await;
    let hook = node.hook(json!({})).await;
    hook.answer_with(|_| Answer::Status(401));
    let since = json!({"since": lab.clock.now().to_string()});
    node.post("/emails/batch", json!(vec![email(ONE_EVENT, json!({})); 100])).await;
    node.deliveries(&hook, "failed", 100).await;
    let broken = node.get(&hook.path).await;
    assert!(broken["status"] == "enabled" && broken["health"]["exhausted_since"].is_string());

    lab.clock.advance(Duration::from_hours(8));
    hook.answer_with(|_| Answer::Status(200));
    let (path, mended) = (format!("{}/recover", hook.path), lab.clock.now().as_second());
    let (first, second) = tokio::join!(node.post(&path, since.clone()), node.post(&path, since.clone()));
    assert_eq!(first["queued"].as_u64().unwrap() + second["queued"].as_u64().unwrap(), 100);
    assert!(node.deliveries(&hook, "delivered", 100).await.iter().all(|delivery| delivery["attempts"] == 3));

    let posts = hook.posts();
    let (refused, recovered) = posts.split_at(200);
    let bodies = |posts: &[Post]| posts.iter().map(|post| post.body.clone()).collect::<BTreeSet<_>>();
    assert!(recovered.len() == 100 && bodies(recovered) == bodies(refused));
    assert!(recovered.iter().all(|post| post.timestamp() >= mended && post.is_signed_with(&hook.secret)));
    assert_eq!(node.get(&hook.path).await["health"]["backlog"], 0);
}

#[tokio::test]
async fn recovery_leaves_older_failures_and_other_endpoints_alone() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1ms")]).await;
    let (hook, other) = (node.hook(json!({})).await, node.hook(json!({})).await);
    for hook in [&hook, &other] {
        hook.answer_with(|_| Answer::Status(500));
    }
    node.send(ONE_EVENT, json!({})).await;
    node.deliveries(&hook, "failed", 1).await;
    lab.clock.advance(Duration::from_hours(1));
    let since = lab.clock.now().to_string();
    let newer = node.send(ONE_EVENT, json!({})).await;
    node.deliveries(&hook, "failed", 2).await;
    node.deliveries(&other, "failed", 2).await;

    hook.answer_with(|_| Answer::Status(200));
    let path = format!("{}/recover", hook.path);
    assert_eq!(node.post(&path, json!({"since": since})).await["queued"], 1);
    assert_eq!(node.deliveries(&hook, "delivered", 1).await[0]["email_id"], newer["id"]);
    assert_eq!(other.posts().len(), 4);
    for body in [json!({}), json!({"since": "yesterday"})] {
        let refusal = node.request("POST", &path, body).await;
        assert!(refusal.status == 422 && refusal.text().contains("since"));
    }
}

#[tokio::test]
async fn a_live_event_overtakes_a_recovery_which_survives_a_restart() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1ms")]).await;
    let hook = node.hook(json!({})).await;
    hook.answer_with(|_| Answer::Status(500));
    node.post("/emails/batch", json!(vec![email(ONE_EVENT, json!({})); 50])).await;
    node.deliveries(&hook, "failed", 50).await;

    hook.answer_with(|_| Answer::Status(200));
    node.ok("PATCH", &hook.path, json!({"rate_limit": 1})).await;
    node.post(&format!("{}/recover", hook.path), json!({"since": "2020-01-01T00:00:00Z"})).await;
    hook.wait_for_posts(101).await;
    node.send("failed@simulator.test", json!({})).await;
    hook.wait("email.failed", "failed@simulator.test").await;
    assert!(hook.posts().len() < 125);
    node.stop().await;

    let node = lab.node(&[]).await;
    node.ok("PATCH", &hook.path, json!({"rate_limit": null})).await;
    node.deliveries(&hook, "delivered", 51).await;
    assert_eq!(hook.posts().len(), 151);
}

#[tokio::test]
async fn a_retry_hastens_a_pending_delivery_and_gives_an_ended_one_the_whole_schedule() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1h")]).await;
    let hook = node.hook(json!({})).await;
    hook.answer_with(|_| Answer::Status(500));
    node.send(ONE_EVENT, json!({})).await;
    let retry = format!("{}/deliveries/{}/retry", hook.path, text(&node.attempted(&hook, 1).await["id"]));

    lab.clock.advance(Duration::from_mins(70));
    assert_eq!(node.attempted(&hook, 2).await["status"], "failed");
    for (attempts, answer, status) in [(3, 500, "pending"), (4, 200, "delivered"), (5, 200, "delivered")] {
        hook.answer_with(move |_| Answer::Status(answer));
        node.post(&retry, json!({})).await;
        assert_eq!(node.attempted(&hook, attempts).await["status"], status);
        assert_eq!(node.get(&hook.path).await["health"]["backlog"], u8::from(status == "pending"));
    }
}

#[tokio::test]
async fn a_pause_uses_up_no_attempts_and_the_backlog_goes_to_the_url_of_the_day() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (hook, witness) = (node.hook(json!({})).await, node.hook(json!({})).await);
    hook.answer_with(|_| Answer::Status(500));
    node.send(ONE_EVENT, json!({})).await;
    node.attempted(&hook, 1).await;
    assert_eq!(node.ok("PATCH", &hook.path, json!({"status": "disabled"})).await["status"], "paused");
    lab.clock.advance(Duration::from_hours(72));
    node.send("delivered@simulator.test", json!({})).await;
    node.deliveries(&witness, "delivered", 3).await;
    node.stop().await;

    let node = lab.node(&[]).await;
    assert_eq!(node.get(&hook.path).await["health"]["backlog"], 3);
    node.ok("PATCH", &hook.path, json!({"status": "enabled", "endpoint": witness.url()})).await;
    let deliveries = node.deliveries(&hook, "delivered", 3).await;
    assert_eq!(deliveries.iter().map(|delivery| &delivery["attempts"]).collect::<Vec<_>>(), [1, 1, 2]);
    assert_eq!((hook.posts().len(), witness.posts().len()), (1, 6));
}

#[tokio::test]
async fn a_removed_endpoint_hears_nothing_more() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (removed, kept) = (node.hook(json!({})).await, node.hook(json!({})).await);
    for hook in [&removed, &kept] {
        hook.answer_with(|_| Answer::Status(500));
    }
    node.send(ONE_EVENT, json!({})).await;
    tokio::join!(node.attempted(&removed, 1), node.attempted(&kept, 1));
    node.ok("DELETE", &removed.path, json!({})).await;

    lab.clock.advance(Duration::from_secs(17));
    node.attempted(&kept, 2).await;
    assert_eq!((removed.posts().len(), node.request("GET", &removed.path, json!({})).await.status), (1, 404));
}

#[tokio::test]
async fn manual_retries_leave_the_schedule_as_it_was() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1h,1h")]).await;
    let hook = node.hook(json!({})).await;
    hook.answer_with(|_| Answer::Status(500));
    node.send(ONE_EVENT, json!({})).await;
    let first = node.attempted(&hook, 1).await;
    lab.clock.advance(Duration::from_mins(10));
    for attempts in 2..=5 {
        node.post(&format!("{}/deliveries/{}/retry", hook.path, text(&first["id"])), json!({})).await;
        assert_eq!(node.attempted(&hook, attempts).await["next_attempt_at"], first["next_attempt_at"]);
    }
    for (attempts, status) in [(6, "pending"), (7, "failed")] {
        lab.clock.advance(Duration::from_mins(70));
        assert_eq!(node.attempted(&hook, attempts).await["status"], status);
    }
}

#[tokio::test]
async fn a_delivery_that_has_no_row_yet_is_listed_spared_by_erasure_and_survives_a_kill() {
    let lab = Lab::start().await;
    let mut server = lab.server(&[]).await;
    let hook = server.hook(json!({"events": ["email.delivered"]})).await;
    hook.answer_with(|_| Answer::Hang);
    let start_one = async |number: usize| {
        server.send(format!("delivered+{number}@simulator.test"), json!({})).await;
        eventually("the request", async || (hook.count() == number).then_some(())).await;
        assert_eq!(lab.rows().await["deliveries"], number as i64 - 1);
    };
    start_one(1).await;
    assert_eq!(server.ok("DELETE", "/recipients/delivered%2B1@simulator.test", json!({})).await["pending"], 1);
    start_one(2).await;
    assert_eq!(server.list(&format!("{}/deliveries?status=pending", hook.path)).await.len(), 2);
    start_one(3).await;

    server.process.kill();
    hook.answer_with(|_| Answer::Status(200));
    server.restart().await;
    server.deliveries(&hook, "delivered", 3).await;
    assert_eq!(server.get(&hook.path).await["health"]["backlog"], 0);
}
