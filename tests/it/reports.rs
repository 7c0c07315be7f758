//! Late bounces and complaints: which email they find, and what they change.

use serde_json::{Value, json};
use synapsea::store::keys::Permission;

use crate::lab::api::text;
use crate::lab::mx::Mail;
use crate::lab::node::Node;
use crate::lab::reporter::{dsn, feedback, report};
use crate::lab::{Lab, eventually};

const GONE: &str = "550 5.1.1 No such user";
const FEEDBACK: &str = "fbl@bounces.shop.test";

/// Sends, and gives the copy of the last recipient once every handover is on record.
async fn deliver(lab: &Lab, shop: &Node, to: &[&str], fields: Value) -> Mail {
    let path = format!("/emails/{}", text(&shop.send(to, fields).await["id"]));
    let is_over = |email: Value| email["recipients"].as_array().unwrap().iter().all(|one| one["status"] != "queued");
    eventually("the handover", async || is_over(shop.get(&path).await).then_some(())).await;
    lab.mx.wait(to.last().unwrap()).await
}

async fn take(shop: &Node, to: &str, message: &str) {
    assert_eq!(report(shop.app.addresses.inbound, to, message).await, "250 2.0.0 Received");
}

/// What the feed holds beside `sent` and `delivered`, as `type address reason`. A 250 comes after the commit, so
/// there is nothing to wait for.
async fn news(shop: &Node) -> Vec<String> {
    let line = |event: &Value| {
        let (kind, data) = (text(&event["type"]).trim_start_matches("email."), &event["data"]);
        format!("{kind} {} {}", text(&data["to"][0]), data["reason"].as_str().unwrap_or("-"))
    };
    let lines = shop.list("/events?limit=100").await.iter().map(line).collect::<Vec<_>>();
    lines.into_iter().filter(|line| !line.starts_with("sent") && !line.starts_with("delivered")).collect()
}

fn header(mail: &Mail, name: &str) -> String {
    String::from_utf8_lossy(&mail.raw).lines().find(|line| line.starts_with(name)).unwrap().to_owned()
}

#[tokio::test]
async fn a_late_bounce_that_quotes_nothing_finds_its_email_once() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let fields = json!({"tags": ["заказы"], "metadata": {"order_id": "48151"}});
    let mail = deliver(&lab, &shop, &["bob@a.test", "anna@a.test"], fields).await;
    let reply = "550 5.1.10 RESOLVER.ADR.RecipientNotFound; Recipient not found by SMTP address lookup";
    for path in [mail.return_path.to_uppercase(), mail.return_path] {
        take(&shop, &path, &dsn("anna@a.test", "failed", reply, "")).await;
    }

    assert_eq!(news(&shop).await, ["bounced anna@a.test no_such_mailbox"]);
    let data = &shop.list("/events").await[4]["data"];
    assert_eq!([&data["tags"][0], &data["metadata"]["order_id"], &data["smtp"]["reply"]], ["заказы", "48151", reply]);
    let entry = shop.get("/suppressions/anna@a.test").await;
    assert_eq!((&entry["email_id"], text(&entry["reply"])), (&data["email_id"], reply));
    assert!(!shop.is_suppressed("bob@a.test").await);
}

#[tokio::test]
async fn auto_replies_delays_and_feedback_without_a_complaint_change_nothing() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let mail = deliver(&lab, &shop, &["anna@a.test"], json!({})).await;
    for message in [
        "From: anna@a.test\nAuto-Submitted: auto-replied\nSubject: Away\n\nЯ в отпуске до 10 января".to_owned(),
        dsn("anna@a.test", "delayed", GONE, ""),
        dsn("anna@a.test", "delivered", "250 2.0.0 Ok", ""),
        feedback("not-spam", ""),
        feedback("auth-failure", ""),
        String::new(),
    ] {
        take(&shop, &mail.return_path, &message).await;
    }
    assert_eq!((shop.list("/events").await.len(), shop.list("/suppressions").await.len()), (2, 0));
    assert_eq!(shop.get("/reports/unmatched").await["total"], 0);
}

#[tokio::test]
async fn only_a_proven_dead_address_is_stop_listed() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    for (address, named, reply) in [
        ("forwards@a.test", "old@b.test", GONE),
        ("full@a.test", "full@a.test", "552 5.2.2 Mailbox full"),
        ("slow@a.test", "slow@a.test", "451 4.4.7 Message expired"),
    ] {
        let mail = deliver(&lab, &shop, &[address], json!({})).await;
        take(&shop, &mail.return_path, &dsn(named, "failed", reply, "")).await;
    }
    let expected =
        ["rejected forwards@a.test forward_failed", "rejected full@a.test mailbox_full", "failed slow@a.test expired"];
    assert_eq!(news(&shop).await, expected);
    assert!(shop.list("/suppressions").await.is_empty());
}

