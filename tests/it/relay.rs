//! Sending through a smart host.

use std::time::Duration;

use serde_json::json;

use crate::lab::api::text;
use crate::lab::certificates::{Authority, Certificate};
use crate::lab::mx::{Mx, Tls};
use crate::lab::{Lab, eventually};

const PASSWORD: &str = "p@ss:w/rd";
const OUTCOMES: [&str; 6] =
    ["email.sent", "email.delivered", "email.deferred", "email.bounced", "email.rejected", "email.failed"];

fn url(relay: &Mx, password: &str) -> String {
    format!("smtp://shop:{password}@127.0.0.1:{}", relay.port())
}

#[tokio::test]
async fn a_wrong_password_keeps_the_mail_queued_and_the_right_one_hands_it_over() {
    let (lab, authority) = (Lab::start().await, Authority::create());
    let relay = Mx::with_auth("shop", PASSWORD, Tls::Offered(authority.issue("127.0.0.1").acceptor())).await;
    let root = authority.root().display().to_string();
    let shop = lab.shop(&[("RELAY_URL", &url(&relay, "wrong")), ("EXTRA_CA", &root)]).await;
    let hook = shop.hook(json!({"events": OUTCOMES})).await;
    shop.send("anna@a.test", json!({})).await;
    let data = &hook.wait("email.deferred", "anna@a.test").await["data"];
    assert_eq!((&data["reason"], &data["smtp"]["code"]), (&json!("relay"), &json!(535)));
    assert!(text(&shop.admin().await.get("/routes/default").await["health"]["last_error"]).contains("535"));
    assert!(!shop.is_suppressed("anna@a.test").await);
    shop.stop().await;

    let shop = lab.node(&[("RELAY_URL", &url(&relay, PASSWORD)), ("EXTRA_CA", &root)]).await;
    lab.clock.advance(Duration::from_mins(2));
    let id = hook.wait("email.sent", "anna@a.test").await["data"]["email_id"].clone();
    let mail = relay.wait("anna@a.test").await;
    assert!(mail.is_encrypted && lab.dkim_passes(&mail).await && lab.mx.connections() == 0);
    assert!(relay.commands().iter().any(|command| command.contains("NOTIFY=SUCCESS,FAILURE,DELAY")));

    // With no report, `sent` is the last word, and the mail is not sent again.
    lab.clock.advance(Duration::from_hours(5 * 24));
    shop.send("boss@b.test", json!({})).await;
    hook.wait("email.sent", "boss@b.test").await;
    assert_eq!(shop.get(&format!("/emails/{}", text(&id))).await["last_event"], "sent");
    assert_eq!(
        (hook.types(), relay.inbox().len()),
        (["email.deferred", "email.sent", "email.sent"].map(String::from).into(), 2)
    );
}

#[tokio::test]
async fn a_failing_login_is_not_repeated_for_every_waiting_message() {
    let (lab, relay) = (Lab::start().await, Mx::with_auth("shop", PASSWORD, Tls::None).await);
    let shop = lab.shop(&[("RELAY_URL", &url(&relay, "wrong")), ("MAIL_RETRIES", "10h")]).await;
    let hook = shop.hook(json!({"events": OUTCOMES})).await;
    shop.send((0..50).map(|number| format!("{number}@a.test")).collect::<Vec<_>>(), json!({})).await;
    shop.wait_for_some("email.deferred").await;
    shop.send("delivered@simulator.test", json!({})).await;
    hook.wait("email.delivered", "delivered@simulator.test").await;

    lab.clock.advance(Duration::from_hours(5 * 24));
    let failures = async || {
        lab.clock.advance(Duration::from_hours(1));
        (hook.types().iter().filter(|kind| *kind == "email.failed").count() == 50).then_some(())
    };
    eventually("all to expire", failures).await;
    assert!(relay.connections() < 10 && shop.list("/suppressions").await.is_empty());
}

