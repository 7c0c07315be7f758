//! Routes as an admin sets them up: the API, the rules, the limits and the DNS that follows from them.

use std::time::Duration;

use serde_json::{Value, json};
use synapsea::store::keys::Permission;

use crate::lab::api::{Api, email, path_of, text};
use crate::lab::mx::{Mx, Pause};
use crate::lab::{Lab, eventually};
use crate::metrics::scrape;

async fn route_of(shop: &Api, to: &str, fields: Value) -> String {
    let path = path_of(&shop.send(to, fields).await);
    let sent = async || Some(shop.get(&path).await).filter(|email| email["last_event"] != "queued");
    text(&eventually("the handover", sent).await["recipients"][0]["route"]).to_owned()
}

fn many(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("u{number}@{}.test", ["a", "b"][number % 2])).collect()
}

#[tokio::test]
async fn an_admin_key_sets_routes_and_acts_only_in_a_project_that_it_names() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let (admin, other) = (shop.admin().await, shop.project("other", Permission::Full).await);
    let own = text(&shop.get("/project").await["id"]).to_owned();
    let status = async |api: &Api, project: &str| {
        api.call("GET", "/domains", &[("x-synapsea-project", project)], "").await.status
    };
    assert_eq!([status(&admin, &own).await, status(&shop, &own).await, status(&other, &own).await], [200, 200, 401]);
    assert_eq!([status(&admin, "nothing").await, admin.status_of("/domains").await], [404, 401]);
    assert_eq!(
        [admin.status_of("/routes").await, shop.status_of("/routes").await, shop.status_of("/routing").await],
        [200, 401, 401]
    );

    let body = email("anna@a.test", json!({})).to_string();
    let sent = admin.call("POST", "/emails", &[("x-synapsea-project", &own)], body).await.json();
    assert_eq!(shop.get(&path_of(&sent)).await["to"], json!(["anna@a.test"]));
    assert!(!scrape(&admin).await.contains_key("mail_queued"));
}

#[tokio::test]
async fn bad_settings_name_their_field_and_change_nothing() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (admin, url) = (node.admin().await, "smtp://me:hunter2@smtp.sendgrid.net");
    let made = admin.post("/routes", json!({"name": "main", "url": url, "rate": "10/s"})).await;
    assert_eq!([&made["url"], &made["provider"]], ["smtp://me@smtp.sendgrid.net:587", "sendgrid"]);
    admin.ok("PUT", "/routing", json!({"rules": [{"routes": ["main"]}]})).await;
    let before = (admin.get("/routes").await, admin.get("/routing").await);

    let source = json!({"ip": "192.0.2.1", "hostname": "out.shop.test"});
    for (method, path, body, status, words) in [
        ("POST", "/routes", json!({"name": "MAIN"}), 409, "already"),
        ("POST", "/routes", json!({"name": "a/b"}), 422, "`name`"),
        ("POST", "/routes", json!({"name": "b", "url": "http://me:hunter2@relay.test"}), 422, "`url`"),
        ("POST", "/routes", json!({"name": "b", "provider": "ses"}), 422, "no `url`"),
        ("POST", "/routes", json!({"name": "b", "sources": [source, source]}), 422, "twice"),
        ("PATCH", "/routes/main", json!({"daily_limit": 5, "provider": "gmail"}), 422, "mailgun"),
        ("PATCH", "/routes/main", json!({"daily_limit": 5, "events_secret": "key"}), 422, "verification key"),
        ("PATCH", "/routes/main", json!({"rate": "fast"}), 422, "`rate`"),
        ("PATCH", "/routes/main", json!({"max_connections": 0}), 422, "`max_connections`"),
        ("PATCH", "/routes/main", json!({"envelope_sender": "me"}), 422, "`envelope_sender`"),
        ("PATCH", "/routes/main", json!({"headers": {"Bcc": "eve@b.test"}}), 422, "X-"),
        ("PATCH", "/routes/main", json!({"headers": {"X-A": "1\r\nBcc: eve@b.test"}}), 422, "one line"),
        ("PATCH", "/routes/default", json!({"url": url}), 422, "SYNAPSEA_RELAY_URL"),
        ("PATCH", "/routes/gone", json!({}), 404, "no route"),
        ("DELETE", "/routes/main", json!({}), 409, "rule 1"),
        ("DELETE", "/routes/default", json!({}), 409, "settings"),
        ("PUT", "/routing", json!({"rules": [{"routes": ["default"]}, {"routes": ["gone"]}]}), 422, "rules[1].routes"),
        ("PUT", "/routing", json!({"rules": [{"routes": []}]}), 422, "from 1"),
        ("PUT", "/routing", json!({"rules": [{"routes": ["main"], "to_domain": "a b"}]}), 422, "to_domain"),
        ("PUT", "/routing", json!({"rules": [{"routes": ["main"], "domain": "a.test"}]}), 422, "unknown field"),
    ] {
        let answer = admin.request(method, path, body.clone()).await;
        let message = answer.text();
        assert!(
            answer.status == status && message.contains(words) && !message.contains("hunter2"),
            "{body}: {message}"
        );
    }
    assert_eq!((admin.get("/routes").await, admin.get("/routing").await), before);
    assert!(!before.0.to_string().contains("hunter2"));
}

