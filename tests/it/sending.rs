//! From the API to the MX, and what is told of it.

use std::time::Duration;

use encodify::base64::STANDARD as BASE64;
use futures_util::future::join_all;
use mail_parser::{MessageParser, MimeHeaders};
use serde_json::json;

use crate::lab::Lab;
use crate::lab::api::{Api, email, every_type, text};
use crate::lab::mx::HANG_UP;

#[tokio::test]
async fn an_email_is_delivered_and_its_events_follow_in_order() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({})).await;
    let sent = shop.send("Анна <Anna@a.test>", json!({"tags": ["чек №7 🧾"], "metadata": {"order": 48151}})).await;

    let data = &hook.wait("email.delivered", "Anna@a.test").await["data"];
    assert_eq!(hook.types(), ["email.sent", "email.delivered"]);
    assert_eq!((&data["email_id"], &data["sequence"]), (&sent["id"], &json!(2)));
    assert_eq!((&data["tags"], &data["metadata"]), (&json!(["чек №7 🧾"]), &json!({"order": 48151})));
    let mail = lab.mx.wait("Anna@a.test").await;
    assert!(mail.return_path.ends_with("@bounces.shop.test") && mail.raw.starts_with(b"DKIM-Signature:"));
    assert!(String::from_utf8_lossy(&mail.raw).contains(text(&data["message_id"])));
    assert_eq!(shop.get(&format!("/emails/{}", text(&sent["id"]))).await["last_event"], "delivered");
}

#[tokio::test]
async fn only_the_dead_recipient_is_stop_listed() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(every_type()).await;
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 User unknown"]);
    lab.mx.at_data("strict@b.test", &["554 5.7.1 Message rejected under suspicion of SPAM"]);
    shop.send(["anna@a.test", "gone@a.test"].as_slice(), json!({"cc": "ANNA@a.test", "bcc": "strict@b.test"})).await;

    let bounced = &hook.wait("email.bounced", "gone@a.test").await["data"];
    assert_eq!((&bounced["to"], &bounced["sequence"]), (&json!(["gone@a.test"]), &json!(1)));
    assert_eq!((&bounced["reason"], &bounced["smtp"]["code"]), (&json!("no_such_mailbox"), &json!(550)));
    assert_eq!(hook.wait("email.rejected", "strict@b.test").await["data"]["sequence"], 2);
    hook.wait("email.delivered", "anna@a.test").await;
    assert_eq!(shop.get("/suppressions/GONE@a.test").await["reply"], "550 5.1.1 User unknown");
    assert_eq!(shop.list("/suppressions").await.len(), 1);
    let [mail] = &lab.mx.inbox()[..] else { panic!("someone who is named twice gets one copy") };
    assert!(!String::from_utf8_lossy(&mail.raw).contains("strict@"));

    let partly = shop.send(["Gone@a.test", "bob@a.test"].as_slice(), json!({})).await;
    assert_eq!((&partly["status"], &partly["suppressed"]), (&json!("queued"), &json!(["Gone@a.test"])));
    hook.wait("email.suppressed", "Gone@a.test").await;
    assert_eq!(shop.send("gone@a.test", json!({"tags": ["заказы"]})).await["reason"], "all_recipients_suppressed");
    assert_eq!(hook.wait("email.failed", "gone@a.test").await["data"]["tags"], json!(["заказы"]));

    lab.mx.at_rcpt("gone@a.test", &["250 OK"]);
    shop.ok("DELETE", "/suppressions/gone@a.test", json!({})).await;
    shop.send("gone@a.test", json!({})).await;
    hook.wait("email.delivered", "gone@a.test").await;
}

#[tokio::test]
async fn refusals_for_reputation_never_add_up_to_a_stop() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let refusals = ["550 spam message rejected", "554 5.7.1 Access denied", "550 5.7.1 low IP reputation"];
    lab.mx.at_data("anna@a.test", &[&refusals[..], &["250 OK"]].concat());
    for (sent, refusal) in (1..).zip(refusals) {
        shop.send("anna@a.test", json!({})).await;
        assert_eq!(shop.wait_for_events("email.rejected", sent).await[sent - 1]["smtp"]["reply"], refusal);
    }
    shop.send("anna@a.test", json!({})).await;
    lab.mx.wait("anna@a.test").await;
}

