//! The audit log.

use serde_json::json;

use crate::lab::Lab;
use crate::lab::api::text;
use crate::lab::person::{OWNER, Person};

#[tokio::test]
async fn every_change_is_logged_with_its_actor_and_without_a_secret() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (admin, owner) = (node.admin().await, Person::owner(&node).await);
    let (id, seller) = admin.add_project(json!({"name": "seller"})).await;
    let domain = format!("/domains/{}", text(&seller.add_domain(&lab.dns, "seller.test").await["id"]));
    seller.ok("PATCH", &domain, json!({"open_tracking": false, "click_tracking": true})).await;
    let hook =
        seller.post("/webhooks", json!({"endpoint": "http://127.0.0.1:9/hush", "headers": {"X-Key": "hush"}})).await;
    let path = format!("/webhooks/{}", text(&hook["id"]));
    seller.post(&format!("{path}/rotate"), json!({})).await;
    assert_eq!(seller.request("PATCH", &path, json!({"status": "paused", "rate_limit": 0})).await.status, 422);
    seller.ok("DELETE", &path, json!({})).await;
    seller.post("/suppressions", json!({"email": "hush@a.test"})).await;
    seller.ok("DELETE", "/suppressions/hush@a.test", json!({})).await;
    admin.post("/routes", json!({"name": "spare", "url": "smtp://user:hush@127.0.0.1:9"})).await;
    admin.ok("PATCH", &format!("/projects/{id}"), json!({"status": "paused", "daily_limit": 5})).await;
    owner.in_project(&id).invite("support").await;

    let entries = seller.list("/audit?limit=100").await;
    let lines = entries.iter().rev().map(|entry| {
        let fields = entry["fields"].as_array().unwrap().iter().map(text);
        Vec::from_iter([text(&entry["actor_name"]), text(&entry["action"])].into_iter().chain(fields)).join(" ")
    });
    let expected = [
        "test project.created",
        "test key.created",
        "backend domain.created",
        "backend domain.updated open_tracking",
        "backend webhook.created",
        "backend webhook.updated signing_secret",
        "backend webhook.deleted",
        "backend suppression.removed",
        "test project.updated daily_limit",
        "test project.paused",
        &format!("{OWNER} invitation.created"),
    ];
    assert_eq!(Vec::from_iter(lines), expected);

    let all = admin.request("GET", "/audit?limit=100", json!({})).await.text();
    assert!(all.contains("route.created") && all.contains("member.joined"));
    for secret in ["hush", &seller.key, text(&hook["signing_secret"])] {
        assert!(!all.contains(secret), "{secret}");
    }
    assert!(owner.page("/settings/audit").await.contains("seller.test"));
    assert!(!owner.page("/settings/audit?scope=project").await.contains("seller.test"));
}
