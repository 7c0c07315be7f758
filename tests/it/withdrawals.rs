//! Mail that must not leave after all, and mail that must: `expires_in`, cancelling, and `essential`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::api::{Api, email, path_of};
use crate::lab::mailer::Client;
use crate::lab::mx::Pause;
use crate::lab::reporter::{dsn, feedback, report};
use crate::lab::{Lab, eventually};

async fn cancel(shop: &Api, sent: &Value) -> u16 {
    shop.request("POST", &format!("{}/cancel", path_of(sent)), json!({})).await.status
}

async fn statuses(shop: &Api, sent: &Value) -> Vec<Value> {
    shop.get(&path_of(sent)).await["recipients"].as_array().unwrap().iter().map(|one| one["status"].clone()).collect()
}

#[tokio::test]
async fn mail_expires_wherever_it_waits_and_then_never_leaves() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("MAIL_RETRIES", "1h")]).await;
    lab.mx.at_rcpt("busy@a.test", &["451 4.7.1 Greylisted", "250 OK"]);
    let mut client = Client::connect(shop.app.addresses.submission).await;
    client.log_in(&shop.key).await;
    let code = |life| format!("From: a@shop.test\r\nX-Synapsea-Expires-In: {life}\r\n\r\n4815\r\n");
    assert!(client.submit(&["busy@a.test"], code("soon")).await.contains("X-Synapsea-Expires-In"));
    assert!(client.submit(&["busy@a.test"], code("10s")).await.starts_with("250"));
    shop.wait_for_events("email.deferred", 1).await;
    let in_an_hour = (lab.clock.now() + Duration::from_hours(1)).to_string();
    let scheduled = shop.send("later@a.test", json!({"expires_in": "10s", "scheduled_at": in_an_hour})).await;
    lab.mx.pause(Pause::BeforeGoAhead);
    for n in 0..30 {
        shop.send(format!("u{n}@a.test"), json!({"expires_in": "10s"})).await;
    }
    lab.mx.wait_for_paused(1).await;

    lab.clock.advance(Duration::from_secs(11));
    assert!(shop.wait_for_events("email.failed", 31).await.iter().all(|event| event["reason"] == "expired"));
    lab.mx.resume();
    let sooner = (lab.clock.now() + Duration::from_secs(30)).to_string();
    shop.ok("PATCH", &path_of(&scheduled), json!({"scheduled_at": sooner})).await;
    lab.clock.advance(Duration::from_secs(30));
    shop.wait_for_events("email.delivered", 1).await;
    assert_eq!(Vec::from_iter(lab.mx.inbox().iter().map(|mail| &mail.recipient)), ["later@a.test"]);
    assert_eq!(shop.get("/stats").await["total"]["expired"], 31);
}

#[tokio::test]
async fn a_cancellation_is_confirmed_only_for_a_copy_that_will_not_leave() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    lab.mx.at_rcpt("busy@a.test", &["451 4.7.1 Greylisted", "250 OK"]);
    let mixed = shop.send(["anna@a.test", "busy@a.test"], json!({})).await;
    eventually("both", async || (statuses(&shop, &mixed).await == ["delivered", "delivery_delayed"]).then_some(()))
        .await;
    assert_eq!([cancel(&shop, &mixed).await, cancel(&shop, &mixed).await], [200, 422]);
    assert_eq!(statuses(&shop, &mixed).await, ["delivered", "canceled"]);

    for (pause, answer, status) in [(Pause::BeforeAnswering, 422, "delivered"), (Pause::BeforeGoAhead, 200, "canceled")]
    {
        lab.mx.pause(pause);
        let sent = shop.send(format!("{status}@a.test"), json!({})).await;
        lab.mx.wait_for_paused(1).await;
        assert_eq!(cancel(&shop, &sent).await, answer);
        lab.mx.resume();
        eventually(status, async || (statuses(&shop, &sent).await == [status]).then_some(())).await;
    }
    lab.clock.advance(Duration::from_hours(1));
    shop.send("last@a.test", json!({})).await;
    shop.wait_for_events("email.delivered", 3).await;
    let received = Vec::from_iter(lab.mx.inbox().into_iter().map(|mail| mail.recipient));
    assert_eq!(received, ["anna@a.test", "delivered@a.test", "last@a.test"]);
}

#[tokio::test]
async fn essential_mail_passes_a_complaint_unless_the_address_is_also_dead_or_blocked() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let histories: [&[&str]; 5] = [
        &["complaint"],
        &["complaint", "bounce"],
        &["bounce", "complaint"],
        &["complaint", "block"],
        &["block", "complaint"],
    ];
    for (number, history) in histories.into_iter().enumerate() {
        let address = format!("u{number}@a.test");
        shop.send(&*address, json!({})).await;
        let (return_path, inbound) = (lab.mx.wait(&address).await.return_path, shop.app.addresses.inbound);
        for step in history {
            if *step == "block" {
                shop.post("/suppressions", json!({"email": address})).await;
            } else {
                let bounce = dsn(&address, "failed", "550 5.1.1 No such user", "");
                report(inbound, &return_path, &if *step == "bounce" { bounce } else { feedback("abuse", "") }).await;
            }
        }
        assert_eq!(shop.send(&*address, json!({})).await["status"], "failed");
        let essential = shop.send(&*address, json!({"essential": true})).await;
        assert_eq!(essential["status"], if number == 0 { "queued" } else { "failed" }, "{history:?}");
    }

    // The stop-list is read again for a retry.
    lab.mx.at_rcpt("u0@a.test", &["451 4.7.1 Greylisted", "250 OK"]);
    let link = "<a href=\"https://shop.test/reset\">Reset</a>";
    shop.send("u0@a.test", json!({"essential": true, "html": link, "track": {"clicks": true}})).await;
    let mail = eventually("the reset", async || {
        lab.clock.advance(Duration::from_mins(1));
        lab.mx.inbox().into_iter().find(|mail| mail.parsed().body_html(0).unwrap().contains("Reset"))
    });
    assert_eq!(mail.await.parsed().body_html(0).unwrap().trim(), link);
    let with_list = email("u0@a.test", json!({"essential": true, "list": "news"}));
    assert_eq!(shop.request("POST", "/emails", with_list).await.status, 422);
}
