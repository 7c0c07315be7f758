//! Politeness to receiving providers: lanes, limits, backing off, MTA-STS and the headers for their statistics.

use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::api::{Api, Hook, email};
use crate::lab::certificates::{Authority, Certificate};
use crate::lab::endpoint::{Answer, Receiver};
use crate::lab::mx::{Mx, Options};
use crate::lab::node::{Node, config};
use crate::lab::{Lab, eventually};

/// `a.test` and `b.test` share the provider `lab.test`. `c.test` has another, on the same mock.
async fn two_providers() -> Lab {
    let lab = Lab::start().await;
    lab.dns.add("c.test", "MX", "10 mx.other.test");
    lab.dns.add("mx.other.test", "A", "127.0.0.1");
    lab
}

async fn send_many(shop: &Api, count: usize, domain: &str, fields: Value) {
    let emails = (0..count).map(|number| email(format!("{number}@{domain}"), fields.clone()));
    shop.post("/emails/batch", emails.collect()).await;
}

/// An email's whole way through another lane, in which a lane that could start something would have.
async fn pass_elsewhere(shop: &Api, hook: &Hook, to: &str) {
    shop.send(to, json!({})).await;
    hook.wait("email.delivered", to).await;
}

fn received_by_lab_test(lab: &Lab) -> usize {
    lab.mx.inbox().iter().filter(|mail| !mail.recipient.ends_with("@c.test")).count()
}

#[tokio::test]
async fn an_hourly_limit_is_shared_by_a_providers_domains_and_drains_without_help() {
    let lab = two_providers().await;
    let shop = lab.shop(&[("PROVIDER_LIMITS", "lab.test=60/h")]).await;
    let (hook, began) = (shop.hook(json!({"events": ["email.delivered"]})).await, lab.clock.now());
    send_many(&shop, 75, "a.test", json!({})).await;
    send_many(&shop, 75, "b.test", json!({})).await;
    pass_elsewhere(&shop, &hook, "boss@c.test").await;

    for count in 1..=150 {
        eventually("the next turn", async || (received_by_lab_test(&lab) >= count).then_some(())).await;
        assert!(lab.clock.now().duration_since(began).as_secs() + 1 >= 60 * (received_by_lab_test(&lab) as i64 - 1));
        lab.clock.advance(Duration::from_mins(1));
    }
    assert_eq!(received_by_lab_test(&lab), 150);
}

#[tokio::test]
async fn a_limit_may_name_any_domain_of_a_provider_and_a_login_code_takes_the_next_turn() {
    let lab = two_providers().await;
    let shop = lab.shop(&[("PROVIDER_LIMITS", "a.test=1/h")]).await;
    let hook = shop.hook(json!({})).await;
    send_many(&shop, 5, "b.test", json!({"list": "news"})).await;
    eventually("the first turn", async || (received_by_lab_test(&lab) == 1).then_some(())).await;
    shop.send("code@b.test", json!({})).await;
    pass_elsewhere(&shop, &hook, "boss@c.test").await;
    assert_eq!(received_by_lab_test(&lab), 1);

    lab.clock.advance(Duration::from_hours(1));
    lab.mx.wait("code@b.test").await;
    assert_eq!(received_by_lab_test(&lab), 2);
}

#[tokio::test]
async fn a_limit_holds_although_its_name_could_not_be_looked_up_at_the_start() {
    let lab = two_providers().await;
    lab.dns.fail("a.test", "MX");
    let shop = lab.shop(&[("PROVIDER_LIMITS", "a.test=1/h")]).await;
    let hook = shop.hook(json!({})).await;
    lab.dns.mend("a.test", "MX");
    let rates = &shop.app.service.network.rates;
    eventually("another lookup", async || {
        lab.clock.advance(Duration::from_secs(5));
        rates.provider_of(&synapsea_core::address::DomainName::parse("a.test").unwrap())
    })
    .await;
    send_many(&shop, 5, "b.test", json!({})).await;
    eventually("the first turn", async || (received_by_lab_test(&lab) > 0).then_some(())).await;
    pass_elsewhere(&shop, &hook, "boss@c.test").await;
    assert_eq!(received_by_lab_test(&lab), 1);
}

#[tokio::test]
async fn mail_that_never_leaves_uses_up_no_turn() {
    let lab = two_providers().await;
    let shop = lab.shop(&[("PROVIDER_LIMITS", "*=1/h")]).await;
    let hook = shop.hook(json!({})).await;
    shop.send("first@a.test", json!({})).await;
    lab.mx.wait("first@a.test").await;
    shop.send(["gone@a.test", "last@a.test"], json!({})).await;
    shop.post("/suppressions", json!({"email": "gone@a.test"})).await;
    for to in ["boss@c.test", "delivered@simulator.test", "delivered+2@simulator.test"] {
        pass_elsewhere(&shop, &hook, to).await;
    }
    assert_eq!(received_by_lab_test(&lab), 1);

    lab.clock.advance(Duration::from_hours(1));
    assert_eq!(hook.wait("email.failed", "gone@a.test").await["data"]["reason"], "suppressed");
    lab.mx.wait("last@a.test").await;
}