#[tokio::test]
async fn temporary_failures_follow_the_schedule_until_the_email_expires() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    lab.mx.at_rcpt("busy@a.test", &["451 4.3.0 Try later"]);
    shop.send("busy@a.test", json!({})).await;
    let began = lab.clock.now();

    for (attempts, minutes) in (1..).zip([1, 5, 15, 30, 60, 120, 240, 240]) {
        shop.wait_for_events("email.deferred", attempts).await;
        let due = lab.queued_mail().await[0].1;
        let (wait, planned) = (due.duration_since(lab.clock.now()).unsigned_abs(), Duration::from_mins(minutes));
        assert!(wait > planned - Duration::from_secs(30) && wait < planned.mul_f64(1.1), "{wait:?} for {planned:?}");
        lab.clock.advance(wait);
    }
    shop.wait_for_events("email.deferred", 9).await;
    lab.clock.advance((began + Duration::from_hours(96)).duration_since(lab.clock.now()).unsigned_abs());

    let failed = &shop.wait_for_events("email.failed", 1).await[0];
    assert_eq!((&failed["reason"], &failed["smtp"]["code"]), (&json!("expired"), &json!(451)));
    assert!(!shop.is_suppressed("busy@a.test").await);
    assert!(lab.queued_mail().await.is_empty());
}

#[tokio::test]
async fn a_lost_answer_is_retried_with_the_same_message_and_one_sent() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("MAIL_RETRIES", "50ms")]).await;
    let hook = shop.hook(every_type()).await;
    lab.mx.at_data("anna@a.test", &[HANG_UP, "250 OK"]);
    shop.send("anna@a.test", json!({})).await;
    hook.wait("email.delivered", "anna@a.test").await;
    assert_eq!(hook.types(), ["email.sent", "email.deferred", "email.delivered"]);
}

#[tokio::test]
async fn the_stop_list_is_checked_again_before_a_retry() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    lab.mx.at_rcpt("anna@a.test", &["451 4.7.1 Greylisted", "250 OK"]);
    shop.send("anna@a.test", json!({})).await;
    shop.wait_for_events("email.deferred", 1).await;
    shop.post("/suppressions", json!({"email": "Anna@A.test"})).await;
    lab.clock.advance(Duration::from_mins(2));
    assert_eq!(shop.wait_for_events("email.failed", 1).await[0]["reason"], "suppressed");
    assert!(lab.mx.inbox().is_empty());
}

#[tokio::test]
async fn a_broken_lookup_waits_and_a_missing_domain_is_listed_for_a_month() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    lab.dns.add("flaky.test", "A", "127.0.0.1");
    lab.dns.fail("flaky.test", "MX");
    shop.send(["x@flaky.test", "y@nowhere.test"].as_slice(), json!({})).await;
    assert_eq!(shop.wait_for_events("email.deferred", 1).await[0]["reason"], "dns");
    assert_eq!(shop.wait_for_events("email.bounced", 1).await[0]["reason"], "no_such_domain");
    assert_eq!(lab.mx.connections(), 0);

    lab.dns.mend("flaky.test", "MX");
    lab.clock.advance(Duration::from_mins(2));
    lab.mx.wait("x@flaky.test").await;
    assert!(shop.is_suppressed("y@nowhere.test").await);
    lab.clock.advance(Duration::from_hours(31 * 24));
    assert!(!shop.is_suppressed("y@nowhere.test").await);
}

#[tokio::test]
async fn a_denial_left_in_the_cache_by_a_broken_resolver_bounces_nobody() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let domain = shop.list("/domains").await.remove(0);
    lab.dns.set_ttl(300);
    for record in domain["records"].as_array().unwrap() {
        lab.dns.remove(text(&record["name"]));
    }
    shop.send("anna@hidden.test", json!({})).await;
    shop.wait_for_events("email.deferred", 1).await;

    lab.dns.publish(&domain);
    lab.dns.add("hidden.test", "MX", "10 mx.hidden.test");
    lab.dns.add("mx.hidden.test", "A", "127.0.0.1");
    shop.send("bob@hidden.test", json!({})).await;
    lab.mx.wait("bob@hidden.test").await;
}

