//! Sending again, and reading what was sent.

use std::time::Duration;

use serde_json::json;

use crate::lab::api::{email, path_of, text};
use crate::lab::mailer::Client;
use crate::lab::{Lab, eventually};

const BLOCKED: &str = "550 5.7.1 Client host blocked using zen.spamhaus.org";

#[tokio::test]
async fn a_copy_is_a_new_email_with_its_own_date_and_message_id() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("BODY_RETENTION", "1d")]).await;
    let mut client = Client::connect(shop.app.addresses.submission).await;
    client.log_in(&shop.key).await;
    let message = "From: a@shop.test\r\nTo: anna@a.test, boris@a.test\r\nMessage-ID: <7@app.test>\r\n\
        Date: Thu, 1 Jan 2026 03:00:00 +0300\r\nX-Synapsea-Tags: receipt\r\n\r\nThanks\r\n";
    client.submit(&["anna@a.test", "boris@a.test"], message).await;
    shop.wait_for_events("email.delivered", 2).await;
    let first = shop.list("/emails").await.remove(0);
    let again = format!("{}/resend", path_of(&first));

    let resend =
        async || shop.call("POST", &again, &[("idempotency-key", "1")], r#"{"to": "Boris@a.test"}"#).await.json();
    let copy = resend().await;
    assert_eq!(resend().await, copy);
    shop.wait_for_events("email.delivered", 3).await;
    let mail = lab.mx.inbox().remove(2);
    assert!(mail.recipient == "boris@a.test" && !mail.header("Message-ID").unwrap().contains("app.test"));
    assert!(lab.clock.now().as_second() - mail.parsed().date().unwrap().to_timestamp() < 60);
    let stored = shop.get(&path_of(&copy)).await;
    assert_eq!(
        [&stored["resent_from"], &stored["to"], &stored["tags"]],
        [&first["id"], &json!(["boris@a.test"]), &first["tags"]]
    );
    assert_eq!(shop.get(&path_of(&first)).await["resent_as"], json!([copy["id"]]));
    let raw = shop.request("GET", &format!("{}/raw", path_of(&copy)), json!({})).await.text();
    assert!(raw.contains(&mail.header("Message-ID").unwrap()) && raw.contains("Thanks"), "{raw}");

    shop.post("/suppressions", json!({"email": "anna@a.test"})).await;
    assert_eq!(shop.post(&again, json!({})).await["suppressed"], json!(["anna@a.test"]));
    for to in [json!([]), json!(["stranger@a.test"])] {
        assert_eq!(shop.request("POST", &again, json!({"to": to})).await.status, 422);
    }
    shop.wait_for_events("email.delivered", 4).await;
    lab.clock.advance(Duration::from_hours(25));
    lab.wait_for_rows(&[("bodies", 0)]).await;
    let refusal = shop.request("POST", &again, json!({})).await;
    assert!(refusal.status == 410 && refusal.text().contains("BODY_RETENTION"), "{}", refusal.text());
}

#[tokio::test]
async fn an_attachments_link_needs_no_key_and_lasts_an_hour() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let files = json!([{"filename": "Счёт.html", "content": "PGI+"}, {"filename": "b.txt", "content": "Yg=="}]);
    let attachments =
        format!("{}/attachments", path_of(&shop.send("anna@a.test", json!({"attachments": files})).await));
    let first = shop.list(&format!("{attachments}?limit=1")).await.remove(0);
    assert_eq!([&first["filename"], &first["size"]], [&json!("Счёт.html"), &json!(3)]);
    let second = shop.list(&format!("{attachments}?after={}", text(&first["id"]))).await.remove(0);
    assert_eq!(shop.get(&format!("{attachments}/{}", text(&second["id"]))).await["filename"], "b.txt");

    let link = text(&first["download_url"]).strip_prefix(&shop.url).unwrap();
    let file = shop.fetch("GET", link, &[], "").await;
    assert!(file.text() == "<b>" && file.headers["content-type"] == "application/octet-stream");
    assert_eq!(shop.fetch("GET", &link[..link.len() - 2], &[], "").await.status, 404);
    lab.clock.advance(Duration::from_mins(61));
    assert_eq!(shop.fetch("GET", link, &[], "").await.status, 404);
}

#[tokio::test]
async fn a_bad_day_is_sent_again_once_through_a_restart() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let refused_once = |address: String| {
        lab.mx.at_rcpt(&address, &[BLOCKED, "250 OK"]);
        address
    };
    for hundred in 0..3 {
        let order = |n| {
            email(
                [refused_once(format!("u{hundred}.{n}@a.test")), refused_once(format!("u{hundred}.{n}@b.test"))],
                json!({}),
            )
        };
        shop.post("/emails/batch", (0..100).map(order).collect()).await;
    }
    let code = refused_once("code@a.test".into());
    shop.wait_for_events("email.rejected", 600).await;
    shop.send(code, json!({"expires_in": "20s"})).await;
    shop.wait_for_events("email.rejected", 601).await;
    shop.post("/suppressions", json!({"email": "u0.0@a.test"})).await;
    lab.clock.advance(Duration::from_secs(21));

    let question = |more: serde_json::Value| {
        let mut question = json!({"status": "rejected", "since": "2020-01-01T00:00:00Z"});
        question.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        question
    };
    for (more, count) in [
        (json!({"dry_run": true, "provider": "lab.test", "reason": "blocklist"}), 599),
        (json!({"dry_run": true, "reason": "spam"}), 0),
        (json!({"until": "2021-01-01T00:00:00Z"}), 0),
        (json!({"to_domain": "A.test"}), 299),
        (json!({"to_domain": "a.test"}), 0),
    ] {
        assert_eq!(shop.post("/emails/resend", question(more.clone())).await["queued"], count, "{more}");
    }
    assert_eq!(shop.request("POST", "/emails/resend", question(json!({"status": "bounced"}))).await.status, 422);
    shop.stop().await;

    let shop = lab.node(&[]).await;
    let _second = if lab.database_url.is_some() { Some(lab.node(&[]).await) } else { None };
    eventually("the copies", async || (shop.get("/stats").await["total"]["delivered"] == 299).then_some(())).await;
    assert_eq!(shop.get("/stats").await["total"]["recipients"], 601 + 299);
    assert!(lab.mx.inbox().iter().all(|mail| mail.recipient.ends_with("@a.test")));
}
