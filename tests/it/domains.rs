//! Sending domains and their DNS checks.

use std::time::Duration;

use serde_json::{Value, json};
use synapsea::store::keys::Permission;

use crate::lab::api::text;
use crate::lab::certificates::Authority;
use crate::lab::endpoint::Receiver;
use crate::lab::person::{Person, between};
use crate::lab::process::{run, synapsea};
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

const LINK: &str = r#"<a href="https://shop.test/o/1">Order</a>"#;

#[tokio::test]
async fn a_domain_has_its_own_return_path_and_links_and_old_links_outlive_a_change() {
    let lab = Lab::start().await;
    let node = lab.node(&[("PUBLIC_URL", "http://t.shop.test:8080")]).await;
    for (field, label) in [
        ("tracking_subdomain", "t"),
        ("tracking_subdomain", "mail"),
        ("tracking_subdomain", "bounces"),
        ("custom_return_path", "a.b"),
        ("custom_return_path", "a b"),
    ] {
        let refusal = node.request("POST", "/domains", json!({"name": "shop.test", field: label})).await;
        assert!(refusal.status == 422 && refusal.text().contains(field), "{label}: {refusal:?}");
    }
    let new = json!({"name": "shop.test", "custom_return_path": "Mailer", "tracking_subdomain": "go.shop.test"});
    let domain = node.post("/domains", new).await;
    let path = format!("/domains/{}", text(&domain["id"]));
    let status_at = async |host: &str, path: &str| node.fetch("GET", path, &[("host", host)], "").await.status;
    let link_to = async |to: &str| {
        node.send(to, json!({"html": LINK})).await;
        between(&lab.mx.wait(to).await.parsed().body_html(0).unwrap(), "href=\"", "\"").to_owned()
    };

    // Whoever does not hold the domain cannot shut a name of it.
    lab.dns.add("go.shop.test", "CNAME", "t.shop.test");
    node.post(&format!("{path}/verify"), json!({})).await;
    assert_eq!(status_at("go.shop.test", "/healthz").await, 200);

    lab.dns.publish(&domain);
    assert_eq!(node.post(&format!("{path}/verify"), json!({})).await["tracking_subdomain_active"], true);
    let link = link_to("anna@a.test").await;
    let old = link.strip_prefix("http://go.shop.test:8080").unwrap();
    let mail = lab.mx.wait("anna@a.test").await;
    assert!(mail.header("CFBL-Address").unwrap().contains("@mailer.shop.test"));
    assert!(lab.mx.commands().iter().any(|command| command.contains("@mailer.shop.test>")));
    assert_eq!(domain["feedback_address"], "fbl@mailer.shop.test");

    node.ok("PATCH", &path, json!({"tracking_subdomain": "click"})).await;
    assert!(link_to("boris@a.test").await.starts_with("http://t.shop.test:8080/"));
    node.ok("DELETE", &path, json!({})).await;
    assert_eq!(status_at("Go.shop.test:8080", old).await, 302);
    for private in ["/dashboard", "/v1/emails", "/healthz", "/nothing"] {
        assert_eq!(status_at("Go.shop.test.:8080", private).await, 404);
    }
}

#[tokio::test]
async fn an_https_link_waits_for_a_certificate_for_its_host() {
    let (lab, authority) = (Lab::start().await, Authority::create());
    let root = authority.root().display().to_string();
    for (name, is_active) in [("mail.shop.test", false), ("go.shop.test", true)] {
        let proxy = Receiver::with_tls(authority.issue(name).acceptor()).await;
        let node =
            lab.node(&[("PUBLIC_URL", &format!("https://mail.shop.test:{}", proxy.port())), ("EXTRA_CA", &root)]).await;
        let api = node.project(name, Permission::Full).await;
        let domain = api.post("/domains", json!({"name": "shop.test", "tracking_subdomain": "go"})).await;
        lab.dns.publish(&domain);
        let checked = api.post(&format!("/domains/{}/verify", text(&domain["id"])), json!({})).await;
        assert_eq!(checked["tracking_subdomain_active"], is_active);
        node.stop().await;
    }
}

