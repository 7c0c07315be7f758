//! Opens, clicks and unsubscribes, from the delivered copy to the event.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::lab::api::{Api, text};
use crate::lab::node::Node;
use crate::lab::{Lab, PUBLIC_URL, eventually};

const BROWSER: (&str, &str) = ("user-agent", "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0");
const ONE_LINK: &str = r#"<a href="https://shop.test/pay?o=7&amp;sig=a%2Bb%3D&copy=1#чек">Pay</a>"#;
const FOUR_LINKS: &str =
    "<a href=https://shop.test/1><a href=https://shop.test/2><a href=https://shop.test/3><a href=https://shop.test/4>";

/// The tracked links of the recipient's copy, and last its pixel.
async fn send_html(lab: &Lab, shop: &Api, to: &str, html: &str) -> Vec<String> {
    shop.send(to, json!({"html": html})).await;
    let raw = lab.mx.wait(to).await.raw;
    let html = mail_parser::MessageParser::new().parse(&raw).unwrap().body_html(0).unwrap().into_owned();
    html.split('"').filter(|piece| piece.starts_with(PUBLIC_URL)).map(str::to_owned).collect()
}

async fn unsubscribe_link(lab: &Lab, shop: &Api, to: &str, list: &str) -> String {
    shop.send(to, json!({"list": list})).await;
    let raw = String::from_utf8(lab.mx.wait(to).await.raw).unwrap();
    raw.split_once("List-Unsubscribe: <").unwrap().1.split('>').next().unwrap().replace("\r\n ", "")
}

/// A shutdown writes all visits, so the node that follows has every event that there will be.
async fn restarted(lab: &Lab, shop: Node) -> Node {
    shop.stop().await;
    lab.node(&[]).await
}

#[tokio::test]
async fn a_link_leads_to_its_exact_target_and_only_a_get_is_a_click() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let links = send_html(&lab, &shop, "anna@a.test", ONE_LINK).await;
    for method in ["HEAD", "GET"] {
        let answer = shop.visit(method, &links[0], &[BROWSER, ("x-forwarded-for", "192.0.2.1")]).await;
        assert_eq!(answer.status, 302);
        assert_eq!(answer.headers["location"], "https://shop.test/pay?o=7&sig=a%2Bb%3D&copy=1#%D1%87%D0%B5%D0%BA");
    }
    assert_eq!(shop.visit("HEAD", &links[1], &[BROWSER]).await.status, 200);
    let (cut, pixel_as_link) = (&links[0][..links[0].len() - 2], links[1].replace("/t/o/", "/t/c/"));
    for altered in [cut, &pixel_as_link, &format!("{}A", links[1]), &links[0].replace("/t/c/", "/t/u/")] {
        assert_eq!(shop.visit("GET", altered, &[BROWSER]).await.status, 404);
    }

    let shop = restarted(&lab, shop).await;
    let [click] = &shop.events("email.clicked").await[..] else { panic!("not one click") };
    assert_eq!(click["url"], "https://shop.test/pay?o=7&sig=a%2Bb%3D&copy=1#чек");
    assert_eq!([&click["to"][0], &click["user_agent"], &click["ip"]], ["anna@a.test", BROWSER.1, "127.0.0.1"]);
    assert_eq!(click.get("machine"), Some(&Value::Null));
    assert!(shop.events("email.opened").await.is_empty());
}

#[tokio::test]
async fn machines_are_flagged_and_replays_stop_at_the_cap_even_across_a_restart() {
    let lab = Lab::start().await;
    let mut shop = lab.shop(&[]).await;
    let pixel = send_html(&lab, &shop, "anna@a.test", "<p>Hello</p>").await.remove(0);
    for agent in ["Mozilla/5.0", "Mozilla/5.0 (via ggpht.com GoogleImageProxy)"] {
        for _ in 0..120 {
            let image = shop.visit("GET", &pixel, &[("user-agent", agent)]).await;
            assert!(image.body.starts_with(b"GIF89a") && image.headers["cache-control"] == "no-store");
        }
        shop = restarted(&lab, shop).await;
    }
    let machines: Vec<_> = shop.events("email.opened").await.iter().map(|open| open["machine"].clone()).collect();
    assert_eq!(machines, [vec![json!("apple_privacy"); 50], vec![Value::Null; 50]].concat());
}