#[tokio::test]
async fn undoing_bounces_lifts_no_complaint_and_no_block() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    for to in ["anna@a.test", "bob@a.test", "eve@a.test"] {
        let mail = deliver(&lab, &shop, &[to], json!({})).await;
        take(&shop, &mail.return_path, &dsn(to, "failed", GONE, "")).await;
    }
    take(&shop, &lab.mx.wait("anna@a.test").await.return_path, &feedback("abuse", "")).await;
    let import = shop.call("POST", "/suppressions/import", &[], "bob@a.test").await.json();
    assert_eq!([&import["added"], &import["already_listed"]], [0, 1]);

    assert_eq!(shop.request("DELETE", "/suppressions?domain=&since=2020-01-01T00:00:00Z", json!({})).await.status, 422);
    assert_eq!(shop.ok("DELETE", "/suppressions?domain=a.test", json!({})).await["removed"], 1);
    assert_eq!(shop.get("/suppressions/anna@a.test").await["origin"], "complaint");
    let blocked = shop.get("/suppressions/bob@a.test").await;
    assert_eq!([&blocked["origin"], &blocked["reply"]], ["manual", GONE]);

    let by_id = format!("/suppressions/{}", text(&blocked["id"]));
    assert_eq!(shop.project("other", Permission::Full).await.request("GET", &by_id, json!({})).await.status, 404);
    assert_eq!(shop.ok("DELETE", &by_id, json!({})).await["id"], blocked["id"]);
    assert!(!shop.is_suppressed("bob@a.test").await);
}

#[tokio::test]
async fn a_relays_reports_decide_but_its_word_on_a_domain_is_checked() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("RELAY_URL", &format!("smtp://127.0.0.1:{}", lab.mx.port()))]).await;
    let mail = deliver(&lab, &shop, &["anna@a.test"], json!({})).await;
    assert_eq!(shop.list("/emails").await[0]["last_event"], "sent");
    take(&shop, &mail.return_path, &dsn("anna@a.test", "relayed", "250 2.0.0 Ok", "")).await;
    assert_eq!(shop.list("/emails").await[0]["last_event"], "delivered");

    for address in ["bob@b.test", "bob@nowhere.test"] {
        let mail = deliver(&lab, &shop, &[address], json!({})).await;
        let cause = "X-Postfix; Host or domain name not found. Name service error: Host not found";
        let notice = dsn(address, "failed", "550 5.4.4 x", "").replace("smtp; 550 5.4.4 x", cause);
        take(&shop, &mail.return_path, &notice).await;
    }
    assert_eq!(news(&shop).await, ["rejected bob@b.test dns", "bounced bob@nowhere.test no_such_domain"]);
    assert!(shop.get("/suppressions/bob@nowhere.test").await["expires_at"].is_string());
}

#[tokio::test]
async fn a_report_that_overtakes_the_handover_still_follows_sent() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    lab.mx.at_rcpt("anna@a.test", &["451 4.3.0 Not now"]);
    shop.send("anna@a.test", json!({})).await;
    eventually("a deferral", async || news(&shop).await.pop()).await;
    let command = lab.mx.commands().into_iter().find(|command| command.starts_with("MAIL")).unwrap();
    take(&shop, command.split(['<', '>']).nth(1).unwrap(), &dsn("anna@a.test", "failed", GONE, "")).await;

    let events = shop.list("/events").await;
    let types: Vec<_> = events.iter().map(|event| text(&event["type"])).collect();
    assert_eq!(types, ["email.deferred", "email.sent", "email.bounced"]);
}

#[tokio::test]
async fn a_redacted_complaint_at_the_stable_address_is_matched_by_what_it_quotes() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    assert_eq!(shop.list("/domains").await[0]["feedback_address"], FEEDBACK);
    let alone = deliver(&lab, &shop, &["anna@a.test"], json!({"list": "news"})).await;
    let shared = deliver(&lab, &shop, &["bob@a.test", "carl@a.test", "dora@a.test"], json!({})).await;
    let complain = async |quoted: String| take(&shop, FEEDBACK, &feedback("abuse", &quoted)).await;

    complain(format!("To: redacted@a.test\n{}", header(&shared, "Message-ID"))).await;
    assert_eq!(news(&shop).await, [""; 0]);
    for _ in 0..2 {
        complain(format!("To: redacted@a.test\n{}", header(&alone, "Message-ID"))).await;
    }
    complain(format!("To: bob@a.test\n{}", header(&shared, "CFBL-Feedback-ID"))).await;
    // To is the same in every copy, so its first address says nothing about who complained.
    complain(format!("{}\n{}", header(&shared, "To"), header(&shared, "Message-ID"))).await;
    // Nor does a name, which any of the recipients could write.
    let named = feedback("abuse\nOriginal-Rcpt-To: <CARL@a.test>", &header(&shared, "Message-ID"));
    take(&shop, FEEDBACK, &named).await;
    let single = deliver(&lab, &shop, &["eve@a.test"], json!({})).await;
    take(&shop, FEEDBACK, &feedback("abuse\nOriginal-Rcpt-To: <bob@a.test>", &header(&single, "Message-ID"))).await;

    let expected = ["anna", "dora"].map(|name| format!("complained {name}@a.test -"));
    assert_eq!(news(&shop).await, expected);
    assert_eq!(shop.get("/reports/unmatched").await["total"], 4);
    assert_eq!(shop.send("anna@a.test", json!({"list": "offers"})).await["status"], "failed");
    assert_eq!(shop.send("anna@a.test", json!({})).await["status"], "queued");
    assert_eq!(shop.send("dora@a.test", json!({})).await["status"], "failed");
}

