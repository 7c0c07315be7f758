//! A clock that was wrong and has been mended.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::lab::api::{email, text};
use crate::lab::endpoint::Answer;
use crate::lab::{Lab, eventually};

const DAY: Duration = Duration::from_hours(24);

#[track_caller]
fn assert_is_now(lab: &Lab, time: Timestamp) {
    assert!(lab.clock.now().duration_since(time).abs().as_secs() < 600, "{time}");
}

fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

#[tokio::test]
async fn dates_and_retention_follow_the_mended_clock_and_the_feed_goes_on() {
    let lab = Lab::start().await;
    let mut shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({"events": ["email.delivered"]})).await;
    lab.clock.advance(3650 * DAY);
    shop.send("wrong@a.test", json!({})).await;
    shop.deliveries(&hook, "delivered", 1).await;
    let cursor = shop.get("/events").await["cursor"].clone();
    lab.clock.set_back(3650 * DAY);

    for (count, to) in [(2, "right@a.test"), (3, "restarted@a.test")] {
        let sent = shop.send(to, json!({})).await;
        assert_is_now(&lab, time(&hook.wait("email.delivered", to).await["created_at"]));
        assert_is_now(&lab, time(&shop.get(&format!("/emails/{}", text(&sent["id"]))).await["created_at"]));
        assert_is_now(&lab, time(&shop.deliveries(&hook, "delivered", count).await[0]["created_at"]));
        let date = lab.mx.wait(to).await.parsed().date().unwrap().to_timestamp();
        assert_is_now(&lab, Timestamp::from_second(date).unwrap());
        shop.stop().await;
        shop = lab.node(&[]).await;
    }
    assert_eq!(shop.list(&format!("/events?after={}", text(&cursor))).await.len(), 4);

    lab.clock.advance(31 * DAY);
    eventually("only the email from the future", async || {
        lab.clock.advance(Duration::from_mins(1));
        let rows = lab.rows().await;
        ((rows["emails"], rows["events"]) == (1, 2)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn what_waits_keeps_its_own_schedule_when_the_clock_is_set_back() {
    for is_running in [true, false] {
        let (lab, settings) = (Lab::start().await, [("PROVIDER_LIMITS", "*=10/s")]);
        let mut shop = lab.shop(&settings).await;
        let (paused, failing) = (shop.hook(json!({})).await, shop.hook(json!({"events": ["email.deferred"]})).await);
        shop.ok("PATCH", &paused.path, json!({"status": "paused"})).await;
        failing.answer_with(|_| Answer::Status(500));
        lab.mx.at_rcpt("busy@a.test", &["451 4.3.0 Later", "250 OK"]);
        shop.send("busy@a.test", json!({})).await;
        shop.attempted(&failing, 1).await;
        shop.send("later@a.test", json!({"scheduled_at": (lab.clock.now() + DAY).to_string()})).await;
        shop.post("/emails/batch", json!(vec![email("delivered@simulator.test", json!({})); 100])).await;
        shop.post("/emails/batch", json!(vec![email("anna@a.test", json!({})); 20])).await;

        if is_running {
            lab.clock.set_back(DAY);
        } else {
            shop.stop().await;
            lab.clock.set_back(DAY);
            shop = lab.node(&settings).await;
        }
        shop.ok("PATCH", &paused.path, json!({"status": "enabled"})).await;
        paused.wait_for_posts(240).await;
        assert_eq!((lab.mx.inbox().len(), failing.posts().len()), (20, 1));
        let mut seen = std::collections::HashSet::new();
        for event in paused.posts().iter().map(|post| post.event()) {
            assert_eq!(seen.insert(event["data"]["email_id"].to_string()), event["type"] == "email.sent");
        }

        let began = lab.clock.now();
        eventually("both retries", async || {
            lab.clock.advance(Duration::from_secs(5));
            (lab.mx.inbox().len() > 20 && failing.posts().len() > 1).then_some(())
        })
        .await;
        assert!(lab.clock.now() < began + DAY / 4);
        assert_eq!(lab.mx.inbox().len(), 21);
    }
}
