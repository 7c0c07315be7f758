//! The pages say what is so, and what they hold can be found and read.

use std::process::Command;
use std::time::Duration;

use serde_json::json;

use super::*;
use crate::lab::api::text;
use crate::lab::endpoint::Answer;
use crate::lab::furnished::Furnished;
use crate::lab::mailer::Client;
use crate::lab::process::{free_port, run};
use crate::lab::{Lab, PUBLIC_URL};

async fn in_russian(person: &Person, path: &str) -> String {
    person.request("GET", &format!("{}{path}", person.base), &[("accept-language", "ru")], String::new()).await.text()
}

#[tokio::test]
async fn after_a_long_outage_all_failed_events_are_offered_and_a_delivered_one_stays_so() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1ms")]).await;
    let (owner, hook) = (Person::owner(&node).await, node.hook(json!({"events": ["email.sent"]})).await);
    hook.answer_with(|_| Answer::Body(500, String::new()));
    for count in 1..=3 {
        node.send("delivered@simulator.test", json!({})).await;
        node.deliveries(&hook, "failed", count).await;
        lab.clock.advance(Duration::from_hours(20));
    }
    hook.answer_with(|_| Answer::Body(200, String::new()));
    node.send("delivered@simulator.test", json!({})).await;
    let delivered = node.deliveries(&hook, "delivered", 1).await.remove(0);
    assert!(owner.page("/webhooks").await.contains("Has undelivered events"));
    assert!(owner.page("").await.contains("some events were never delivered"));
    let page = owner.page(&hook.path).await;
    assert!(page.contains("3 events were never delivered") && page.contains(r#"name="since">"#));
    assert!(owner.act(&format!("{}/recover", hook.path), &[]).await.contains("3 events are queued"));
    node.deliveries(&hook, "delivered", 4).await;

    hook.answer_with(|_| Answer::Body(500, String::new()));
    node.ok("PATCH", &hook.path, json!({"headers": {"X-Later": "1"}})).await;
    let path = format!("/deliveries/{}", text(&delivered["id"]));
    owner.act(&format!("{path}/retry"), &[]).await;
    let page = owner.wait_for(&path, "attempt-3").await;
    assert!(page.contains("badge delivered") && page.to_lowercase().matches("x-later:</span>").count() == 2);

    node.ok("PATCH", &hook.path, json!({"status": "paused"})).await;
    let page = owner.act(&format!("{}/test", hook.path), &[]).await;
    assert!(page.contains("when the endpoint is resumed") && !page.contains("on its way"));
}

#[tokio::test]
async fn deliveries_are_found_by_recipient_event_and_standing_and_their_errors_are_in_russian() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[("WEBHOOK_RETRIES", "1h")]).await;
    let (owner, hook) = (Person::owner(&shop).await, shop.hook(json!({"events": ["email.sent"]})).await);
    shop.ok("PATCH", &hook.path, json!({"endpoint": format!("http://127.0.0.1:{}/", free_port())})).await;
    lab.dns.add("xn--80a1acny.test", "MX", "10 mx.lab.test");
    let sent = shop.send(json!(["anna@xn--80a1acny.test", "boris@a.test"]), json!({})).await;
    let rows = async |query: &str| owner.page(&format!("{}?{query}", hook.path)).await.matches("class=\"row\"").count();
    eventually("both attempts", async || (rows("status=retrying").await == 2).then_some(())).await;
    shop.ok("PATCH", &hook.path, json!({"status": "paused"})).await;
    shop.send("boris@a.test", json!({})).await;
    let newest = shop.deliveries(&hook, "pending", 3).await.remove(0);
    for (query, count) in
        [("status=retrying", 2), ("q=Boris@a.test", 2), ("q=boris@a.test&status=retrying", 1), ("q=bor", 0)]
    {
        assert_eq!(rows(query).await, count, "{query}");
    }
    assert_eq!(rows(&format!("q={}", text(&newest["event_id"]))).await, 1);
    let found = shop.list(&format!("{}/deliveries?search={}", hook.path, text(&sent["id"]))).await;
    assert_eq!(found.len(), 2);

    let page = in_russian(&owner, &format!("/deliveries/{}", text(&found[0]["id"]))).await;
    assert!(page.contains("этот порт никто не слушает") && !page.contains("refused"));
    for path in ["/emails", &hook.path, &format!("/emails/{}", text(&sent["id"]))] {
        assert!(in_russian(&owner, path).await.contains(">anna@почта.test"), "{path}");
    }
}

