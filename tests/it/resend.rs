//! Programs that were written for Resend.

use std::process::Command;

use serde_json::{Value, json};

use crate::lab::api::{email, path_of, text};
use crate::lab::process::{Running, free_port};
use crate::lab::{Lab, eventually};

#[tokio::test]
async fn what_php_and_other_languages_make_of_a_request_is_understood() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let invitation = "BEGIN:VCALENDAR\r\nEND:VCALENDAR\r\n";
    let from_laravel = json!({"headers": [], "metadata": [], "cc": [], "reply_to": "", "html": null, "text": "Hi",
        "attachments": [{"filename": "a.ics", "content_type": "text/calendar", "content": invitation}]});
    shop.send("anna@a.test", from_laravel).await;
    assert_eq!(lab.mx.wait("anna@a.test").await.parsed().attachment(0).unwrap().contents(), invitation.as_bytes());

    let headers = json!({"X-Priority": 1, "X-Gone": null, "x-tags": "[\"paid\", 7]", "X-Metadata": "not JSON"});
    let fields = json!({"from": "=?utf-8?B?0K8=?= <orders@shop.test>", "tags": ["own"], "headers": headers});
    let sent = shop.send("bob@a.test", fields).await;
    assert_eq!(shop.get(&path_of(&sent)).await["tags"], json!(["own", "paid", "7"]));
    let mail = lab.mx.wait("bob@a.test").await;
    assert_eq!(mail.parsed().from().unwrap().first().unwrap().name(), Some("Я"));
    let shown = ["X-Priority", "X-Gone", "X-Tags", "X-Metadata"].map(|name| mail.header(name));
    assert_eq!(shown, [Some("1".into()), None, None, Some("not JSON".into())]);

    let both = json!({"metadata": {"a": 1}, "headers": {"X-Metadata": "{}"}});
    assert_eq!(shop.request("POST", "/emails", email("anna@a.test", both)).await.status, 422);
}

#[tokio::test]
async fn the_api_needs_no_prefix_and_an_unknown_name_of_an_error_comes_with_error() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let key = format!("Bearer {}", node.key);
    let fetch = async |method, path, body: String| node.fetch(method, path, &[("authorization", &key)], body).await;
    assert_eq!(fetch("POST", "/emails", email("delivered@simulator.test", json!({})).to_string()).await.status, 200);
    let known = fetch("GET", "/emails?tga=x", String::new()).await.json();
    assert_eq!((&known["name"], known.get("error")), (&json!("validation_error"), None));
    let unknown = fetch("POST", "/webhooks", " ".repeat(200_000)).await.json();
    assert_eq!([&unknown["name"], &unknown["error"]["name"]], ["payload_too_large"; 2]);
}

#[tokio::test]
async fn an_endpoint_in_resends_format_hears_of_every_refusal_as_a_bounce() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({"format": "resend", "events": ["email.bounced", "email.delivery_delayed"]})).await;
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 No such user"]);
    lab.mx.at_rcpt("full@a.test", &["552 5.2.2 Mailbox full"]);
    lab.mx.at_rcpt("busy@a.test", &["450 Later"]);
    shop.send(["gone@a.test", "full@a.test", "busy@a.test"], json!({"tags": [{"name": "kind", "value": "чек"}]})).await;

    let data = &hook.wait("email.bounced", "gone@a.test").await["data"];
    assert_eq!((&data["bounce"]["type"], &data["tags"]), (&json!("Permanent"), &json!({"kind": "чек"})));
    let bounce = &hook.wait("email.bounced", "full@a.test").await["data"]["bounce"];
    assert_eq!(
        [&bounce["type"], &bounce["subType"], &bounce["message"]],
        ["Transient", "MailboxFull", "552 5.2.2 Mailbox full"]
    );
    hook.wait("email.delivery_delayed", "busy@a.test").await;
    assert!(hook.posts().iter().all(|post| post.body.is_ascii() && post.has_standard_signature(&hook.secret)));

    let newest = format!("{}/deliveries/{}", hook.path, text(&shop.deliveries(&hook, "delivered", 3).await[0]["id"]));
    shop.ok("PATCH", &hook.path, json!({"format": "synapsea"})).await;
    let shown = shop.get(&newest).await;
    assert!(hook.posts().iter().any(|post| post.body == text(&shown["request"]["body"]).as_bytes()));
}

#[tokio::test]
#[ignore = "needs django-anymail, which .ci/lint installs"]
async fn anymail_sends_and_reads_the_events() {
    let (lab, port) = (Lab::start().await, free_port());
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({"endpoint": format!("http://127.0.0.1:{port}/hook"), "format": "resend"})).await;
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 No such user"]);
    let root = env!("CARGO_MANIFEST_DIR");
    let mut command = Command::new(format!("{root}/target/python/bin/python"));
    command.args([&format!("{root}/tests/anymail_app.py"), &format!("{}/v1", shop.url), &shop.key, &hook.secret]);
    let app = Running::spawn(command.arg(port.to_string()));

    let seen = async |kind: &str, recipient: &str| {
        let is_it = |event: &Value| event["event_type"] == kind && event["recipient"] == recipient;
        let find = async || app.output().lines().filter_map(|line| serde_json::from_str(line).ok()).find(is_it);
        eventually(&format!("{kind} in Django"), find).await
    };
    let delivered = seen("delivered", "anna@a.test").await;
    assert_eq!((&delivered["tags"], &delivered["metadata"]), (&json!(["чек"]), &json!({"order": 7})));
    assert_eq!(seen("bounced", "gone@a.test").await["description"], "550 5.1.1 No such user");

    let mail = lab.mx.wait("anna@a.test").await;
    let message = mail.parsed();
    assert_eq!(message.from().unwrap().first().unwrap().name(), Some("Ёлка, магазин"));
    assert_eq!((message.attachment(0).unwrap().contents(), mail.header("X-Metadata")), (&b"%PDF"[..], None));
    let html = message.body_html(0).unwrap();
    shop.visit("GET", html.split('"').nth(1).unwrap(), &[]).await;
    lab.clock.advance(std::time::Duration::from_secs(10));
    assert_eq!(seen("clicked", "anna@a.test").await["click_url"], "https://shop.test/order");
}