#[tokio::test]
async fn the_old_dkim_key_signs_until_the_new_one_is_found() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let domain = node.add_domain(&lab.dns, "shop.test").await;
    let (path, old) = (format!("/domains/{}", text(&domain["id"])), text(&record(&domain, "dkim")["name"]));
    let rotating = node.post(&format!("{path}/rotate-dkim"), json!({})).await;
    assert_eq!(node.post(&format!("{path}/rotate-dkim"), json!({})).await["records"], rotating["records"]);
    assert_eq!(node.post(&format!("{path}/verify"), json!({})).await["status"], "verified");
    node.send("anna@a.test", json!({})).await;
    assert!(lab.dkim_passes(&lab.mx.wait("anna@a.test").await).await);

    // Someone swaps the records while the page is open.
    let owner = Person::owner(&node).await;
    lab.dns.remove(old);
    lab.clock.advance(Duration::from_secs(11));
    owner.request("GET", &format!("{}{path}", owner.base), &[("x-requested-with", "fetch")], String::new()).await;
    let watched = node.get(&path).await;
    assert!(watched["status"] == "verified" && watched["verified_until"].is_string(), "{watched}");

    lab.dns.publish(&rotating);
    eventually("the background check", async || {
        lab.clock.advance(Duration::from_mins(5));
        (node.get(&path).await["retired_dkim"]["name"] == old).then_some(())
    })
    .await;
    lab.dns.remove(old);
    node.send("boris@a.test", json!({})).await;
    assert!(lab.dkim_passes(&lab.mx.wait("boris@a.test").await).await);
    assert_eq!(record(&node.get(&path).await, "dkim")["status"], "verified");
    assert!(owner.page(&path).await.contains(&format!("{old} no longer signs")));
}

#[tokio::test]
async fn with_an_spf_include_new_domains_name_it_and_old_records_stay_valid() {
    let lab = Lab::start().await;
    lab.shop(&[]).await.stop().await;
    let settings = [("SPF_INCLUDE", "_spf.host.test"), ("PUBLIC_URL", "")];
    let doctor = async || run(synapsea(&lab.settings(&settings), &["doctor", "--probe-domain", "a.test"])).await.1;
    assert!(doctor().await.contains("publish at _spf.host.test the TXT record: v=spf1 a:mail.shop.test ~all"));
    lab.dns.add("_spf.host.test", "TXT", "v=spf1 a:mail.shop.test ~all");
    assert!(doctor().await.contains("_spf.host.test allows every way out"));

    let node = lab.node(&settings).await;
    node.add_domain(&lab.dns, "other.test").await;
    for domain in node.list("/domains").await {
        let checked = node.post(&format!("/domains/{}/verify", text(&domain["id"])), json!({})).await;
        let spf = record(&checked, "spf");
        assert_eq!((text(&spf["value"]), text(&spf["status"])), ("v=spf1 include:_spf.host.test ~all", "verified"));
    }
}

#[tokio::test]
async fn the_page_shows_what_the_check_found_and_offers_a_zone_file() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let path = format!("/domains/{}", text(&node.add_domain(&lab.dns, "shop.test").await["id"]));
    let owner = Person::owner(&node).await;
    lab.dns.remove("bounces.shop.test");
    lab.dns.add("bounces.shop.test", "TXT", "v=sfp1 a:mail.shop.test ~all");
    lab.dns.add("bounces.shop.test.shop.test", "MX", "10 mail.shop.test");
    let page = owner.act(&format!("{path}/check"), &[]).await;
    for words in ["is missing or wrong", "v=sfp1", "Give its name as bounces.", "<code>_dmarc</code>"] {
        assert!(page.contains(words) && !page.contains("the domain is verified"), "{words}");
    }
    let zone = owner.page(&format!("{path}/zone")).await;
    assert!(zone.contains("\nbounces.shop.test. 3600 IN MX 10 mail.shop.test.\n") && zone.contains("\" \""), "{zone}");
    assert!(zone.contains("\n; bounces.shop.test. 3600 IN TXT"), "{zone}");

    let unchecked = node.post("/domains", json!({"name": "new.test"})).await;
    assert!(owner.page(&format!("/domains/{}/zone", text(&unchecked["id"]))).await.contains("\n; _dmarc.new.test."));

    lab.dns.fail("bounces.shop.test", "MX");
    assert!(owner.act(&format!("{path}/check"), &[]).await.contains("DNS did not answer for some records"));
}
