//! When mail leaves a route for its next one, and when it must not.

use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::api::{Api, path_of, text};
use crate::lab::mx::{HANG_UP, Mx, Pause, Tls};
use crate::lab::node::Node;
use crate::lab::process::free_port;
use crate::lab::{Lab, eventually};
use crate::metrics::scrape;

const QUOTA: &str = "454 Throttling failure: Daily message quota exceeded";
const BLOCKED: &str = "554 5.7.1 Client host [192.0.2.1] blocked using zen.spamhaus.org";

/// A shop whose mail takes `main`, and then `spare`. Nothing is retried unless a test moves the clock far.
struct Rig {
    lab: Lab,
    spare: Mx,
    shop: Node,
    admin: Api,
}

impl Rig {
    async fn start(url: Option<String>) -> Self {
        let (lab, spare) = (Lab::start().await, Mx::start().await);
        let shop = lab.shop(&[("MAIL_RETRIES", "1h")]).await;
        let admin = shop.admin().await;
        admin.route_all(json!({"name": "main", "url": url}), &spare).await;
        Self { lab, spare, shop, admin }
    }

    /// The recipient of a new email, once it has this status.
    async fn send(&self, to: &str, status: &str) -> Value {
        let path = path_of(&self.shop.send(to, json!({})).await);
        let reached = async || Some(self.shop.get(&path).await).filter(|email| email["last_event"] == status);
        eventually(&format!("{to} to be {status}"), reached).await["recipients"][0].clone()
    }

    async fn wait_until_main_is_well(&self) {
        let is_well = async || {
            self.lab.clock.advance(Duration::from_secs(5));
            self.admin.get("/routes/main").await["health"]["failing_since"].is_null().then_some(())
        };
        eventually("a trial to pass", is_well).await;
    }
}

