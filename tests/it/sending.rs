//! From the API to the MX, and what is told of it.

use serde_json::json;

use crate::lab::Lab;
use crate::lab::api::text;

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