#[tokio::test]
async fn a_burst_across_links_is_a_machine_and_a_click_after_it_is_a_person() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({"events": ["email.clicked"]})).await;
    let links = send_html(&lab, &shop, "anna@a.test", FOUR_LINKS).await;
    let click = async |link: &String| shop.visit("GET", link, &[BROWSER]).await;
    join_all(links[..4].iter().map(click)).await;
    lab.clock.advance(Duration::from_secs(2));
    hook.wait_for_posts(4).await;
    assert_ne!(shop.list("/emails").await[0]["last_event"], "clicked");
    join_all([&links[0], &links[0], &links[1]].map(click)).await;

    let shop = restarted(&lab, shop).await;
    let machines: Vec<_> =
        shop.wait_for_events("email.clicked", 7).await.iter().map(|it| it["machine"].clone()).collect();
    assert_eq!(machines, [vec![json!("burst"); 4], vec![Value::Null; 3]].concat());
    assert_eq!(shop.list("/emails").await[0]["last_event"], "clicked");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_burst_is_seen_across_nodes() {
    let lab = Lab::on_postgres().await;
    let nodes = [lab.shop(&[]).await, lab.node(&[]).await];
    let links = send_html(&lab, &nodes[0], "anna@a.test", FOUR_LINKS).await;
    join_all((0..4).map(|number| nodes[number % 2].visit("GET", &links[number], &[BROWSER]))).await;
    assert!(nodes[0].wait_for_events("email.clicked", 4).await.iter().all(|click| click["machine"] == "burst"));
}

#[tokio::test]
async fn an_answered_visit_survives_a_kill() {
    let lab = Lab::start().await;
    let mut shop = lab.server(&[]).await;
    shop.add_domain(&lab.dns, "shop.test").await;
    let links = send_html(&lab, &shop, "anna@a.test", FOUR_LINKS).await;
    let mut answered = 0;
    // On a busy machine a visitor may be answered before the commit, which is then no promise.
    eventually("quick answers", async || {
        let began = std::time::Instant::now();
        join_all([&links[0], &links[4]].map(|link| shop.visit("GET", link, &[BROWSER]))).await;
        answered += 1;
        (began.elapsed() < Duration::from_millis(250)).then_some(())
    })
    .await;
    shop.restart().await;
    for kind in ["email.clicked", "email.opened"] {
        shop.wait_for_events(kind, answered).await;
    }
}

#[tokio::test]
async fn visits_are_answered_during_an_outage_and_recorded_after_it() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let links = send_html(&lab, &shop, "anna@a.test", ONE_LINK).await;
    let unsubscribe = unsubscribe_link(&lab, &shop, "bob@a.test", "news").await;
    lab.sql("ALTER TABLE recipients RENAME TO away").await;
    assert_eq!(shop.visit("GET", &links[0], &[BROWSER]).await.status, 302);
    assert_eq!(shop.visit("GET", &links[1], &[BROWSER]).await.status, 200);
    assert_eq!(shop.visit("POST", &unsubscribe, &[]).await.status, 503);
    lab.sql("ALTER TABLE away RENAME TO recipients").await;

    for kind in ["email.clicked", "email.opened"] {
        shop.wait_for_events(kind, 1).await;
    }
    assert!(shop.list("/unsubscribes").await.is_empty());
}

