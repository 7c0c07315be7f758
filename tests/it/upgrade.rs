//! Data that a release stored opens whole, and its work is finished.
//!
//! `tests/releases/` has a data directory for each released format. To add one, run these tests with
//! `SYNAPSEA_KEEP_RELEASE` naming its folder. Never change one that is there.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use mail_parser::MessageParser;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use synapsea::store::endpoints::Endpoint;
use synapsea_core::signature::Secret;

use crate::lab::api::{email, text};
use crate::lab::endpoint::Receiver;
use crate::lab::process::{run, synapsea};
use crate::lab::{Lab, PUBLIC_URL, eventually};

const TARGET: &str = "https://shop.test/orders/48151";

/// What the application and the recipients held when the data was stored.
#[derive(Serialize, Deserialize)]
struct Outside {
    stored_at: Timestamp,
    key: String,
    webhook: Value,
    link: String,
}

async fn leave_work_in(folder: &Path) {
    let lab = Lab::on_sqlite().await;
    let shop = lab.shop(&[("WEBHOOK_RETRIES", "1h,1h,1h")]).await;
    // No DNS has this name, so every delivery waits for a retry.
    let webhook = json!({"endpoint": "https://hooks.shop.test/", "headers": {"Authorization": "Bearer 7"}});
    let webhook = shop.post("/webhooks", webhook).await;
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 User unknown"]);
    lab.mx.at_rcpt("busy@a.test", &["451 4.3.0 Try later"]);
    let attachments = json!([{"filename": "Счёт.txt", "content": "NDgxNTE="}]);
    let fields = json!({"html": format!("<a href=\"{TARGET}\">Заказ</a>"), "attachments": attachments, "metadata": {"order": 7}});
    shop.send(["anna@a.test", "gone@a.test", "busy@a.test"].as_slice(), fields).await;
    let attempted = "SELECT COUNT(*) FROM deliveries WHERE attempts = 1";
    eventually("the attempts", async || (lab.number(attempted).await == 3).then_some(())).await;
    shop.wait_for_events("email.deferred", 1).await;

    let mail = lab.mx.wait("anna@a.test").await;
    let html = MessageParser::new().parse(&mail.raw).unwrap().body_html(0).unwrap().into_owned();
    let link = html.split('"').find(|piece| piece.starts_with(PUBLIC_URL)).unwrap().to_owned();
    let outside = Outside { stored_at: lab.clock.now(), key: shop.key.clone(), webhook, link };
    shop.stop().await;
    let (is_copied, output) = run(synapsea(&lab.settings(&[]), &["backup", folder.to_str().unwrap()])).await;
    assert!(is_copied, "{output}");
    fs::write(folder.join("outside.json"), serde_json::to_string_pretty(&outside).unwrap()).unwrap();
}

async fn finish_the_work_in(folder: &Path) {
    let (lab, receiver) = (Lab::on_sqlite().await, Receiver::start().await);
    let outside: Outside = serde_json::from_slice(&fs::read(folder.join("outside.json")).unwrap()).unwrap();
    let data = lab.folder.path().join("data");
    fs::create_dir(&data).unwrap();
    for name in ["synapsea.db", "secret.key"] {
        fs::copy(folder.join(name), data.join(name)).unwrap();
    }
    lab.clock.advance(outside.stored_at.duration_since(lab.clock.now()).try_into().unwrap_or_default());
    let node = lab.node(&[("RETENTION", "36000d")]).await;
    let shop = node.with_key(&outside.key);
    let webhook = format!("/webhooks/{}", text(&outside.webhook["id"]));
    // The API would not let the stored header follow to another host.
    let redirect = |endpoint: &mut Endpoint| {
        endpoint.url = receiver.url().parse().unwrap();
        synapsea::store::Result::Ok(())
    };
    node.app
        .service
        .store
        .change_endpoint(synapsea::grant::Actor::Operator, text(&outside.webhook["id"]).parse().unwrap(), redirect)
        .await
        .unwrap();

    assert_eq!(shop.visit("GET", &outside.link, &[]).await.headers["location"], TARGET);
    eventually("the six webhooks", async || {
        lab.clock.advance(Duration::from_mins(5));
        (receiver.posts().len() == 6).then_some(())
    })
    .await;
    for (kind, to) in [("bounced", "gone"), ("delivered", "anna"), ("clicked", "anna"), ("delivered", "busy")] {
        let event = receiver.wait(&format!("email.{kind}"), &format!("{to}@a.test")).await;
        assert_eq!(event["data"]["metadata"], json!({"order": 7}));
    }
    let secret: Secret = text(&outside.webhook["signing_secret"]).parse().unwrap();
    for post in receiver.posts() {
        let timestamp = post.headers["x-synapsea-timestamp"].to_str().unwrap().parse().unwrap();
        assert_eq!(post.headers["x-synapsea-signature"], secret.sign(timestamp, &post.body));
        assert_eq!(post.headers["authorization"], "Bearer 7");
    }
    let oldest = shop.list(&format!("{webhook}/deliveries")).await.pop().unwrap();
    let history = &shop.get(&format!("{webhook}/deliveries/{}", text(&oldest["id"]))).await["history"];
    assert_eq!(history[0]["url"], "https://hooks.shop.test/");
    let mail = lab.mx.wait("busy@a.test").await;
    assert!(mail.raw.starts_with(b"DKIM-Signature:"));
    assert_eq!(MessageParser::new().parse(&mail.raw).unwrap().attachment(0).unwrap().contents(), b"48151");
    let total = shop.get("/stats?since=2020-01-01T00:00:00Z").await["total"].clone();
    assert_eq!(["recipients", "delivered", "bounced", "pending"].map(|name| total[name].clone()), [3, 2, 1, 0]);
    assert_eq!(shop.post("/emails", email("gone@a.test", json!({}))).await["reason"], "all_recipients_suppressed");
}

#[tokio::test]
async fn what_this_version_leaves_it_finishes() {
    let scratch = tempfile::TempDir::new().unwrap();
    let folder = std::env::var_os("SYNAPSEA_KEEP_RELEASE").map_or(scratch.path().join("release"), PathBuf::from);
    leave_work_in(&folder).await;
    finish_the_work_in(&folder).await;
}

#[tokio::test]
async fn what_each_release_left_is_finished() {
    let releases = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases")).unwrap();
    let releases: Vec<PathBuf> = releases.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        finish_the_work_in(&release).await;
    }
}
