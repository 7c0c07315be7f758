//! API keys: what they may send, who made them, and what becomes of them when their maker leaves.

use serde_json::{Value, json};

use crate::lab::api::{email, text};
use crate::lab::mailer::Client;
use crate::lab::person::{Person, between, revealed};
use crate::lab::{Lab, eventually};

#[tokio::test]
async fn a_key_for_one_domain_sends_from_no_other() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let news = shop.add_domain(&lab.dns, "news.test").await;
    let wanted = |permission| json!({"name": "cms", "permission": permission, "domain_id": news["id"]});
    assert_eq!(shop.request("POST", "/api-keys", wanted("full_access")).await.status, 422);
    let cms = shop.with_key(text(&shop.post("/api-keys", wanted("sending_access")).await["token"]));

    assert_eq!(cms.send("anna@a.test", json!({"from": "hi@news.test"})).await["status"], "queued");
    assert_eq!(cms.request("POST", "/emails", email("anna@a.test", json!({}))).await.status, 403);
    assert_eq!(cms.request("POST", "/emails/batch", json!([email("anna@a.test", json!({}))])).await.status, 403);
    let mut mailer = Client::connect(shop.app.addresses.submission).await;
    mailer.log_in(&cms.key).await;
    assert!(mailer.submit(&["anna@a.test"], "From: hi@shop.test\r\n\r\nHi").await.starts_with("550 5.7.1"));

    // Another domain of the same name is not the one that it was made for.
    shop.ok("DELETE", &format!("/domains/{}", text(&news["id"])), json!({})).await;
    shop.add_domain(&lab.dns, "news.test").await;
    assert_eq!(cms.request("POST", "/emails", email("anna@a.test", json!({"from": "hi@news.test"}))).await.status, 403);
}

#[tokio::test]
async fn a_members_keys_and_theirs_go_with_them_unless_one_is_kept() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let owner = Person::owner(&node).await;
    let anna = Person::joining(&node, &owner.invite("member").await, "anna@shop.test").await;
    anna.act("/settings", &[("alert_email", "Anna@Shop.test")]).await;
    let make = async |name| node.with_key(revealed(&anna.act("/keys", &[("name", name)]).await));
    let (own, production) = (make("own").await, make("production").await);
    let child = node.with_key(text(&own.post("/api-keys", json!({"name": "child"})).await["token"]));

    let named = async |name: &str| -> Value {
        node.list("/api-keys").await.into_iter().find(|key| key["name"] == name).unwrap()
    };
    eventually("the use", async || named("own").await["last_used_at"].is_string().then_some(())).await;
    assert_eq!(named("production").await["last_used_at"], Value::Null);
    assert_eq!(named("child").await["created_by"], "anna@shop.test");
    assert_eq!(named("test").await["created_by"], "operator");

    let removal =
        format!("/settings/members/{}/remove", between(&owner.page("/settings").await, "/settings/members/", "/"));
    assert_eq!(owner.page(&removal).await.matches(" checked>").count(), 3);
    let late = make("made while the page was open").await;
    let (kept, revoked) = (named("production").await["id"].clone(), named("own").await["id"].clone());
    owner.act(&removal, &[("shown", text(&kept)), ("shown", text(&revoked)), (text(&revoked), "on")]).await;
    for (api, status) in [(own, 401), (child, 401), (late, 401), (production, 200)] {
        assert_eq!(api.status_of("/emails").await, status);
    }
    assert_eq!(node.get("/project").await["alert_email"], Value::Null);
}

#[tokio::test]
async fn the_development_key_can_be_preset() {
    let lab = Lab::start().await;
    let node = lab.node(&[("DEV", "true"), ("DEV_KEY", "ci-key")]).await;
    assert_eq!(node.with_key("ci-key").send("anna@a.test", json!({})).await["status"], "queued");
}

#[tokio::test]
async fn someone_who_is_moved_to_support_loses_their_keys() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let owner = Person::owner(&node).await;
    let anna = Person::joining(&node, &owner.invite("member").await, "anna@shop.test").await;
    let hers = node.with_key(revealed(&anna.act("/keys", &[("name", "mine")]).await));
    assert_eq!(hers.status_of("/emails").await, 200);
    Person::joining(&node, &owner.invite("support").await, "anna@shop.test").await;
    eventually("the revocation", async || (hers.status_of("/emails").await == 401).then_some(())).await;
}
