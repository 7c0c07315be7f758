//! `/stats` counts each recipient once, in any period and grouping, and outlives the mail.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use synapsea::store::keys::Permission;
use synapsea_core::id::EmailId;

use crate::lab::api::{Api, path_of, text};
use crate::lab::mx::Mx;
use crate::lab::node::Node;
use crate::lab::reporter::{dsn, feedback, report};
use crate::lab::{Lab, eventually};

const ALWAYS: &str = "since=2020-01-01T00:00:00Z";
const MEASURES: [&str; 10] =
    ["pending", "sent", "delivered", "bounced", "rejected", "expired", "not_sent", "complained", "opened", "clicked"];

/// A recipient as the feed and the list of emails tell of them.
struct Told {
    accepted_at: Timestamp,
    tag: Value,
    domain: Value,
    route: Value,
    measures: Vec<&'static str>,
}

async fn recount(shop: &Api) -> Vec<Told> {
    let mut events = Vec::new();
    for kind in ["sent", "delivered", "bounced", "rejected", "failed", "suppressed", "complained", "opened", "clicked"]
    {
        events.extend(shop.events(&format!("email.{kind}")).await.into_iter().map(|data| (kind, data)));
    }
    let emails = shop.get("/emails?limit=100").await;
    assert_eq!(emails["has_more"], false);
    let mut all = Vec::new();
    for email in emails["data"].as_array().unwrap() {
        for recipient in email["recipients"].as_array().unwrap() {
            let is_own = |data: &Value| {
                data["email_id"] == email["id"] && data["to"].as_array().unwrap().contains(&recipient["address"])
            };
            let find = |wanted| {
                events.iter().find(|(kind, data)| *kind == wanted && is_own(data) && data["machine"].is_null())
            };
            let outcome = match ["bounced", "rejected", "failed", "suppressed", "delivered"].into_iter().find_map(find)
            {
                Some(("failed", data)) if data["reason"] == "expired" => "expired",
                Some(("failed" | "suppressed", _)) => "not_sent",
                Some((kind, _)) => *kind,
                None if recipient["status"] == "canceled" => "not_sent",
                None if recipient["route"] == "relay" && find("sent").is_some() => "sent",
                None => "pending",
            };
            let reactions = ["complained", "opened", "clicked"].into_iter().filter(|kind| find(*kind).is_some());
            all.push(Told {
                accepted_at: text(&email["id"]).parse::<EmailId>().unwrap().created_at(),
                tag: email["tags"][0].clone(),
                domain: text(&email["from"]).rsplit('@').next().unwrap().trim_end_matches('>').into(),
                route: recipient["route"].clone(),
                measures: reactions.chain([outcome]).collect(),
            });
        }
    }
    all
}

async fn send_something(lab: &Lab, shop: &Node, relay: &Mx, random: &mut fastrand::Rng, number: usize) {
    let mut to = Vec::new();
    for place in 0..random.usize(1..4) {
        let simulated =
            random.choice(["delivered", "bounced", "rejected", "complained", "opened", "clicked", "failed"]);
        let (own, reply) = (format!("u{number}.{place}@{}.test", random.choice(['a', 'b']).unwrap()), random.u8(..8));
        let replies = ["550 5.1.1 No such user", "550 5.7.1 Listed by Spamhaus", "451 4.3.0 Try later"];
        for server in [&lab.mx, relay] {
            server.at_rcpt(&own, &[replies.get(usize::from(reply)).unwrap_or(&"250 OK")]);
        }
        to.push(match random.u8(..6) {
            0 => "listed@a.test".to_owned(),
            1 | 2 => format!("{}+{place}@simulator.test", simulated.unwrap()),
            _ => own,
        });
    }
    let mut fields = json!({"tags": &["чек", "=code", "news"][random.usize(..4)..], "html": "<a href=\"https://shop.test/\">Go</a>"});
    match random.u8(..10) {
        0 => fields["from"] = json!("hi@unverified.test"),
        1 | 2 => fields["expires_in"] = json!("10m"),
        3 => fields["scheduled_at"] = json!((lab.clock.now() + Duration::from_hours(random.u64(1..200))).to_string()),
        _ => {}
    }
    let sent = shop.send(to, fields).await;
    if random.u8(..5) == 0 {
        shop.request("POST", &format!("{}/cancel", path_of(&sent)), json!({})).await;
    }
    if let Some(mail) = random.choice([lab.mx.inbox(), relay.inbox()].concat()).filter(|_| random.bool()) {
        let late = match random.u8(..4) {
            0 => feedback("abuse", ""),
            1 => dsn(&mail.recipient, "delivered", "250 2.0.0 OK", ""),
            2 => dsn(&mail.recipient, "failed", "451 4.4.7 Gave up", ""),
            _ => dsn(&mail.recipient, "failed", "550 5.1.1 No such user", ""),
        };
        report(shop.app.addresses.inbound, &mail.return_path, &late).await;
    }
}