#[tokio::test]
async fn the_visitor_is_shown_as_the_settings_allow_and_an_event_stays_small() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("TRUSTED_PROXIES", "127.0.0.1"), ("TRACKING_LISTEN", "127.0.0.1:0")]).await;
    let html = format!("<a href=https://shop.test/{}x>", "\u{1}".repeat(4000));
    let link = send_html(&lab, &shop, "anna@a.test", &html).await.remove(0);
    let public = Api::new(format!("http://{}", shop.app.addresses.tracking.unwrap()), shop.key.clone());
    assert_eq!(public.request("GET", "/emails", json!({})).await.status, 404);
    let agent = "\"".repeat(40_000);
    let headers = [("user-agent", &*agent), ("x-forwarded-for", "198.51.100.1, 192.0.2.1")];
    public.visit("GET", &link, &headers).await;
    shop.stop().await;
    let shop = lab.node(&[("HIDE_VISITORS", "true")]).await;
    shop.visit("GET", &link, &[("user-agent", "curl/8")]).await;

    let clicks = restarted(&lab, shop).await.events("email.clicked").await;
    assert!(clicks[0]["ip"] == "192.0.2.1" && clicks[0].to_string().len() < 14_000);
    assert_eq!((clicks[1].get("ip"), clicks[1].get("user_agent")), (None, None));
    assert_eq!(clicks[1]["machine"], "scanner");
}

#[tokio::test]
async fn only_a_post_unsubscribes_from_one_list_and_it_works_again_after_an_undo() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let link = unsubscribe_link(&lab, &shop, "anna@a.test", "<b>news").await;
    let status = async |fields| text(&shop.send("anna@a.test", fields).await["status"]).to_owned();
    let page = shop.visit("GET", &link, &[("accept-language", "de, en;q=0.5, ru-RU;q=0.8")]).await.text();
    assert!(page.contains("«&lt;b&gt;news»") && page.contains(r#"<form method="post">"#), "{page}");
    assert_eq!(status(json!({"list": "<b>news"})).await, "queued");

    for round in 1..=2 {
        for answer in join_all([(); 3].map(|()| shop.visit("POST", &link, &[]))).await {
            assert!(answer.status == 200 && answer.text().contains("You are unsubscribed"));
        }
        assert_eq!(shop.events("email.unsubscribed").await.len(), round);
        assert_eq!(status(json!({"list": "<b>news"})).await, "failed");
        assert_eq!([status(json!({"list": "offers"})).await, status(json!({})).await], ["queued", "queued"]);
        assert!(!shop.is_suppressed("anna@a.test").await);
        assert_eq!(shop.list("/unsubscribes?email=ANNA@a.test").await[0]["list"], "<b>news");

        assert_eq!(shop.request("DELETE", "/unsubscribes/anna@a.test?list=offers", json!({})).await.status, 404);
        shop.ok("DELETE", "/unsubscribes/anna@a.test?list=%3Cb%3Enews", json!({})).await;
        assert_eq!(status(json!({"list": "<b>news"})).await, "queued");
    }
}

#[tokio::test]
async fn links_outlive_their_email() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let links = send_html(&lab, &shop, "anna@a.test", ONE_LINK).await;
    let unsubscribe = unsubscribe_link(&lab, &shop, "bob@a.test", "news").await;
    shop.stop().await;
    lab.sql("DELETE FROM recipients; DELETE FROM emails").await;

    let shop = lab.node(&[]).await;
    assert_eq!(shop.visit("GET", &links[0], &[BROWSER]).await.status, 302);
    assert_eq!(shop.visit("POST", &unsubscribe, &[]).await.status, 200);
    assert_eq!(shop.send("bob@a.test", json!({"list": "news"})).await["status"], "failed");
    let [event] = &shop.events("email.unsubscribed").await[..] else { panic!("not one event") };
    assert_eq!([&event["to"][0], &event["list"], &event["subject"]], ["bob@a.test", "news", ""]);

    shop.ok("DELETE", "/recipients/bob@a.test", json!({})).await;
    assert!(shop.events("email.unsubscribed").await.is_empty());
}

#[tokio::test]
async fn a_login_code_overtakes_a_queued_newsletter() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("PROVIDER_LIMITS", "*=1/m")]).await;
    shop.send("first@a.test", json!({})).await;
    lab.mx.wait("first@a.test").await;
    let readers: Vec<_> = (0..20).map(|number| format!("reader{number}@a.test")).collect();
    shop.send(readers, json!({"list": "news"})).await;
    shop.send("code@a.test", json!({})).await;

    lab.clock.advance(Duration::from_secs(61));
    let next = eventually("the next mail", async || lab.mx.inbox().get(1).cloned()).await;
    assert_eq!(next.recipient, "code@a.test");
}
