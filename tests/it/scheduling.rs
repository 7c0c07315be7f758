//! Scheduled mail and batches, in the shapes that Resend's SDKs put on the wire.

use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::lab::api::{Api, email, path_of, text};

fn in_hours(lab: &Lab, hours: u64) -> Value {
    json!({"scheduled_at": (lab.clock.now() + Duration::from_hours(hours)).to_string()})
}

async fn refusal(shop: &Api, method: &str, path: &str, body: Value) -> String {
    let problem = shop.request(method, path, body).await.json();
    assert_eq!((&problem["statusCode"], &problem["name"]), (&json!(422), &json!("validation_error")), "{problem}");
    text(&problem["message"]).to_owned()
}

#[tokio::test]
async fn scheduled_mail_waits_through_a_restart_and_lives_from_its_own_time() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({"events": ["email.deferred", "email.delivered", "email.failed"]})).await;
    lab.mx.at_rcpt("anna@a.test", &["451 4.3.0 Try later", "250 OK"]);
    let sent = shop.send("anna@a.test", in_hours(&lab, 240)).await;
    assert_eq!(sent["status"], "scheduled");
    shop.stop().await;

    let shop = lab.node(&[]).await;
    lab.clock.advance(Duration::from_hours(239));
    shop.send("past@a.test", json!({"scheduled_at": "2020-01-01T03:00:00+03:00"})).await;
    hook.wait("email.delivered", "past@a.test").await;
    assert_eq!(shop.get(&path_of(&sent)).await["last_event"], "scheduled");

    lab.clock.advance(Duration::from_hours(1));
    hook.wait("email.deferred", "anna@a.test").await;
    lab.clock.advance(Duration::from_mins(2));
    let date = lab.mx.wait("anna@a.test").await.parsed().date().unwrap().to_timestamp();
    assert!((lab.clock.now().as_second() - date).abs() < 600);
}

#[tokio::test]
async fn mail_can_be_moved_or_cancelled_only_while_it_waits_for_its_time() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let schedule = async |to| path_of(&shop.send(to, in_hours(&lab, 5)).await);
    let (sooner, later, never) =
        (schedule("sooner@a.test").await, schedule("later@a.test").await, schedule("never@a.test").await);
    assert_eq!(shop.ok("PATCH", &sooner, in_hours(&lab, 1)).await["object"], "email");
    shop.ok("PATCH", &later, in_hours(&lab, 9)).await;
    for status in [200, 422] {
        assert_eq!(shop.call("POST", &format!("{never}/cancel"), &[], "").await.status, status);
    }
    assert!(refusal(&shop, "PATCH", &never, in_hours(&lab, 1)).await.contains("not waiting"));

    lab.clock.advance(Duration::from_hours(1));
    lab.mx.wait("sooner@a.test").await;
    refusal(&shop, "PATCH", &sooner, in_hours(&lab, 1)).await;
    refusal(&shop, "POST", &format!("{sooner}/cancel"), json!({})).await;

    lab.clock.advance(Duration::from_hours(5));
    assert_eq!(shop.get(&later).await["last_event"], "scheduled");
    shop.ok("PATCH", &later, json!({"scheduled_at": "2020-01-01T00:00:00Z"})).await;
    lab.mx.wait("later@a.test").await;
    assert_eq!((shop.get(&never).await["last_event"].clone(), lab.mx.inbox().len()), (json!("canceled"), 2));
}

#[tokio::test]
async fn an_address_that_is_stop_listed_while_its_mail_waits_gets_nothing() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({})).await;
    shop.send("anna@a.test", in_hours(&lab, 1)).await;
    shop.post("/suppressions", json!({"email": "anna@a.test"})).await;
    lab.clock.advance(Duration::from_hours(1));
    assert_eq!(hook.wait("email.failed", "anna@a.test").await["data"]["reason"], "suppressed");
    assert_eq!(lab.mx.connections(), 0);
}

#[tokio::test]
async fn a_strict_batch_is_all_or_nothing_and_a_permissive_one_names_what_it_left_out() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let batch =
        json!([email("anna@a.test", json!({})), email("nobody", json!({})), email("boss@b.test", in_hours(&lab, 1))]);
    assert!(refusal(&shop, "POST", "/emails/batch", batch.clone()).await.starts_with("the email at index 1: `to`"));
    assert!(refusal(&shop, "POST", "/emails/batch", vec![batch[0].clone(); 101].into()).await.contains("100"));
    assert!(shop.list("/emails").await.is_empty());

    let headers = [("x-batch-validation", "permissive"), ("idempotency-key", "batch/1")];
    let post = async |batch: &Value| shop.call("POST", "/emails/batch", &headers, batch.to_string()).await;
    let answer = post(&batch).await.json();
    assert_eq!([&answer["data"][0]["status"], &answer["data"][1]["status"]], ["queued", "scheduled"]);
    assert_eq!(answer["errors"][0]["index"], 1);
    assert_eq!((post(&batch).await.json(), shop.list("/emails").await.len()), (answer, 2));
    assert_eq!(post(&json!([batch[0]])).await.status, 409);
}

#[tokio::test]
async fn a_file_is_read_in_every_shape_that_an_sdk_gives_it() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let shapes = [
        json!("AAH/"),
        json!([0, 1, 255]),
        json!({"type": "Buffer", "data": [0, 1, 255]}),
        json!({"0": 0, "1": 1, "2": 255}),
    ];
    let files = shapes.map(|content| json!({"filename": false, "content": content}));
    shop.send("anna@a.test", json!({"attachments": files})).await;
    let mail = lab.mx.wait("anna@a.test").await;
    assert_eq!(mail.parsed().attachments().map(|file| file.contents()).collect::<Vec<_>>(), [[0, 1, 255]; 4]);
}

#[tokio::test]
async fn what_resend_has_and_we_lack_is_refused_by_name() {
    let lab = Lab::start().await;
    let shop = lab.node(&[]).await;
    for (fields, named) in [
        (json!({"topic_id": "news"}), "`topic_id`"),
        (json!({"attachments": [{"path": "https://shop.test/a.pdf"}]}), "`attachments[0].path`"),
        (json!({"scheduled_at": "in 1 hour"}), "`scheduled_at`"),
        (in_hours(&lab, 400 * 24), "`scheduled_at`"),
    ] {
        let message = refusal(&shop, "POST", "/emails", email("anna@a.test", fields)).await;
        assert!(message.starts_with(named), "{message}");
    }
}

#[tokio::test]
async fn new_work_does_not_wait_for_a_clock_that_was_set_back() {
    let ahead = Lab::on_sqlite().await;
    ahead.clock.advance(Duration::from_hours(1));
    let node = ahead.node(&[]).await;
    node.send("delivered@simulator.test", json!({})).await;
    node.wait_for_events("email.delivered", 1).await;
    node.stop().await;

    let lab = Lab::on_sqlite().await;
    let shop = lab.shop(&[("DATA_DIR", &ahead.settings(&[])["DATA_DIR"])]).await;
    let hook = shop.hook(json!({})).await;
    shop.ok("PATCH", &hook.path, json!({"status": "paused"})).await;
    shop.post("/emails/batch", json!(vec![email("delivered@simulator.test", json!({})); 100])).await;
    shop.post("/emails/batch", json!(vec![email("rejected@simulator.test", json!({})); 100])).await;
    shop.send("anna@a.test", json!({})).await;
    shop.wait_for_events("email.delivered", 102).await;
    shop.ok("PATCH", &hook.path, json!({"status": "enabled"})).await;
    hook.wait("email.delivered", "anna@a.test").await;
}
