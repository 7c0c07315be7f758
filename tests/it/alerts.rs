//! The emails that tell of a failing endpoint.

use std::time::Duration;

use mail_parser::MessageParser;
use serde_json::{Value, json};

use crate::lab::api::{Api, Hook};
use crate::lab::endpoint::Answer;
use crate::lab::{Lab, Settings, eventually};

const QUICK: Settings = &[("WEBHOOK_RETRIES", "1ms")];
const ROUND: Duration = Duration::from_secs(5);

/// Sends one event, which the endpoint answers with `status` until its delivery ends.
async fn deliver(api: &Api, hook: &Hook, status: u16) {
    hook.answer_with(move |_| Answer::Status(status));
    api.post(&format!("{}/test", hook.path), json!({})).await;
    api.attempted(hook, if status == 200 { 1 } else { 2 }).await;
}

/// Lets time pass until there are `count` emails, and some more to see that no other follows. Gives the last one.
async fn last_of(lab: &Lab, count: usize) -> (String, String) {
    let mut rounds = 0;
    eventually("an alert", async || {
        lab.clock.advance(ROUND);
        tokio::time::sleep(Duration::from_millis(40)).await;
        rounds += usize::from(lab.mx.inbox().len() >= count);
        (rounds > 5).then_some(())
    })
    .await;
    let inbox = lab.mx.inbox();
    assert!(inbox.len() == count && inbox.iter().all(|mail| mail.recipient == "ops@a.test"), "{}", inbox.len());
    let message = MessageParser::new().parse(&inbox[count - 1].raw).unwrap();
    assert_eq!(message.from().unwrap().first().unwrap().address(), Some("synapsea@shop.test"));
    (message.subject().unwrap().into(), message.body_text(0).unwrap().into())
}

#[tokio::test]
async fn an_outage_gets_one_email_and_its_end_one_more_and_flapping_waits_an_hour() {
    let lab = Lab::start().await;
    let shop = lab.shop(QUICK).await;
    shop.ok("PATCH", "/project", json!({"alert_email": "ops@a.test"})).await;
    let hook = shop.hook(json!({})).await;
    deliver(&shop, &hook, 401).await;
    let (subject, body) = last_of(&lab, 1).await;
    assert!(subject.ends_with("is failing") && body.contains("answered 401") && body.contains(&hook.path), "{body}");

    deliver(&shop, &hook, 401).await;
    last_of(&lab, 1).await;
    hook.answer_with(|_| Answer::Status(200));
    let advised: Value = serde_json::from_str(body.split('\'').nth(1).unwrap()).unwrap();
    assert_eq!(shop.post(&format!("{}/recover", hook.path), advised).await["queued"], 2);
    shop.deliveries(&hook, "delivered", 2).await;
    assert!(last_of(&lab, 2).await.0.ends_with("works again"));

    deliver(&shop, &hook, 500).await;
    last_of(&lab, 2).await;
    lab.clock.advance(Duration::from_hours(1));
    assert!(last_of(&lab, 3).await.1.contains("answered 500"));
    lab.clock.advance(Duration::from_hours(48));
    last_of(&lab, 3).await;
    assert!(shop.list("/events").await.is_empty(), "an alert must not feed the endpoint that it is about");
}

#[tokio::test]
async fn a_crash_between_the_email_and_its_note_repeats_nothing() {
    let lab = Lab::on_sqlite().await;
    let shop = lab.shop(QUICK).await;
    shop.ok("PATCH", "/project", json!({"alert_email": "ops@a.test"})).await;
    let hook = shop.hook(json!({})).await;
    deliver(&shop, &hook, 500).await;
    last_of(&lab, 1).await;
    shop.stop().await;

    lab.sql("UPDATE endpoint_health SET alerted_at = NULL").await;
    let shop = lab.node(QUICK).await;
    last_of(&lab, 1).await;
    deliver(&shop, &hook, 200).await;
    assert!(last_of(&lab, 2).await.0.ends_with("works again"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_nodes_send_one_alert() {
    let lab = Lab::on_postgres().await;
    let (shop, second) = (lab.shop(QUICK).await, lab.node(QUICK).await);
    shop.ok("PATCH", "/project", json!({"alert_email": "ops@a.test"})).await;
    let hook = shop.hook(json!({})).await;
    second.get(&hook.path).await;
    deliver(&shop, &hook, 500).await;
    last_of(&lab, 1).await;
    deliver(&shop, &hook, 200).await;
    last_of(&lab, 2).await;
}

#[tokio::test]
async fn the_project_shows_whether_alerts_can_leave() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let set = node.ok("PATCH", "/project", json!({"alert_email": "ops@a.test"})).await;
    assert_eq!((&set["alert_email"], &set["alert_from"]), (&json!("ops@a.test"), &Value::Null));
    node.add_domain(&lab.dns, "shop.test").await;
    assert_eq!(node.ok("PATCH", "/project", json!({})).await["alert_from"], "synapsea@shop.test");

    for wrong in ["ops", "ops@a.test\r\nBcc: boss@b.test", "ops@a.test, boss@b.test"] {
        let refusal = node.request("PATCH", "/project", json!({"alert_email": wrong})).await;
        assert!(refusal.status == 422 && refusal.text().contains("alert_email"), "{refusal:?}");
    }
    node.ok("PATCH", "/project", json!({"alert_email": null})).await;
    assert_eq!(node.get("/project").await["alert_email"], Value::Null);
}