#[tokio::test]
async fn after_any_mixture_of_outcomes_the_numbers_are_those_of_a_recount() {
    let (lab, relay, mut random) = (Lab::start().await, Mx::start().await, fastrand::Rng::with_seed(19));
    let shop = lab.shop(&[("MAIL_RETRIES", "3h")]).await;
    let admin = shop.admin().await;
    admin.post("/routes", json!({"name": "relay", "url": relay.url()})).await;
    admin.ok("PUT", "/routing", json!({"rules": [{"to_domain": "b.test", "routes": ["relay"]}]})).await;
    shop.post("/suppressions", json!({"email": "listed@a.test"})).await;
    let start = lab.clock.now();
    for number in 0..90 {
        send_something(&lab, &shop, &relay, &mut random, number).await;
        lab.clock.advance(Duration::from_secs(random.choice([0, 0, 70, 400, 9000]).unwrap()));
    }
    let all = eventually("the total", async || {
        let all = recount(&shop).await;
        let total = shop.get(&format!("/stats?{ALWAYS}")).await["total"].clone();
        let agrees = |name: &&str| total[name] == all.iter().filter(|one| one.measures.contains(name)).count();
        let busy = format!(
            "SELECT COUNT(*) FROM mail_queue WHERE due_at <= {0} OR expires_at <= {0}",
            lab.clock.now().as_millisecond()
        );
        (lab.number(&busy).await == 0 && MEASURES.iter().all(agrees)).then_some(all)
    })
    .await;
    assert!(MEASURES.iter().all(|name| all.iter().any(|one| one.measures.contains(name))), "an outcome is missing");

    let length = lab.clock.now().duration_since(start).as_secs() as u64;
    for _ in 0..40 {
        let since = start + Duration::from_secs(random.u64(..length)) - Duration::from_hours(30 * random.u64(..2));
        let until = since + Duration::from_secs(random.choice([300, 2000, length, 2 * length]).unwrap());
        let zone = random.choice(["UTC", "Asia/Kathmandu", "America/St_Johns"]).unwrap();
        let group_by = random.choice(["day", "tag", "domain", "route"]).unwrap();
        let mut expected = BTreeMap::<(String, &str), i64>::new();
        for one in all.iter().filter(|one| (since..until).contains(&one.accepted_at)) {
            let key = match group_by {
                "day" => json!(TimeZone::get(zone).unwrap().to_datetime(one.accepted_at).date().to_string()),
                "tag" => one.tag.clone(),
                "domain" => one.domain.clone(),
                _ => one.route.clone(),
            };
            for measure in &one.measures {
                *expected.entry((key.to_string(), measure)).or_default() += 1;
            }
        }
        let period = format!("/stats?since={since}&until={until}&time_zone={zone}");
        let (stats, mut given) = (shop.get(&format!("{period}&group_by={group_by}")).await, BTreeMap::new());
        for row in stats["data"].as_array().unwrap() {
            given.extend(MEASURES.map(|name| ((row["key"].to_string(), name), row[name].as_i64().unwrap())));
        }
        given.retain(|_, count| *count != 0);
        assert_eq!(given, expected, "{period} by {group_by}");
        let by_provider = shop.get(&format!("{period}&group_by=provider")).await;
        assert_eq!(by_provider["total"], stats["total"], "{period}");
        assert!(by_provider["data"].as_array().unwrap().iter().all(|row| row["key"] != "(other)"), "{by_provider}");
    }
}

