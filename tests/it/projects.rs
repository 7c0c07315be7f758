//! Many senders in one installation: holding one back, hearing of them all, and removing one.

use std::time::Duration;

use serde_json::{Value, json};

use crate::lab::api::{Api, email, path_of, text};
use crate::lab::mailer::Client;
use crate::lab::mx::Pause;
use crate::lab::node::Node;
use crate::lab::person::OWNER;
use crate::lab::person::Person;
use crate::lab::{Lab, eventually};

/// A second project, which also sends from `shop.test`.
struct Seller {
    admin: Api,
    id: String,
    api: Api,
}

impl Seller {
    async fn new(lab: &Lab, node: &Node, mut controls: Value) -> Self {
        let admin = node.admin().await;
        controls["name"] = "seller".into();
        let (id, api) = admin.add_project(controls).await;
        api.add_domain(&lab.dns, "shop.test").await;
        Self { admin, id, api }
    }

    async fn set(&self, controls: Value) -> Value {
        self.admin.ok("PATCH", &format!("/projects/{}", self.id), controls).await
    }

    async fn status_of_sending(&self, to: impl Into<Value>, fields: Value) -> u16 {
        self.api.request("POST", "/emails", email(to, fields)).await.status
    }
}

async fn until_all_wait_in(lab: &Lab, lane: &str, count: usize) {
    eventually(lane, async || {
        let rows = lab.queued_mail().await;
        (rows.len() == count && rows.iter().all(|(name, _)| name.starts_with(lane))).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_pause_holds_new_scheduled_retried_and_connecting_mail_until_it_ends() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let seller = Seller::new(&lab, &shop, json!({})).await;
    lab.mx.at_rcpt("busy@a.test", &["451 4.3.0 Try later", "250 OK"]);
    seller.api.send("busy@a.test", json!({})).await;
    seller.api.wait_for_some("email.deferred").await;
    seller
        .api
        .send("later@a.test", json!({"scheduled_at": (lab.clock.now() + Duration::from_mins(5)).to_string()}))
        .await;
    lab.mx.pause(Pause::BeforeGoAhead);
    seller.api.send("connecting@a.test", json!({})).await;
    lab.mx.wait_for_paused(1).await;

    assert_eq!(seller.set(json!({"status": "paused"})).await["pause_reason"], "manual");
    lab.mx.resume();
    seller.api.send("new@a.test", json!({})).await;
    lab.clock.advance(Duration::from_mins(10));
    until_all_wait_in(&lab, "paused", 4).await;
    shop.send("anna@a.test", json!({})).await;
    lab.mx.wait("anna@a.test").await;
    assert_eq!(lab.mx.inbox().len(), 1);

    shop.stop().await;
    let node = lab.node(&[]).await;
    let seller = Seller { admin: node.with_key(&seller.admin.key), api: node.with_key(&seller.api.key), id: seller.id };
    let owner = Person::owner(&node).await.in_project(&seller.id);
    assert!(owner.page("/emails").await.contains("An owner has paused sending"));
    owner.act("/settings/pause", &[("paused", "false")]).await;
    seller.api.wait_for_events("email.delivered", 4).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn controls_hold_on_every_node() {
    let lab = Lab::on_postgres().await;
    let (one, other) = (lab.shop(&[]).await, lab.node(&[]).await);
    let seller = Seller::new(&lab, &one, json!({"daily_limit": 10})).await;
    seller.set(json!({"status": "paused"})).await;
    let nodes = [seller.api.clone(), other.with_key(&seller.api.key)];
    let sends = (0..30).map(|n| nodes[n % 2].request("POST", "/emails", email(format!("u{n}@a.test"), json!({}))));
    assert_eq!(futures_util::future::join_all(sends).await.iter().filter(|answer| answer.status == 200).count(), 10);
    until_all_wait_in(&lab, "paused", 10).await;
    assert!(lab.mx.inbox().is_empty());
    seller.set(json!({"status": "active"})).await;
    seller.api.wait_for_events("email.delivered", 10).await;
}

#[tokio::test]
async fn a_purge_cancels_all_that_one_project_has_waiting() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let seller = Seller::new(&lab, &shop, json!({"status": "paused"})).await;
    let tomorrow = json!({"scheduled_at": (lab.clock.now() + Duration::from_hours(24)).to_string()});
    shop.send("anna@a.test", tomorrow.clone()).await;
    let scheduled = seller.api.send("later@a.test", tomorrow).await;
    for batch in 0..12 {
        seller.api.send(Vec::from_iter((0..50).map(|n| format!("u{batch}.{n}@a.test"))), json!({})).await;
    }
    assert_eq!(seller.admin.post(&format!("/projects/{}/purge", seller.id), json!({})).await["canceled"], 601);
    assert_eq!(seller.api.get(&path_of(&scheduled)).await["last_event"], "canceled");
    assert_eq!(lab.queued_mail().await.len(), 1);
}

#[tokio::test]
async fn the_daily_limit_counts_every_way_in_and_starts_anew_at_midnight() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    lab.clock.advance(Duration::from_secs(86_400 - lab.clock.now().as_second().unsigned_abs() % 86_400));
    let seller = Seller::new(&lab, &shop, json!({})).await;
    let first = seller.api.send(["rejected+1@simulator.test", "rejected+2@simulator.test"], json!({})).await;
    seller.api.wait_for_events("email.rejected", 2).await;
    assert_eq!(seller.set(json!({"daily_limit": 3})).await["accepted_today"], 2);

    let refusal = seller.api.request("POST", "/emails", email(["a@a.test", "b@a.test"], json!({}))).await;
    assert_eq!((refusal.status, text(&refusal.json()["name"])), (429, "daily_quota_exceeded"));
    let again = json!({"status": "rejected", "since": "2020-01-01T00:00:00Z"});
    assert_eq!(seller.api.request("POST", "/emails/resend", again).await.status, 429);
    let once = async || {
        seller
            .api
            .call("POST", "/emails", &[("idempotency-key", "1")], email("a@a.test", json!({})).to_string())
            .await
            .status
    };
    assert_eq!([once().await, once().await], [200, 200]);
    assert_eq!(seller.api.request("POST", &format!("{}/resend", path_of(&first)), json!({})).await.status, 429);
    let mut mailer = Client::connect(shop.app.addresses.submission).await;
    mailer.log_in(&seller.api.key).await;
    assert!(mailer.submit(&["a@a.test"], "From: hi@shop.test\r\n\r\nHi").await.starts_with("451"));

    lab.clock.advance(Duration::from_hours(24));
    assert_eq!(seller.status_of_sending(["a@a.test", "b@a.test", "c@a.test"], json!({})).await, 200);
}

#[tokio::test]
async fn only_real_bounces_since_the_last_resume_pause_a_project() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let controls = json!({"pause_above": {"bounce_rate": 0.5, "after": 4}, "alert_email": "ops@b.test"});
    let seller = Seller::new(&lab, &shop, controls).await;
    let hook = seller.api.hook(json!({"events": ["project.updated"]})).await;
    let bounce = async |names: std::ops::Range<usize>, domain: &str| {
        let to = Vec::from_iter(names.map(|n| format!("bounced+{n}@{domain}")));
        let before = seller.api.events("email.bounced").await.len();
        for address in &to {
            lab.mx.at_rcpt(address, &["550 5.1.1 No such user"]);
        }
        seller.api.send(to.clone(), json!({})).await;
        seller.api.wait_for_events("email.bounced", before + to.len()).await;
        // Long enough for a review.
        tokio::time::sleep(Duration::from_millis(1500)).await;
    };
    bounce(0..10, "simulator.test").await;
    bounce(0..3, "a.test").await;
    assert_eq!(seller.api.get("/project").await["status"], "active");
    bounce(3..4, "a.test").await;
    let data = hook.wait_for_posts(1).await[0].event()["data"].clone();
    assert_eq!(
        data,
        json!({"project_id": seller.id, "id": seller.id, "name": "seller", "status": "paused", "reason": "bounce_rate"})
    );
    assert_eq!(lab.mx.wait("ops@b.test").await.parsed().subject(), Some("The mail of seller is paused"));

    let list = Person::owner(&shop).await.page("/projects").await;
    assert!(list.rfind(">seller<") < list.rfind(">default<"), "the worst does not lead");
    seller.set(json!({"status": "active"})).await;
    bounce(4..7, "a.test").await;
    assert_eq!(seller.api.get("/project").await["status"], "active");
    assert_eq!(seller.api.events("project.updated").await.len(), 2);
}