#[tokio::test]
async fn a_provider_that_throttles_gets_a_rest_delays_no_other_and_recovers() {
    let lab = two_providers().await;
    let shop = lab.shop(&[("MAIL_RETRIES", "1h")]).await;
    let hook = shop.hook(json!({"events": ["email.deferred", "email.delivered"]})).await;
    let script = |reply| {
        for number in 0..40 {
            lab.mx.at_rcpt(&format!("{number}@a.test"), &[reply]);
        }
    };
    // Until the address has answered, its mail has a second lane.
    pass_elsewhere(&shop, &hook, "first@c.test").await;
    script("421 4.7.28 Our system has detected an unusual rate of mail from your IP address");
    send_many(&shop, 40, "a.test", json!({})).await;
    let deferred = eventually("a deferral", async || hook.posts().get(1).map(|post| post.event())).await;
    assert_eq!(deferred["data"]["reason"], "rate_limited");
    pass_elsewhere(&shop, &hook, "boss@c.test").await;
    assert!(lab.mx.commands().iter().filter(|command| command.contains("@a.test")).count() <= 4);

    script("250 2.1.5 OK");
    let drained = async || {
        lab.clock.advance(Duration::from_mins(10));
        (received_by_lab_test(&lab) == 40).then_some(())
    };
    eventually("the held mail", drained).await;
}

#[tokio::test]
async fn one_flooded_mailbox_does_not_rest_its_provider() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("MAIL_RETRIES", "10h")]).await;
    let hook = shop.hook(json!({"events": ["email.deferred", "email.delivered"]})).await;
    lab.mx.at_rcpt("busy@a.test", &["450 4.2.1 Too many messages for this user, rate limit exceeded"]);
    shop.send("busy@a.test", json!({})).await;
    hook.wait("email.deferred", "busy@a.test").await;
    pass_elsewhere(&shop, &hook, "anna@a.test").await;
}

#[tokio::test]
async fn an_mta_sts_policy_holds_after_a_restart_with_its_record_gone() {
    let (lab, authority) = (Lab::start().await, Authority::create());
    let site = Receiver::with_tls(authority.issue("mta-sts.a.test").acceptor()).await;
    site.answer_with(|_| Answer::Body(200, "version: STSv1\nmode: enforce\nmx: *.lab.test\nmax_age: 86400\n".into()));
    lab.dns.add("mta-sts.a.test", "A", "127.0.0.1");
    lab.dns.add("_mta-sts.a.test", "TXT", "v=STSv1; id=1");
    let node_for = async |mx: &Mx| {
        let (port, root) = (mx.port().to_string(), authority.root().display().to_string());
        let mut config = config(&lab.settings(&[("MX_PORT", &port), ("EXTRA_CA", &root)]));
        config.mta_sts_port = site.port();
        Node::with_config(config, lab.clock.clone()).await
    };
    let genuine = Mx::with_starttls(authority.issue("mx.lab.test").acceptor()).await;
    let shop = node_for(&genuine).await;
    shop.add_domain(&lab.dns, "shop.test").await;
    let hook = shop.hook(json!({"events": ["email.deferred", "email.delivered"]})).await;
    pass_elsewhere(&shop, &hook, "first@a.test").await;
    shop.stop().await;

    lab.dns.remove("_mta-sts.a.test");
    let unproven = Mx::with_starttls(Certificate::self_signed("mx.lab.test").acceptor()).await;
    let shop = node_for(&unproven).await;
    shop.send("second@a.test", json!({})).await;
    assert_eq!(hook.wait("email.deferred", "second@a.test").await["data"]["reason"], "tls");
    pass_elsewhere(&shop, &hook, "no-policy@b.test").await;
    assert_eq!((unproven.inbox().len(), site.posts().len()), (1, 1));

    lab.clock.advance(Duration::from_hours(25));
    hook.wait("email.delivered", "second@a.test").await;
}

#[tokio::test]
async fn statistics_headers_come_from_the_first_tag_or_the_list_and_are_signed() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let mut senders = Vec::new();
    for (to, fields, kind) in [
        ("tag@a.test", json!({"tags": ["receipt", "eu"], "list": "news"}), Some("receipt")),
        ("list@a.test", json!({"list": "news"}), Some("news")),
        ("bare@a.test", json!({}), None),
    ] {
        shop.send(to, fields).await;
        let mail = lab.mx.wait(to).await;
        let message = mail.parsed();
        let header = |name| message.header_raw(name).map(str::trim);
        let (first, sender) = header("Feedback-ID").unwrap().split_once(':').unwrap();
        assert_eq!((first, header("X-Postmaster-Msgtype")), (kind.unwrap_or("untagged"), kind));
        assert!(
            header("DKIM-Signature").unwrap().to_lowercase().contains("feedback-id") && lab.dkim_passes(&mail).await
        );
        senders.push(sender.to_owned());
    }
    assert!((5..=15).contains(&senders[0].len()) && senders.iter().all(|sender| *sender == senders[0]));
}

#[tokio::test]
async fn a_provider_that_refuses_at_the_greeting_still_has_its_rate() {
    let lab = Lab::start().await;
    let mx =
        Mx::start_with(Options { greeting: "554 5.7.1 Your address is on a blocklist", ..Options::default() }).await;
    let shop = lab.shop(&[("PROVIDER_LIMITS", "lab.test=1/h"), ("MX_PORT", &mx.port().to_string())]).await;
    let hook = shop.hook(json!({})).await;
    send_many(&shop, 20, "a.test", json!({})).await;
    eventually("the first turn", async || (lab.queued_mail().await.len() < 20).then_some(())).await;
    pass_elsewhere(&shop, &hook, "delivered@simulator.test").await;
    assert_eq!(lab.queued_mail().await.len(), 19);
}
