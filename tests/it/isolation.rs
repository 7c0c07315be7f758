//! No mail waits for other mail. The bad hosts here hang for longer than any test waits.

use serde_json::{Value, json};
use synapsea::store::keys::Permission;

use crate::lab::api::{Api, email};
use crate::lab::crowd::Crowd;
use crate::lab::node::Node;
use crate::lab::{Lab, eventually};

async fn shop_in_a_crowd(lab: &Lab, settings: &[(&str, &str)]) -> (Crowd, Node) {
    let crowd = Crowd::start(&lab.dns).await;
    let shop = lab.shop(&[&crowd.settings(), settings].concat()).await;
    (crowd, shop)
}

async fn send_all(api: &Api, addresses: impl Iterator<Item = String>, fields: Value) {
    let emails: Vec<Value> = addresses.map(|address| email(address, fields.clone())).collect();
    for batch in emails.chunks(100) {
        api.post("/emails/batch", batch.into()).await;
    }
}

async fn until_hanging(crowd: &Crowd, count: usize) {
    eventually("hanging connections", async || (crowd.hanging() >= count).then_some(())).await;
}

#[tokio::test]
async fn a_strangers_host_under_a_providers_name_does_not_stall_the_provider() {
    for limits in ["", "big.test=100/s"] {
        let lab = Lab::start().await;
        let (crowd, shop) = shop_in_a_crowd(&lab, &[("PROVIDER_LIMITS", limits)]).await;
        send_all(&shop, (0..30).map(|number| format!("u{number}@squat1.test")), json!({})).await;
        until_hanging(&crowd, 4).await;
        send_all(&shop, (0..30).map(|number| format!("u{number}@big1.test")), json!({})).await;
        eventually("the provider's mail", async || (crowd.copies() == 30).then_some(())).await;
    }
}

#[tokio::test]
async fn a_mailing_to_bad_domains_holds_up_neither_a_login_code_nor_its_own_healthy_part() {
    let lab = Lab::start().await;
    let (crowd, shop) = shop_in_a_crowd(&lab, &[]).await;
    let fates = ["hang", "stall", "dead", "fail", "slow", "ok"];
    let addresses = (0..180).map(|number| format!("u@{}{number}.test", fates[number % fates.len()]));
    send_all(&shop, addresses, json!({"list": "news"})).await;
    until_hanging(&crowd, 60).await;
    shop.send("code@big1.test", json!({})).await;
    crowd.wait("code@big1.test").await;
    shop.wait_for_events("email.delivered", 61).await;
    assert_eq!(crowd.copies(), 61);
    assert!(lab.queued_mail().await.iter().filter(|(lane, _)| lane == "retry").count() >= 30);
}

#[tokio::test]
async fn projects_take_turns_under_a_providers_rate() {
    let lab = Lab::start().await;
    let (crowd, shop) = shop_in_a_crowd(&lab, &[("PROVIDER_LIMITS", "big.test=2/s")]).await;
    let other = shop.project("other", Permission::Full).await;
    other.add_domain(&lab.dns, "shop.test").await;
    send_all(&shop, (0..300).map(|number| format!("u{number}@big1.test")), json!({})).await;
    eventually("the first turns", async || (crowd.copies() > 1).then_some(())).await;
    other.send("news@big2.test", json!({"list": "news"})).await;
    crowd.wait("news@big2.test").await;
    assert!(crowd.copies() < 100);
}

#[tokio::test]
async fn a_host_that_stalls_loses_a_large_message_whose_memory_is_wanted() {
    let lab = Lab::start().await;
    let (crowd, shop) = shop_in_a_crowd(&lab, &[]).await;
    let content = encodify::base64::STANDARD.encode(vec![0; 17_000_000]);
    let large = json!({"attachments": [{"filename": "scan.pdf", "content": content}]});
    for number in 0..4 {
        shop.send(format!("u@stall{number}.test"), large.clone()).await;
    }
    until_hanging(&crowd, 4).await;
    shop.send("scan@ok1.test", large).await;
    crowd.wait("scan@ok1.test").await;
    shop.wait_for_some("email.deferred").await;
    let deferred = &shop.events("email.deferred").await[0];
    assert!(deferred["detail"].as_str().unwrap().contains("other mail was waiting"), "{deferred}");
}

#[tokio::test]
async fn the_wait_of_mail_without_a_list_is_shown() {
    let lab = Lab::start().await;
    let (crowd, shop) = shop_in_a_crowd(&lab, &[]).await;
    let shown = async || {
        let page =
            shop.fetch("GET", "/metrics", &[("Authorization", &format!("Bearer {}", shop.key))], "").await.text();
        let line = page.lines().find_map(|line| line.strip_prefix("synapsea_mail_without_list_overdue_seconds "));
        line.unwrap().parse::<f64>().unwrap()
    };
    shop.send("news@hang1.test", json!({"list": "news"})).await;
    lab.clock.advance(std::time::Duration::from_hours(1));
    assert!(shown().await < 1.0);
    shop.send("code@hang2.test", json!({})).await;
    until_hanging(&crowd, 2).await;
    lab.clock.advance(std::time::Duration::from_mins(10));
    assert!((600.0..700.0).contains(&shown().await));
}