#[tokio::test]
async fn new_controls_cover_the_mail_that_is_already_scheduled() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let seller = Seller::new(&lab, &shop, json!({})).await;
    seller.api.call("POST", "/suppressions/import?origin=complaint", &[], "angry@b.test").await;
    let later = json!({"essential": true, "scheduled_at": (lab.clock.now() + Duration::from_mins(5)).to_string()});
    seller.api.send(["customer@a.test", "QA@a.test", "angry@b.test", "boris@b.test"], later).await;

    seller.set(json!({"may_send_essential": false, "allowed_recipients": ["qa@A.test", "@B.test"]})).await;
    assert_eq!(seller.status_of_sending("boris@b.test", json!({"essential": true})).await, 403);
    lab.clock.advance(Duration::from_mins(10));
    seller.api.wait_for_events("email.delivered", 3).await;
    assert_eq!(seller.api.wait_for_events("email.failed", 1).await[0]["to"][0], "angry@b.test");
    let mut reached = Vec::from_iter(lab.mx.inbox().into_iter().map(|mail| mail.recipient));
    reached.sort();
    assert_eq!(reached, ["QA@a.test", "boris@b.test"]);
    assert!(Person::owner(&shop).await.in_project(&seller.id).page("").await.contains("Only allowed recipients"));
}