#[tokio::test]
async fn the_first_rule_that_matches_decides() {
    let (lab, relay) = (Lab::start().await, Mx::start().await);
    lab.dns.add("hosted.test", "MX", "10 mx.big.test");
    lab.dns.add("big-mail.test", "MX", "10 mx2.big.test");
    let shop = lab.shop(&[]).await;
    let other = shop.project("other", Permission::Full).await;
    shop.add_domain(&lab.dns, "news.test").await;
    other.add_domain(&lab.dns, "shop.test").await;
    let admin = shop.admin().await;
    let rules = json!([
        {"project": other.get("/project").await["id"], "routes": ["project"]},
        {"from_domain": "News.test", "list": false, "routes": ["from"]},
        {"to_domain": "b.test", "routes": ["to"]},
        {"to_provider": "big-mail.test", "routes": ["provider"]},
        {"list": true, "routes": ["list"]},
    ]);
    for name in ["project", "from", "to", "provider", "list"] {
        admin.post("/routes", json!({"name": name, "url": relay.url()})).await;
    }
    admin.ok("PUT", "/routing", json!({"rules": rules})).await;

    assert_eq!(route_of(&other, "anna@b.test", json!({})).await, "project");
    for (to, fields, route) in [
        ("anna@b.test", json!({"from": "a@news.test"}), "from"),
        ("anna@b.test", json!({"from": "a@news.test", "list": "news"}), "to"),
        ("anna@hosted.test", json!({"list": "news"}), "provider"),
        ("anna@a.test", json!({"list": "news"}), "list"),
        ("anna@a.test", json!({}), "default"),
    ] {
        assert_eq!(route_of(&shop, to, fields).await, route);
    }
    assert_eq!(shop.events("email.delivered").await[0]["route"], "default");
}

#[tokio::test]
async fn a_daily_limit_is_exact_and_what_has_no_other_route_waits_for_the_next_day() {
    let (lab, spare) = (Lab::start().await, Mx::start().await);
    let shop = lab.shop(&[]).await;
    let admin = shop.admin().await;
    admin.route_all(json!({"name": "warming", "daily_limit": 10}), &spare).await;
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 No such user"]);
    shop.send("gone@a.test", json!({})).await;
    shop.wait_for_events("email.bounced", 1).await;
    shop.send(many(25), json!({})).await;
    shop.wait_for_events("email.sent", 25).await;
    assert_eq!((lab.mx.inbox().len(), spare.inbox().len()), (10, 15));
    assert_eq!(admin.get("/routes/warming").await["health"]["sent_today"], 10);

    admin.ok("PATCH", "/routes/spare", json!({"status": "paused"})).await;
    shop.send(many(15), json!({})).await;
    shop.stop().await;
    let shop = lab.node(&[]).await;
    let is_held = async || lab.queued_mail().await.iter().all(|(lane, _)| lane.starts_with("held")).then_some(());
    eventually("the mail to be held", is_held).await;
    lab.clock.advance(Duration::from_hours(24));
    shop.wait_for_events("email.sent", 35).await;
    shop.admin().await.ok("PATCH", "/routes/spare", json!({"status": "enabled"})).await;
    shop.wait_for_events("email.sent", 40).await;
    assert_eq!((lab.mx.inbox().len(), spare.inbox().len()), (20, 20));
    assert!(shop.events("email.deferred").await.is_empty());
}

