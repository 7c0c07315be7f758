//! Sending domains and their DNS checks.

use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::api::text;
use crate::lab::{Lab, eventually};

fn record<'a>(domain: &'a Value, purpose: &str) -> &'a Value {
    domain["records"].as_array().unwrap().iter().find(|record| record["record"] == purpose).unwrap()
}

#[tokio::test]
async fn a_pending_domain_says_what_it_found_and_is_rechecked_by_itself() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let domain = node.post("/domains", json!({"name": "Shop.test."})).await;
    let path = format!("/domains/{}", text(&domain["id"]));
    assert_eq!(node.request("POST", "/domains", json!({"name": "shop.test"})).await.status, 409);

    lab.dns.add("bounces.shop.test", "TXT", "v=spf1 ip4:192.0.2.1 -all");
    let checked = node.post(&format!("{path}/verify"), json!({})).await;
    let spf = record(&checked, "spf");
    assert_eq!((&checked["status"], &spf["found"]), (&json!("pending"), &json!(["v=spf1 ip4:192.0.2.1 -all"])));
    assert!(text(&spf["problem"]).contains("127.0.0.1"), "{spf}");
    assert_eq!(node.send("anna@a.test", json!({})).await["reason"], "domain_not_verified");

    lab.dns.remove("bounces.shop.test");
    lab.dns.publish(&domain);
    eventually("the background check", async || {
        lab.clock.advance(Duration::from_mins(1));
        (node.get(&path).await["status"] == "verified").then_some(())
    })
    .await;
    assert_eq!(node.send("anna@a.test", json!({})).await["status"], "queued");
}

#[tokio::test]
async fn only_the_loss_of_its_key_unverifies_a_domain() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let domain = node.add_domain(&lab.dns, "shop.test").await;
    let (path, key_name) = (format!("/domains/{}/verify", text(&domain["id"])), text(&record(&domain, "dkim")["name"]));

    lab.dns.fail(key_name, "TXT");
    lab.dns.remove("bounces.shop.test");
    let checked = node.post(&path, json!({})).await;
    assert_eq!((&checked["status"], &record(&checked, "spf")["status"]), (&json!("verified"), &json!("pending")));

    lab.dns.mend(key_name, "TXT");
    lab.dns.remove(key_name);
    assert_eq!(node.post(&path, json!({})).await["status"], "pending");
}