#[tokio::test]
async fn a_held_server_lets_nothing_out_and_says_so() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("HOLD", "true")]).await;
    let hook = shop.hook(json!({})).await;
    shop.send("anna@a.test", json!({})).await;
    shop.post(&format!("{}/test", hook.path), json!({})).await;
    assert!(Person::owner(&shop).await.page("").await.contains("This server is on hold"));
    shop.stop().await;
    assert_eq!((lab.mx.connections(), hook.connections()), (0, 0));
    let _node = lab.node(&[]).await;
    hook.wait("email.delivered", "anna@a.test").await;
}

#[tokio::test]
async fn a_deleted_project_leaves_nothing_and_loses_no_event_of_an_endpoint_for_all() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let (admin, owner) = (shop.admin().await, Person::owner(&shop).await);
    let wanted = json!({"status": "paused", "events": ["email.bounced", "project.updated", "domain.updated"]});
    let everything = admin.hook(wanted).await;
    let seller = Seller::new(&lab, &shop, json!({})).await;
    let own = seller.api.hook(json!({"status": "paused"})).await;
    assert!(!seller.api.request("GET", "/webhooks", json!({})).await.text().contains(&everything.url()));
    admin.ok("PUT", "/routing", json!({"rules": [{"project": seller.id, "routes": ["default"]}]})).await;
    let in_seller = owner.in_project(&seller.id);
    let member = Person::joining(&shop, &in_seller.invite("member").await, "anna@shop.test").await;
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 No such user"]);
    seller
        .api
        .call("POST", "/emails", &[("idempotency-key", "1")], email("gone@a.test", json!({"tags": ["a"]})).to_string())
        .await;
    seller.api.wait_for_some("email.bounced").await;
    seller
        .api
        .send("later@a.test", json!({"scheduled_at": (lab.clock.now() + Duration::from_secs(30)).to_string()}))
        .await;
    let metrics =
        admin.fetch("GET", "/metrics", &[("authorization", &format!("Bearer {}", admin.key))], "").await.text();
    assert!(metrics.contains(&format!("synapsea_mail_queued{{project=\"{}\"}} 1", seller.id)), "{metrics}");

    assert!(in_seller.refusal("/settings/delete", &[("name", "default")]).await.contains("Nothing was deleted"));
    assert!(in_seller.act("/settings/delete", &[("name", "seller")]).await.contains("is deleted"));
    assert_eq!(seller.api.status_of("/emails").await, 401);
    assert!(!member.is_signed_in().await);
    assert_eq!(admin.get("/routing").await["rules"], json!([]));
    let last = format!("/projects/{}", text(&shop.get("/project").await["id"]));
    assert_eq!(admin.request("DELETE", &last, json!({})).await.status, 409);

    lab.clock.advance(Duration::from_mins(2));
    lab.wait_for_rows(&[("emails", 0), ("suppressions", 0), ("deleted_projects", 1)]).await;
    admin.ok("PATCH", &everything.path, json!({"status": "enabled"})).await;
    let events = everything.wait_for_posts(3).await.into_iter().map(|post| post.event());
    assert!(events.into_iter().all(|event| event["data"]["project_id"] == seller.id));
    eventually("the removal", async || {
        lab.clock.advance(Duration::from_secs(20));
        let rows = lab.rows().await;
        (rows["deleted_projects"] + rows["deliveries"] == 0).then_some(())
    })
    .await;
    for table in lab.tables().await.iter().filter(|table| !["audit_log", "directory_changes"].contains(&table.as_str()))
    {
        let id = seller.id.parse::<synapsea_core::id::ProjectId>().unwrap().0;
        assert!(!lab.has_number_in(table, id).await, "{table}");
    }
    lab.wait_for_rows(&[("bodies", 0), ("mail_queue", 0), ("recipients", 0)]).await;
    assert!(own.posts().is_empty() && lab.mx.inbox().is_empty());
}