#[tokio::test]
async fn an_erased_recipients_complaint_does_not_fall_on_the_one_who_is_left() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let mail = deliver(&lab, &shop, &["bob@a.test", "anna@a.test"], json!({})).await;
    shop.ok("DELETE", "/recipients/anna@a.test", json!({})).await;
    take(&shop, FEEDBACK, &feedback("abuse", &header(&mail, "Message-ID"))).await;
    assert_eq!(news(&shop).await, [""; 0]);
}

#[tokio::test]
async fn projects_that_share_a_domain_do_not_see_each_others_mail() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let other = shop.project("other", Permission::Full).await;
    other.add_domain(&lab.dns, "shop.test").await;
    let mail = deliver(&lab, &shop, &["anna@a.test"], json!({"subject": "Code 48151"})).await;
    take(&shop, "abuse@bounces.shop.test", &format!("Subject: Why?\n\n{}", String::from_utf8_lossy(&mail.raw))).await;
    assert_eq!((shop.list("/reports/unmatched").await.len(), other.list("/reports/unmatched").await.len()), (1, 0));

    take(&shop, FEEDBACK, &dsn("anna@a.test", "failed", GONE, "Subject: Code 48151")).await;
    take(&shop, FEEDBACK, "Subject: Confirm your enrolment\n\nHello").await;
    let kept = other.list("/reports/unmatched").await;
    assert_eq!([&kept[0]["subject"], &kept[1]["verdict"]], ["Confirm your enrolment", "bounced"]);
    let shown = other.call("GET", &format!("/reports/unmatched/{}", text(&kept[1]["id"])), &[], "").await.text();
    assert!(shown.contains("Several projects") && !shown.contains("48151") && !shown.contains("anna"), "{shown}");
}

#[tokio::test]
async fn without_a_token_a_report_is_refused_or_only_kept_to_look_at() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let other = shop.project("other", Permission::Full).await;
    for name in ["shop.test", "pending.test"] {
        other.post("/domains", json!({"name": name})).await;
    }
    let mail = deliver(&lab, &shop, &["anna@a.test"], json!({})).await;
    let elsewhere = mail.return_path.replace("bounces.shop.test", "b.test");
    let cut_short = mail.return_path[..20].to_owned() + "@bounces.shop.test";
    for to in ["bob@b.test", "orders@shop.test", "fbl@bounces.pending.test", &elsewhere, &cut_short] {
        assert!(report(shop.app.addresses.inbound, to, "").await.starts_with("550 5.7.1"), "{to}");
    }

    take(&shop, FEEDBACK, &dsn("anna@a.test", "failed", GONE, "Message-ID: <guess@shop.test>")).await;
    let letter = "From: fbl@a.test\nSubject: =?utf-8?B?0JrQvtC0?=\n\nYour code is 4815";
    take(&shop, "Postmaster@bounces.shop.test", letter).await;
    assert_eq!(news(&shop).await, [""; 0]);
    let kept = shop.list("/reports/unmatched").await;
    assert_eq!([&kept[0]["subject"], &kept[0]["verdict"], &kept[1]["verdict"]], ["Код", "none", "bounced"]);
    let path = format!("/reports/unmatched/{}", text(&kept[0]["id"]));
    assert!(shop.call("GET", &path, &[], "").await.text().contains("Your code is 4815"));
    assert_eq!(other.call("GET", &path, &[], "").await.status, 404);
    assert_eq!(other.get("/reports/unmatched").await["total"], 0);
}

#[tokio::test]
async fn a_report_that_cannot_be_stored_is_left_with_its_sender() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let mail = deliver(&lab, &shop, &["anna@a.test"], json!({})).await;
    let bounce = dsn("anna@a.test", "failed", GONE, "");
    lab.sql("ALTER TABLE events RENAME TO away").await;
    assert!(report(shop.app.addresses.inbound, &mail.return_path, &bounce).await.starts_with("451 4.3.0"));
    lab.sql("ALTER TABLE away RENAME TO events").await;
    assert!(!shop.is_suppressed("anna@a.test").await);

    take(&shop, &mail.return_path, &bounce).await;
    assert_eq!(news(&shop).await, ["bounced anna@a.test no_such_mailbox"]);
}
