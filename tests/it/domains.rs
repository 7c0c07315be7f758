//! Sending domains and their DNS checks.

use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::api::text;
use crate::lab::person::Person;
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

#[tokio::test]
async fn accepted_mail_waits_out_a_slip_in_dns() {
    let lab = Lab::start().await;
    let node = lab.node(&[("MAIL_RETRIES", "1m,9h")]).await;
    let domain = node.add_domain(&lab.dns, "shop.test").await;
    let (verify, key_name) =
        (format!("/domains/{}/verify", text(&domain["id"])), text(&record(&domain, "dkim")["name"]));
    lab.mx.at_rcpt("anna@a.test", &["451 4.3.0 Later", "250 OK"]);
    node.send("anna@a.test", json!({})).await;
    node.wait_for_events("email.deferred", 1).await;
    lab.dns.remove(key_name);
    assert_eq!(node.post(&verify, json!({})).await["status"], "pending");

    lab.clock.advance(Duration::from_mins(2));
    assert_eq!(node.wait_for_events("email.deferred", 2).await[1]["reason"], "domain_not_verified");
    lab.dns.publish(&domain);
    node.post(&verify, json!({})).await;
    lab.mx.wait("anna@a.test").await;
}

#[tokio::test]
async fn the_daily_check_warns_first_and_unverifies_after_days() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let domain = node.add_domain(&lab.dns, "shop.test").await;
    let (path, key_name) = (format!("/domains/{}", text(&domain["id"])), text(&record(&domain, "dkim")["name"]));
    node.ok("PATCH", "/project", json!({"alert_email": "ops@a.test"})).await;
    let checked_after = async |hours| {
        let before = node.get(&path).await["checked_at"].clone();
        lab.clock.advance(Duration::from_hours(hours));
        eventually("a check", async || {
            lab.clock.advance(Duration::from_secs(10));
            Some(node.get(&path).await).filter(|domain| domain["checked_at"] != before)
        })
        .await
    };

    lab.dns.remove(key_name);
    assert!(checked_after(24).await["verified_until"].is_string());
    assert_eq!(lab.mx.wait("ops@a.test").await.parsed().subject(), Some("The DKIM record of shop.test is gone"));
    let owner = Person::owner(&node).await;
    for page in ["", &path] {
        assert!(owner.page(page).await.contains("The DKIM record is gone"));
    }
    lab.dns.publish(&domain);
    assert!(checked_after(1).await["verified_until"].is_null());

    lab.dns.fail(key_name, "TXT");
    assert!(checked_after(10 * 24).await["verified_until"].is_null());
    lab.dns.mend(key_name, "TXT");
    lab.dns.remove(key_name);
    for hours in [24, 3 * 24] {
        assert_eq!(checked_after(hours).await["status"], "verified");
        eventually("the second warning", async || (lab.mx.inbox().len() == 2).then_some(())).await;
    }
    lab.clock.advance(Duration::from_hours(24));
    eventually("the end of its grace", async || {
        lab.clock.advance(Duration::from_secs(10));
        (node.get(&path).await["status"] == "pending").then_some(())
    })
    .await;
    assert_eq!(lab.mx.inbox().len(), 2);
}