#[tokio::test]
async fn on_accept_counts_the_relays_word_and_its_quota_stop_lists_nobody() {
    let (lab, relay) = (Lab::start().await, Mx::with_auth("shop", PASSWORD, Tls::None).await);
    let shop = lab.shop(&[("RELAY_URL", &url(&relay, PASSWORD)), ("RELAY_DELIVERED", "on-accept")]).await;
    let hook = shop.hook(json!({"events": OUTCOMES})).await;
    relay.at_data("anna@a.test", &["550 5.4.5 Daily sending quota exceeded", "250 2.0.0 Queued"]);
    relay.at_rcpt("gone@a.test", &["550 5.1.1 No such user"]);
    shop.send(["anna@a.test", "gone@a.test"], json!({})).await;
    assert_eq!(hook.wait("email.deferred", "anna@a.test").await["data"]["reason"], "relay");
    hook.wait("email.bounced", "gone@a.test").await;

    lab.clock.advance(Duration::from_mins(2));
    assert_eq!(hook.wait("email.delivered", "anna@a.test").await["data"]["sequence"], 3);
    assert_eq!(shop.list("/suppressions").await.len(), 1);
    assert!(shop.admin().await.get("/routes/default").await["health"]["failing_since"].is_null());
}

#[tokio::test]
async fn queued_mail_follows_a_relay_that_is_set_or_removed() {
    let (lab, relay) = (Lab::start().await, Mx::with_auth("shop", PASSWORD, Tls::None).await);
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({"events": OUTCOMES})).await;
    lab.mx.at_rcpt("anna@a.test", &["451 4.3.0 Try later", "250 OK"]);
    relay.at_rcpt("anna@a.test", &["451 4.3.0 Try later"]);
    shop.send("anna@a.test", json!({})).await;
    hook.wait("email.deferred", "anna@a.test").await;
    shop.stop().await;

    lab.clock.advance(Duration::from_mins(2));
    let shop = lab.node(&[("RELAY_URL", &url(&relay, PASSWORD))]).await;
    eventually("a second deferral", async || (hook.posts().len() == 2).then_some(())).await;
    shop.stop().await;

    lab.clock.advance(Duration::from_mins(6));
    let _shop = lab.node(&[]).await;
    assert_eq!(hook.wait("email.delivered", "anna@a.test").await["data"]["smtp"]["host"], "mx.lab.test");
}

#[tokio::test]
async fn the_log_tells_once_when_the_relays_trouble_begins_and_ends() {
    let (lab, relay) = (Lab::start().await, Mx::with_auth("shop", PASSWORD, Tls::None).await);
    let server = lab.server(&[("RELAY_URL", &url(&relay, PASSWORD)), ("MAIL_RETRIES", "20ms")]).await;
    server.add_domain(&lab.dns, "shop.test").await;
    let (hook, quota) = (server.hook(json!({})).await, "550 5.4.5 Daily sending quota exceeded");
    relay.at_data("anna@a.test", &[quota, quota, quota, "250 2.0.0 Queued"]);
    server.send("anna@a.test", json!({})).await;
    hook.wait("email.sent", "anna@a.test").await;
    let log = server.process.output();
    assert_eq!([quota, "takes our mail again", PASSWORD].map(|words| log.matches(words).count()), [1, 1, 0], "{log}");
}

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_if_it_is_in_extra_ca_for_its_own_name_and_time() {
    let (lab, bundle) = (Lab::start().await, tempfile::NamedTempFile::new().unwrap());
    let cases = [
        ("127.0.0.1", 2999, true, "lets us in"),
        ("relay.test", 2999, true, "for another name"),
        ("127.0.0.1", 2001, true, "has expired"),
        ("127.0.0.1", 2999, false, "self-signed"),
    ]
    .map(|(name, year, is_trusted, words)| (Certificate::like_openssls(name, year), is_trusted, words));
    let trusted = cases.iter().filter(|case| case.1).map(|case| std::fs::read_to_string(&case.0.cert).unwrap());
    std::fs::write(&bundle, trusted.collect::<String>()).unwrap();
    let node = lab.node(&[("EXTRA_CA", bundle.path().to_str().unwrap())]).await;
    let admin = node.admin().await;
    for (number, (certificate, _, words)) in cases.iter().enumerate() {
        let relay = Mx::with_starttls(certificate.acceptor()).await;
        admin.post("/routes", json!({"name": number.to_string(), "url": relay.url()})).await;
        let tried = admin.post(&format!("/routes/{number}/test"), json!({})).await;
        assert!(text(&tried["detail"]).contains(words), "{tried}");
    }
}