#[tokio::test]
async fn a_backlog_leaves_a_failing_relay_at_once_and_mail_comes_back_by_itself() {
    let main = Mx::start().await;
    let rig = Rig::start(Some(main.url())).await;
    rig.admin.ok("PATCH", "/routes/main", json!({"rate": "1/h"})).await;
    main.at_mail("*", &[QUOTA]);
    for email in 0..4 {
        rig.shop.send(Vec::from_iter((0..50).map(|number| format!("u{email}.{number}@a.test"))), json!({})).await;
    }
    assert!(rig.shop.wait_for_events("email.sent", 200).await.iter().all(|event| event["route"] == "spare"));
    assert_eq!(rig.spare.inbox().len(), 200);
    assert!(rig.shop.events("email.deferred").await.is_empty());
    let passed_over = rig.send("anna@a.test", "sent").await;
    assert_eq!(passed_over["detours"], json!([{"route": "main", "cause": "resting", "detail": null}]));
    assert_eq!(rig.admin.get("/routes/main").await["health"]["last_error"], QUOTA);
    let seen = scrape(&rig.shop).await;
    assert_eq!([seen[r#"route_failing{route="main"}"#], seen[r#"route_sent_today{route="spare"}"#]], [1.0, 201.0]);

    main.at_mail("*", &["250 OK"]);
    rig.lab.clock.advance(Duration::from_hours(1));
    rig.wait_until_main_is_well().await;
    assert_eq!(
        rig.send("boris@a.test", "sent").await,
        json!({"address": "boris@a.test", "status": "sent", "route": "main"})
    );
}

#[tokio::test]
async fn a_closed_port_a_wrong_password_and_a_relay_that_hangs_all_fail_over() {
    let (strict, hanging) = (Mx::with_auth("shop", "right", Tls::None).await, Mx::start().await);
    hanging.pause(Pause::BeforeGoAhead);
    for (url, words) in [
        (format!("smtp://127.0.0.1:{}", free_port()), "refused"),
        (format!("smtp://shop:wrong@127.0.0.1:{}", strict.port()), "535"),
        (hanging.url(), "too long"),
    ] {
        let rig = Rig::start(Some(url)).await;
        let recipient = rig.send("anna@a.test", "sent").await;
        assert_eq!([&recipient["route"], &recipient["detours"][0]["cause"]], ["spare", "failed"]);
        assert!(text(&recipient["detours"][0]["detail"]).contains(words), "{recipient}");
    }
    hanging.resume();
    assert!(hanging.inbox().is_empty());
}

#[tokio::test]
async fn one_refused_sender_moves_its_own_mail_and_leaves_the_route_to_the_others() {
    let main = Mx::start().await;
    let rig = Rig::start(Some(main.url())).await;
    main.at_data("anna@a.test", &["554 Message rejected: Email address is not verified: <Anna@a.test>"]);
    assert_eq!(rig.send("anna@a.test", "sent").await["route"], "spare");
    assert!(!rig.admin.get("/routes/main").await.to_string().to_lowercase().contains("anna"));
    assert_eq!(rig.send("boris@a.test", "sent").await["route"], "main");
}

#[tokio::test]
async fn a_recipients_refusal_stays_and_an_unanswered_message_never_takes_another_route() {
    let main = Mx::start().await;
    let rig = Rig::start(Some(main.url())).await;
    main.at_rcpt("gone@a.test", &["550 5.1.1 No such user"]);
    main.at_rcpt("full@a.test", &["452 4.2.2 Mailbox is full", "250 OK"]);
    main.at_data("anna@a.test", &[HANG_UP, "250 OK"]);
    for (to, status) in
        [("gone@a.test", "bounced"), ("full@a.test", "delivery_delayed"), ("anna@a.test", "delivery_delayed")]
    {
        assert_eq!(rig.send(to, status).await["route"], "main");
    }

    // At its retry the relay is out of order, and only the other copy may move.
    main.at_mail("*", &[QUOTA]);
    rig.lab.clock.advance(Duration::from_mins(70));
    rig.shop.wait_for_events("email.deferred", 3).await;
    rig.spare.wait("full@a.test").await;
    main.at_mail("*", &["250 OK"]);
    rig.lab.clock.advance(Duration::from_mins(70));
    main.wait("anna@a.test").await;
    assert_eq!(rig.spare.inbox().len(), 1);
}

#[tokio::test]
async fn mail_that_waits_while_both_routes_fail_takes_whichever_recovers() {
    let main = Mx::start().await;
    let rig = Rig::start(Some(main.url())).await;
    for relay in [&main, &rig.spare] {
        relay.at_mail("*", &["421 4.3.2 Going down"]);
    }
    rig.send("first@a.test", "delivery_delayed").await;
    rig.shop.send(Vec::from_iter((0..30).map(|number| format!("u{number}@a.test"))), json!({})).await;
    rig.shop.wait_for_events("email.deferred", 2).await;

    rig.spare.at_mail("*", &["250 OK"]);
    let has_moved = async || {
        rig.lab.clock.advance(Duration::from_millis(500));
        (rig.spare.inbox().len() + rig.shop.events("email.deferred").await.len() == 31).then_some(())
    };
    eventually("the backlog to move", has_moved).await;
    assert!(rig.spare.inbox().len() >= 25 && main.inbox().is_empty());
}

#[tokio::test]
async fn a_blocklist_moves_mail_only_if_the_rule_says_so_and_the_last_refusal_stands() {
    let rig = Rig::start(None).await;
    for address in ["anna@a.test", "boris@a.test", "vera@a.test"] {
        rig.lab.mx.at_data(address, &[BLOCKED]);
    }
    rig.lab.mx.at_data("spam@a.test", &["554 5.7.1 Rejected as spam"]);
    rig.send("anna@a.test", "rejected").await;

    rig.admin.post("/routes", json!({"name": "second"})).await;
    let rules = json!([{"routes": ["main", "second", "spare"], "reroute_blocked": true}]);
    rig.admin.ok("PUT", "/routing", json!({"rules": rules})).await;
    let moved = rig.send("boris@a.test", "sent").await;
    assert_eq!(
        [&moved["detours"][0]["cause"], &moved["detours"][1]["route"], &moved["route"]],
        ["blocked", "second", "spare"]
    );
    rig.send("spam@a.test", "rejected").await;
    rig.admin.ok("PATCH", "/routes/spare", json!({"status": "paused"})).await;
    assert_eq!(rig.send("vera@a.test", "rejected").await["route"], "second");
    assert_eq!((rig.shop.events("email.rejected").await.len(), rig.spare.inbox().len()), (3, 1));
}

#[tokio::test]
async fn a_direct_route_hands_on_what_it_cannot_connect_for_and_rests_only_without_a_source() {
    let rig = Rig::start(None).await;
    rig.lab.dns.add("down.test", "MX", "10 mx.down.test");
    rig.lab.dns.add("mx.down.test", "A", "127.0.0.77");
    assert_eq!(rig.send("anna@down.test", "sent").await["route"], "spare");
    assert_eq!(rig.send("anna@a.test", "delivered").await["route"], "main");

    let sources = json!([{"ip": "192.0.2.1", "hostname": "out.shop.test"}]);
    rig.admin.ok("PATCH", "/routes/main", json!({"sources": sources})).await;
    assert_eq!(rig.send("boris@a.test", "sent").await["detours"][0]["cause"], "failed");
    assert_eq!(rig.send("vera@a.test", "sent").await["detours"][0]["cause"], "resting");
    assert_eq!(rig.admin.post("/routes/main/test", json!({})).await["ok"], false);
}