#[tokio::test]
async fn mail_that_a_pause_a_daily_limit_or_a_rate_has_held_for_days_still_gets_its_retries() {
    for (holding, released) in [
        (json!({"status": "paused"}), json!({"status": "enabled"})),
        (json!({"daily_limit": 1}), json!({"daily_limit": null})),
        (json!({"rate": "1/h"}), json!({"rate": "1/h"})),
    ] {
        let lab = Lab::start().await;
        let shop = lab.shop(&[]).await;
        let admin = shop.admin().await;
        admin.ok("PATCH", "/routes/default", holding.clone()).await;
        if holding.get("status").is_none() {
            shop.send("first@a.test", json!({})).await;
            shop.wait_for_events("email.delivered", 1).await;
        }
        lab.mx.at_rcpt("anna@a.test", &["421 4.7.0 Too many connections"]);
        shop.send("anna@a.test", json!({})).await;
        if holding.get("rate").is_none() {
            let is_held =
                async || lab.queued_mail().await.iter().all(|(lane, _)| lane.starts_with("held")).then_some(());
            eventually("the mail to be held", is_held).await;
        }
        lab.clock.advance(Duration::from_hours(5 * 24));
        admin.ok("PATCH", "/routes/default", released).await;
        shop.wait_for_events("email.deferred", 1).await;
    }
}

#[tokio::test]
async fn a_relays_connections_grow_to_its_limit_and_a_direct_route_shares_its_limit_among_sites() {
    let (lab, relay) = (Lab::start().await, Mx::start().await);
    lab.dns.add("c.test", "MX", "10 mx.c.test");
    lab.dns.add("mx.c.test", "A", "127.0.0.1");
    let shop = lab.shop(&[]).await;
    let admin = shop.admin().await;
    admin.ok("PATCH", "/routes/default", json!({"max_connections": 2})).await;
    lab.mx.answer_after(Duration::from_millis(20));
    shop.send(
        (0..30).map(|number| format!("u{number}@{}.test", ["a", "c"][number % 2])).collect::<Vec<_>>(),
        json!({}),
    )
    .await;
    shop.wait_for_events("email.delivered", 30).await;
    assert_eq!(lab.mx.most_connections_at_once(), 2);

    admin.post("/routes", json!({"name": "relay", "url": relay.url(), "max_connections": 30})).await;
    admin.ok("PUT", "/routing", json!({"rules": [{"routes": ["relay"]}]})).await;
    relay.pause(Pause::BeforeAnswering);
    for _ in 0..4 {
        shop.send(many(50), json!({})).await;
    }
    relay.answer_after(Duration::from_millis(500));
    relay.resume();
    shop.wait_for_events("email.sent", 230).await;
    assert_eq!(relay.most_connections_at_once(), 30);
}