#[tokio::test]
#[ignore = "needs curl"]
async fn the_curl_line_asks_for_custom_headers_and_tries_both_secrets() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (owner, hook) =
        (Person::owner(&node).await, node.hook(json!({"headers": {"X-Team": "one"}, "events": ["email.sent"]})).await);
    node.send("delivered@simulator.test", json!({})).await;
    let delivery = node.deliveries(&hook, "delivered", 1).await.remove(0);
    let secret = revealed(&owner.act(&format!("{}/rotate", hook.path), &[]).await).to_owned();
    hook.answer_with(move |post| Answer::Body(if post.is_signed_with(&secret) { 200 } else { 401 }, String::new()));
    let page = owner.page(&format!("/deliveries/{}", text(&delivery["id"]))).await;
    for value in ["", "two"] {
        let mut shell = Command::new("sh");
        shell.env("no_proxy", "*").env("HEADER_X_TEAM", value);
        shell.args(["-c", &htmlize::unescape(between(&page, "data-live hidden>", "</pre>"))]);
        assert_eq!(run(shell).await.0, !value.is_empty());
    }
    assert_eq!(hook.posts().pop().unwrap().header("x-team"), "two");
}

#[tokio::test]
async fn the_stop_list_finds_both_readings_keeps_its_search_and_links_only_to_what_is_there() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let owner = Person::owner(&shop).await;
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 No such user"]);
    shop.send("gone@a.test", json!({})).await;
    owner.wait_for("/stop-list", "View email").await;
    assert!(owner.act("/stop-list", &[("address", "gone@a.test")]).await.contains("Now it is blocked by hand"));
    assert!(owner.act("/stop-list", &[("address", "gone@a.test")]).await.contains("already"));
    lab.clock.advance(Duration::from_hours(29 * 24));
    shop.stop().await;
    let shop = lab.node(&[("RETENTION", "1d")]).await;
    let owner = Person { api: shop.api.clone(), ..owner };
    assert!(!owner.wait_for("/stop-list", "no longer kept").await.contains("View email"));

    for address in ["anna.ru@b.test", "olga@anna.ru"] {
        owner.act("/stop-list", &[("address", address)]).await;
    }
    for path in ["/stop-list?q=anna.ru", "/stop-list/export?q=anna.ru"] {
        let found = owner.page(path).await;
        assert!(
            found.contains("anna.ru@b.test") && found.contains("olga@anna.ru") && !found.contains("gone@"),
            "{path}"
        );
    }
    let list = format!("{}/stop-list?q=anna.ru", owner.base);
    let referrer = format!("{}{list}", shop.url);
    let remove = format!("{}/stop-list/remove", owner.base);
    assert_eq!(
        location(&owner.post_with(&remove, &[("referer", &referrer)], &[("address", "olga@anna.ru")]).await),
        list
    );
    assert_eq!(location(&owner.get(&list.replace('?', "/?")).await), list);
    assert_eq!(location(&owner.get(&format!("{}/", owner.base)).await), owner.base);

    let (csrf, import) = (owner.csrf().await, format!("{}/stop-list/import", owner.base));
    let headers = [("x-csrf-token", &*csrf), ("x-requested-with", "fetch"), ("accept-language", "ru")];
    let refusal = owner.request("POST", &import, &headers, "a,b\nx@a.test,y@a.test\n".into()).await;
    assert!(refusal.text().contains("«Столбец»") && refusal.headers["x-field"] == "column", "{refusal:?}");
    let preview = owner.request("POST", &import, &headers, "x@a.test\nnobody\n".into()).await;
    assert!(preview.text().contains("не адрес электронной почты"), "{preview:?}");
}

#[tokio::test]
async fn settings_promise_no_alert_that_cannot_leave_and_invitations_say_what_they_are() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let owner = Person::owner(&node).await;
    assert!(owner.page("/settings").await.contains("No alert can be sent"));
    node.add_domain(&lab.dns, "shop.test").await;
    let page = owner.act("/settings/invitations", &[("role", "owner"), ("invitee", "Accounts")]).await;
    assert!(!page.contains("No alert") && !page.contains("every project") && page.contains("<strong>Accounts<"));
    let link = revealed(&page).strip_prefix(PUBLIC_URL).unwrap();
    assert!(Person::stranger(&node).get(link).await.text().contains("Join as an owner"));
}

#[tokio::test]
async fn an_unmatched_report_is_decoded_and_can_be_downloaded() {
    let lab = Lab::start().await;
    let shop = Furnished::start(&lab).await;
    let html = format!("<p>{}</p><a href=\"https://a.test/confirm?id=1\">Подтвердить</a>", "word ".repeat(3000));
    let encoded = data_encoding::BASE64_MIME.encode(html.as_bytes());
    let letter = format!(
        "Subject: Confirm\r\nContent-Type: text/html; charset=utf-8\r\nContent-Transfer-Encoding: base64\r\n\r\n{encoded}"
    );
    let mut provider = Client::connect(shop.node.app.addresses.inbound).await;
    provider.expect(&[("", "220"), ("EHLO mx.lab.test\r\n", "250")]).await;
    provider.submit(&["fbl@bounces.shop.test"], letter).await;
    let page = shop.owner.page("/stop-list/reports").await;
    assert!(page.contains("Подтвердить") && page.contains("https://a.test/confirm?id=1"));
    let id = between(&page, "/stop-list/reports/", "\"");
    assert!(shop.owner.page(&format!("/stop-list/reports/{id}")).await.contains(encoded.trim()));
}