#[tokio::test]
async fn a_servers_word_on_a_domain_or_on_another_address_stops_nobody() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({})).await;
    for (to, reply, kind, reason) in [
        ("a@a.test", "550 5.1.2 <a@a.test>: Recipient address rejected: Domain not found", "rejected", "dns"),
        ("b@a.test", "550 5.1.1 <old@b.test>: User unknown", "rejected", "forward_failed"),
        ("c@a.test", "550 5.1.1 <C@A.test>: User unknown", "bounced", "no_such_mailbox"),
        ("e@a.test", "550 5.1.1 e@a.test does not exist; message <1@shop.test> refused", "bounced", "no_such_mailbox"),
        ("f@a.test", "550 5.1.1 User unknown. Questions to <postmaster@a.test>", "bounced", "no_such_mailbox"),
        ("d@a.test", "550 5.1.10", "bounced", "no_such_mailbox"),
    ] {
        lab.mx.at_rcpt(to, &[reply]);
        shop.send(to, json!({})).await;
        assert_eq!(hook.wait(&format!("email.{kind}"), to).await["data"]["reason"], reason);
        assert_eq!(shop.is_suppressed(to).await, kind == "bounced");
    }
}

#[tokio::test]
async fn one_idempotency_key_sends_one_email_for_a_day() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let post = async |shop: &Api, body: String| {
        shop.call("POST", "/emails", &[("idempotency-key", "order/48151")], body).await
    };
    let order = email("anna@a.test", json!({}));
    let answers = join_all((0..20).map(|_| post(&shop, order.to_string()))).await;
    assert!(answers.iter().all(|answer| answer.status == 200 && answer.body == answers[0].body));
    shop.wait_for_events("email.delivered", 1).await;

    shop.stop().await;
    let shop = lab.node(&[]).await;
    assert_eq!(post(&shop, format!("{order:#}")).await.body, answers[0].body);
    let other = email("bob@a.test", json!({})).to_string();
    assert_eq!(post(&shop, other.clone()).await.json()["name"], "invalid_idempotent_request");
    assert_eq!((shop.list("/emails").await.len(), lab.mx.inbox().len()), (1, 1));
    lab.clock.advance(Duration::from_hours(25));
    assert_eq!(post(&shop, other).await.status, 200);
}

#[tokio::test]
async fn a_large_email_in_cyrillic_reaches_each_recipient_whole() {
    let lab = Lab::start().await;
    let shop = lab.node(&[]).await;
    shop.add_domain(&lab.dns, "Магазин.test").await;
    lab.dns.add("xn--80a1acny.test", "MX", "10 mx.lab.test");
    let subject = "Ваш заказ № 48151 передан в службу доставки, ждите курьера 🚚 завтра";
    let (mut random, name) = (fastrand::Rng::with_seed(1), "Счёт-фактура № 48151 от 24.04.2026 ".repeat(6) + ".pdf");
    let file: Vec<u8> = (0..400_000).map(|_| random.u8(..)).collect();
    let fields = json!({
        "from": "\"ООО «Ёлка», отдел заказов\" <orders@магазин.test>", "subject": subject, "text": null,
        "html": "<p>Спасибо</p>", "attachments": [{"filename": name, "content": BASE64.encode(&file)}],
    });
    shop.send(["anna@почта.test", "bob@a.test", "eva@b.test"].as_slice(), fields).await;

    for address in ["anna@xn--80a1acny.test", "bob@a.test", "eva@b.test"] {
        let mail = lab.mx.wait(address).await;
        let parsed = MessageParser::new().parse(&mail.raw).unwrap();
        let attachment = parsed.attachment(0).unwrap();
        assert_eq!((parsed.subject(), attachment.attachment_name()), (Some(subject), Some(&*name)));
        assert_eq!(parsed.from().unwrap().first().unwrap().name(), Some("ООО «Ёлка», отдел заказов"));
        assert!(attachment.contents() == file && parsed.body_text(0).unwrap().trim() == "Спасибо");
    }
}

#[tokio::test]
async fn the_simulator_yields_each_event_without_a_domain_or_the_network() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let hook = node.hook(every_type()).await;
    for word in ["delivered", "bounced", "rejected", "deferred", "failed", "complained", "opened", "clicked"] {
        let address = format!("{word}+7@simulator.test");
        node.send(&*address, json!({})).await;
        hook.wait(&format!("email.{word}"), &address).await;
    }
    let mixed = node.send(["delivered@simulator.test", "anna@a.test"].as_slice(), json!({})).await;
    assert_eq!(mixed["reason"], "domain_not_verified");
    assert_eq!(
        hook.wait("email.failed", "anna@a.test").await["data"]["to"],
        json!(["delivered@simulator.test", "anna@a.test"])
    );
    assert_eq!((node.list("/suppressions").await.len(), lab.mx.connections()), (0, 0));
}