#[tokio::test]
async fn a_rate_holds_over_all_sites_of_a_direct_route() {
    let lab = Lab::start().await;
    lab.dns.add("c.test", "MX", "10 mx.c.test");
    lab.dns.add("mx.c.test", "A", "127.0.0.1");
    let shop = lab.shop(&[]).await;
    shop.admin().await.ok("PATCH", "/routes/default", json!({"rate": "1/h"})).await;
    shop.send(["anna@a.test", "boris@c.test", "vera@c.test"], json!({})).await;
    for count in 1..=3 {
        shop.wait_for_events("email.delivered", 2 * count - 1).await;
        shop.send("delivered@simulator.test", json!({})).await;
        shop.wait_for_events("email.delivered", 2 * count).await;
        assert_eq!(lab.mx.inbox().len(), count);
        lab.clock.advance(Duration::from_mins(61));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn limits_hold_across_nodes() {
    let (lab, relay, spare) = (Lab::on_postgres().await, Mx::start().await, Mx::start().await);
    let first = lab.shop(&[]).await;
    let nodes = [lab.node(&[]).await, lab.node(&[]).await, first];
    let main = json!({"name": "main", "url": relay.url(), "max_connections": 2, "daily_limit": 40});
    nodes[0].admin().await.route_all(main, &spare).await;
    let have_met = async || nodes.iter().all(|node| node.app.service.store.rank_among_nodes().1 == 3).then_some(());
    eventually("the nodes to meet", have_met).await;
    relay.answer_after(Duration::from_millis(20));
    for node in &nodes {
        node.send(many(20), json!({})).await;
    }
    nodes[0].wait_for_events("email.sent", 60).await;
    assert_eq!((relay.inbox().len(), spare.inbox().len(), relay.most_connections_at_once()), (40, 20, 2));
}

#[tokio::test]
async fn sources_take_turns_under_their_own_names_and_one_of_another_host_is_skipped() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let sources =
        [("127.0.0.21", "out1.shop.test"), ("192.0.2.1", "elsewhere.shop.test"), ("127.0.0.22", "out2.shop.test")];
    let given = sources.map(|(ip, hostname)| json!({"ip": ip, "hostname": hostname}));
    shop.admin().await.ok("PATCH", "/routes/default", json!({"sources": given})).await;
    shop.send(many(12), json!({})).await;
    shop.wait_for_events("email.delivered", 12).await;
    let mut seen: Vec<_> = lab.mx.inbox().into_iter().map(|mail| mail.client).collect();
    seen.sort();
    seen.dedup();
    assert_eq!(seen, ["127.0.0.21 out1.shop.test", "127.0.0.22 out2.shop.test"]);
    let records =
        shop.get(&format!("/domains/{}", text(&shop.list("/domains").await[0]["id"]))).await["records"].clone();
    assert_eq!(records[1]["value"], "v=spf1 ip4:127.0.0.21 a:elsewhere.shop.test ip4:127.0.0.22 ~all");
}

#[tokio::test]
async fn an_unknown_relay_elsewhere_never_fails_the_advised_spf() {
    let lab = Lab::start().await;
    lab.dns.add("out.hoster.test", "A", "127.0.0.9");
    let shop = lab.node(&[("RELAY_URL", "smtp://out.hoster.test:1")]).await;
    let domain = shop.post("/domains", json!({"name": "shop.test"})).await;
    let advice = text(&domain["records"][1]["value"]);
    assert_eq!(advice, "v=spf1 a:out.hoster.test ?all");
    for (published, problem) in [
        (advice, None),
        ("v=spf1 include:spf.hoster.test -all", None),
        (
            "v=spf1 a:mail.shop.test ~all",
            Some("the record allows only this host, but mail leaves through out.hoster.test"),
        ),
    ] {
        lab.dns.remove("bounces.shop.test");
        lab.dns.add("bounces.shop.test", "TXT", published);
        let checked = shop.post(&format!("/domains/{}/verify", text(&domain["id"])), json!({})).await;
        assert_eq!(checked["records"][1]["problem"].as_str(), problem, "{published}");
    }
}

#[tokio::test]
async fn a_mailboxs_server_gets_its_login_as_the_sender_and_the_domain_needs_only_its_key() {
    let lab = Lab::start().await;
    let relay = Mx::with_auth("orders@shop.test", "pw", crate::lab::mx::Tls::None).await;
    relay.at_mail("*", &["553 5.7.1 Sender address rejected: not owned by auth user"]);
    relay.at_mail("orders@shop.test", &["250 OK"]);
    lab.dns.add("smtp.yandex.ru", "A", "127.0.0.1");
    let shop = lab.node(&[("RELAY_URL", &format!("smtp://orders@shop.test:pw@smtp.yandex.ru:{}", relay.port()))]).await;
    let domain = shop.post("/domains", json!({"name": "shop.test"})).await;
    let records = domain["records"].as_array().unwrap();
    assert_eq!([&records[1]["name"], &records[1]["value"]], ["shop.test", "v=spf1 include:_spf.yandex.net ~all"]);
    lab.dns.publish(&json!({"records": [records[0]]}));
    assert_eq!(shop.post(&format!("/domains/{}/verify", text(&domain["id"])), json!({})).await["status"], "verified");

    assert_eq!(shop.admin().await.post("/routes/default/test", json!({})).await["ok"], true);
    shop.send("anna@a.test", json!({"headers": {"X-SES-CONFIGURATION-SET": "mute", "X-Order": "7"}})).await;
    let mail = relay.wait("anna@a.test").await;
    assert!(lab.dkim_passes(&mail).await && !relay.commands().concat().contains("NOTIFY"));
    assert_eq!([mail.header("X-SES-CONFIGURATION-SET"), mail.header("X-Order")], [None, Some("7".into())]);
}