#[tokio::test]
async fn a_bad_list_that_was_scheduled_days_ahead_pauses_and_a_long_pause_costs_no_retries() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let admin = shop.admin().await;
    let project = format!("/projects/{}", text(&admin.list("/projects").await[0]["id"]));
    admin.ok("PATCH", &project, json!({"pause_above": {"bounce_rate": 0.5, "after": 2}})).await;
    let (day, dead) = (std::time::Duration::from_hours(24), ["gone@a.test", "left@a.test"]);
    for address in dead {
        lab.mx.at_rcpt(address, &["550 5.1.1 No such user"]);
    }
    shop.send(json!(dead), json!({"scheduled_at": (lab.clock.now() + 2 * day).to_string()})).await;
    lab.clock.advance(2 * day);
    eventually("the pause", async || (admin.get(&project).await["status"] == "paused").then_some(())).await;

    lab.mx.at_rcpt("anna@a.test", &["451 4.7.1 Greylisted"]);
    shop.send("anna@a.test", json!({})).await;
    lab.clock.advance(5 * day);
    admin.ok("PATCH", &project, json!({"status": "active"})).await;
    shop.wait_for_events("email.deferred", 1).await;
}

#[tokio::test]
async fn a_bad_list_that_bounces_only_on_a_retry_days_later_pauses() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("MAIL_RETRIES", "30h")]).await;
    let admin = shop.admin().await;
    let project = format!("/projects/{}", text(&admin.list("/projects").await[0]["id"]));
    admin.ok("PATCH", &project, json!({"pause_above": {"bounce_rate": 0.5, "after": 2}})).await;
    let dead = ["gone@a.test", "left@a.test"];
    for address in dead {
        lab.mx.at_rcpt(address, &["451 4.7.1 Greylisted", "550 5.1.1 No such user"]);
    }
    shop.send(json!(dead), json!({})).await;
    shop.wait_for_events("email.deferred", 2).await;
    lab.clock.advance(std::time::Duration::from_hours(48));
    eventually("the pause", async || (admin.get(&project).await["status"] == "paused").then_some(())).await;
}

#[tokio::test]
async fn the_postmasters_mail_never_goes_to_a_customer_who_has_become_the_oldest() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (admin, _owner) = (node.admin().await, Person::owner(&node).await);
    let first = format!("/projects/{}", text(&admin.list("/projects").await[0]["id"]));
    let (id, seller) = admin.add_project(json!({"name": "seller"})).await;
    admin.ok("DELETE", &first, json!({})).await;
    let mut client = Client::connect(node.app.addresses.inbound).await;
    let refused = [("", "220"), ("MAIL FROM:<>\r\n", "250"), ("RCPT TO:<postmaster>\r\n", "451"), ("RSET\r\n", "250")];
    client.expect(&refused).await;

    admin.ok("PATCH", &format!("/projects/{id}"), json!({"alert_email": OWNER})).await;
    assert!(client.submit(&["postmaster"], "Subject: Listed\r\n\r\nHello").await.starts_with("250"));
    assert_eq!(seller.list("/reports/unmatched").await.len(), 1);
}