#[tokio::test]
async fn a_day_follows_the_clocks_of_its_zone_and_outlives_its_mail() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("RETENTION", "1d")]).await;
    // Berlin's clocks go back on the last Sunday of October, which so has 25 hours.
    for time in ["2100-10-30T21:50:00Z", "2100-10-30T22:10:00Z", "2100-10-31T22:50:00Z", "2100-10-31T23:10:00Z"] {
        lab.clock.advance(time.parse::<Timestamp>().unwrap().duration_since(lab.clock.now()).try_into().unwrap());
        let sent = shop.send("anna@a.test", json!({})).await;
        eventually("delivery", async || (shop.get(&path_of(&sent)).await["last_event"] == "delivered").then_some(()))
            .await;
    }
    lab.clock.advance(Duration::from_hours(100));
    lab.wait_for_rows(&[("emails", 0)]).await;
    let days = shop.list("/stats?since=2100-10-01T00:07:00Z&time_zone=Europe/Berlin").await;
    let days: Vec<_> = days.iter().map(|day| (text(&day["key"]), day["delivered"].as_i64().unwrap())).collect();
    assert_eq!(days, [("2100-10-30", 1), ("2100-10-31", 2), ("2100-11-01", 1)]);
    for wrong in [
        "time_zone=Mars/Olympus",
        "group_by=project",
        "group_by=week",
        "since=2030-01-02T00:00:00Z&until=2030-01-01T00:00:00Z",
    ] {
        assert_eq!(shop.status_of(&format!("/stats?{wrong}")).await, 422, "{wrong}");
    }
    let widest = "/stats?since=0001-01-01T00:00:00Z&until=9999-12-30T00:00:00Z&time_zone=Europe/Berlin";
    assert_eq!(shop.get(widest).await["total"]["delivery_rate"], 1.0);
}

#[tokio::test]
async fn a_tag_for_each_order_makes_no_more_than_a_thousand_keys_a_day() {
    let lab = Lab::start().await;
    let (shop, later) = (lab.node(&[]).await, "2200-01-01T00:00:00Z");
    lab.clock.advance(Duration::from_secs(86_400 - lab.clock.now().as_second().unsigned_abs() % 86_400));
    for hundred in 0..12 {
        let order =
            |n| crate::lab::api::email("delivered@simulator.test", json!({"tags": [format!("=order {hundred}.{n}")]}));
        shop.post("/emails/batch", (0..100).map(order).collect()).await;
    }
    let path = format!("/stats?{ALWAYS}&until={later}&group_by=tag");
    let stats =
        eventually("all", async || Some(shop.get(&path).await).filter(|it| it["total"]["delivered"] == 1200)).await;
    let rows = stats["data"].as_array().unwrap();
    let other = rows.last().unwrap();
    assert!(rows.len() <= 1001 && other["key"] == "(other)" && other["pending"] == 0, "{other}");
    assert_eq!(other["delivered"], 1201 - rows.len());
    assert!(lab.number("SELECT COUNT(DISTINCT key) FROM stats WHERE dimension = 1").await <= 1001);
    let csv = shop.request("GET", &format!("{path}&format=csv"), json!({})).await.text();
    assert!(csv.starts_with("\u{feff}tag,recipients,attempted,") && csv.contains("\r\n'=order 0.0,1,1,"), "{csv}");

    shop.project("other", Permission::Full).await.send("bounced@simulator.test", json!({})).await;
    let projects = shop.admin().await.list("/stats?group_by=project").await;
    assert_eq!(Vec::from_iter(projects.iter().map(|row| &row["recipients"])), [1200, 1]);
    assert_eq!(projects[0]["key"], shop.get("/project").await["id"]);
}
