//! Endpoints and their history.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use synapsea_core::signature::Secret;

use super::*;
use crate::lab::Lab;
use crate::lab::api::text;
use crate::lab::endpoint::{Answer, Post, Receiver};
use crate::lab::process::run;

fn is_signed_with(secret: &str, post: &Post) -> bool {
    let (secret, header) =
        (serde_json::from_value::<Secret>(secret.into()).unwrap(), |name| post.headers[name].to_str().unwrap());
    secret.sign(header("x-synapsea-timestamp").parse().unwrap(), &post.body) == header("x-synapsea-signature")
}

#[tokio::test]
async fn a_secret_is_shown_once_and_an_edit_keeps_hidden_headers() {
    let lab = Lab::start().await;
    let (node, receiver) = (lab.node(&[]).await, Receiver::start().await);
    let (owner, url) = (Person::owner(&node).await, receiver.url());
    assert!(owner.refusal("/webhooks", &[("url", &url)]).await.contains("at least one event"));
    assert!(owner.refusal("/webhooks", &[("url", "ftp://a.test"), ("email.sent", "on")]).await.contains("http(s)"));

    let first = owner.act("/webhooks", &[("url", &url), ("email.bounced", "on")]).await;
    let made = node.list("/webhooks").await.remove(0);
    let path = format!("/webhooks/{}", text(&made["id"]));
    assert_eq!(made["events"], json!(["email.bounced"]));
    assert!(revealed(&first).starts_with("whsec_") && !owner.page(&path).await.contains("whsec_"));

    for headers in ["Authorization: Bearer hunter2", "Authorization: (hidden)\r\nX-Shop: 7"] {
        let page = owner.act(&path, &[("url", &url), ("email.sent", "on"), ("headers", headers)]).await;
        assert!(page.contains("(hidden)") && !page.contains("hunter2"));
    }
    let second = owner.act(&format!("{path}/rotate"), &[("leaked", "on")]).await;
    owner.act(&format!("{path}/test"), &[("type", "email.opened")]).await;
    let post = eventually("the test event", async || receiver.posts().pop()).await;
    assert!(is_signed_with(revealed(&second), &post) && !is_signed_with(revealed(&first), &post));
    assert_eq!([&post.headers["authorization"], &post.headers["x-shop"]], ["Bearer hunter2", "7"]);
}

#[tokio::test]
async fn failures_are_shown_filtered_paged_and_recovered() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1ms")]).await;
    let (owner, hook) = (Person::owner(&node).await, node.hook(json!({})).await);
    hook.answer_with(|post| {
        Answer::Body(if post.event()["type"] == "email.sent" { 200 } else { 503 }, "try later".into())
    });
    node.send(Vec::from_iter((0..20).map(|number| format!("delivered+{number}@simulator.test"))), json!({})).await;
    let failed = node.deliveries(&hook, "failed", 20).await.remove(0);

    let rows =
        async |query: &str| owner.page(&format!("{}?{query}", hook.path)).await.matches("/deliveries/dl_").count();
    assert_eq!([rows("").await, rows("status=failed").await, rows("status=failed&type=email.sent").await], [30, 20, 0]);
    let page = owner.page(&hook.path).await;
    assert_eq!(rows(&format!("after={}", between(&page, "?after=", "\""))).await, 10);
    let an_hour_ago = lab.clock.now().to_zoned(jiff::tz::offset(10).to_time_zone()) - Duration::from_hours(1);
    let since = format!("since={}", an_hour_ago.strftime("%Y-%m-%dT%H:%M"));
    assert_eq!(rows(&since).await, 0);
    owner.cookies.lock().push("synapsea_zone=Asia/Vladivostok".into());
    assert_eq!(rows(&since).await, 30);
    assert!(owner.page("").await.contains("run out of retries"));

    let page = owner.page(&format!("/deliveries/{}", text(&failed["id"]))).await;
    assert!(page.contains("Attempt 2") && page.contains("try later") && page.contains("retries have run out"));
    for post in hook.posts().iter().filter(|post| post.event()["id"] == failed["event_id"]) {
        assert!(page.contains(post.headers["x-synapsea-signature"].to_str().unwrap()));
    }

    hook.answer_with(|_| Answer::Status(200));
    owner.act(&format!("{}/pause", hook.path), &[("paused", "true")]).await;
    assert!(
        owner.act(&format!("{}/recover", hook.path), &[("since", "")]).await.contains("20 events are queued again")
    );
    node.deliveries(&hook, "pending", 20).await;
    owner.act(&format!("{}/pause", hook.path), &[("paused", "false")]).await;
    node.deliveries(&hook, "delivered", 40).await;
    assert!(owner.page("/webhooks").await.contains("Healthy"));
}

#[tokio::test]
#[ignore = "needs curl"]
async fn the_copied_curl_line_repeats_the_request_whatever_is_in_it() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (owner, hook) = (Person::owner(&node).await, node.hook(json!({"events": ["email.sent"]})).await);
    node.send("delivered@simulator.test", json!({"subject": "It's $(echo one) `echo two` \\ чек!"})).await;
    let delivery = node.deliveries(&hook, "delivered", 1).await.remove(0);
    let page = owner.page(&format!("/deliveries/{}", text(&delivery["id"]))).await;

    let mut shell = Command::new("sh");
    shell.env("no_proxy", "*").args(["-c", &htmlize::unescape(between(&page, "data-live hidden>", "</pre>"))]);
    let (is_sent, output) = run(shell).await;
    let posts = hook.posts();
    assert!(is_sent && posts[1].body == posts[0].body && is_signed_with(&hook.secret, &posts[1]), "{output}");
}
