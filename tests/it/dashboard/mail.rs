//! The overview, emails, domains, the stop-list and keys.

use std::time::Duration;

use serde_json::json;

use super::*;
use crate::lab::Lab;
use crate::lab::api::{email, text};

const LETTER: &str = r#"<meta http-equiv="refresh" content="0; url=https://a.test/"><link rel="preconnect" href="https://a.test">
    <p>Спасибо за покупку</p><img src="https://a.test/remote.png"><img src="cid:logo"><a href="https://shop.test/pay">Pay</a>"#;

#[tokio::test]
async fn the_overview_counts_by_period_and_provider_and_warns_of_bounces() {
    let lab = Lab::start().await;
    let node = lab.shop(&[]).await;
    let owner = Person::owner(&node).await;
    let send = async |name: &str, count, domain: &str| {
        node.send(Vec::from_iter((0..count).map(|number| format!("{name}+{number}@{domain}"))), json!({})).await;
    };
    for (name, count) in [("delivered", 50), ("opened", 44), ("bounced", 6)] {
        send(name, count, "simulator.test").await;
    }
    for figure in ["Delivered <b>94</b>", "Opened <b>44</b>", "No such mailbox <b>6</b>"] {
        assert!(!owner.wait_for("", figure).await.contains("of your mail bounces"));
    }
    for (name, count, domain) in [("anna", 50, "a.test"), ("bob", 46, "a.test"), ("eve", 4, "nowhere.test")] {
        send(name, count, domain).await;
    }
    owner.wait_for("", "4.0% of your mail bounces").await;

    lab.clock.advance(Duration::from_hours(48));
    let later = (lab.clock.now() + Duration::from_hours(1)).to_string();
    node.send(vec!["anna@a.test", "bob@a.test"], json!({"scheduled_at": later})).await;
    assert!(owner.page("?period=month").await.contains("Delivered <b>190</b>"));
    let page = owner.page("?period=day").await;
    assert!(!page.contains("Delivered <b>190</b>") && !page.contains("of your mail bounces"));
    assert_eq!(between(between(&page, "status=scheduled", "</a>"), "<strong>", "<"), "1");
}

#[tokio::test]
async fn the_overview_says_when_a_relay_never_reports() {
    let lab = Lab::start().await;
    let node = lab.shop(&[("RELAY_URL", &format!("smtp://127.0.0.1:{}", lab.mx.port()))]).await;
    let owner = Person::owner(&node).await;
    assert!(!owner.page("").await.contains("RELAY_DELIVERED"));
    node.send(Vec::from_iter((0..10).map(|number| format!("user{number}@a.test"))), json!({})).await;
    owner.wait_for("", "The relay has taken mail and reported nothing").await;
    assert!(!owner.page("/routes/default").await.contains("Routes"));
}

#[tokio::test]
async fn an_email_is_found_explained_and_previewed_without_an_open() {
    let lab = Lab::start().await;
    let node = lab.shop(&[]).await;
    let (owner, hook) = (Person::owner(&node).await, node.hook(json!({})).await);
    lab.mx.at_rcpt("gone@b.test", &["550 5.1.1 Нет такого ящика: no such user"]);
    let logo = json!([{"filename": "лого.png", "content": "aGk=", "content_id": "logo"}]);
    let sent = node
        .send(vec!["Anna@a.test", "gone@b.test"], json!({"html": LETTER, "tags": ["чек"], "attachments": logo}))
        .await;
    let (id, path) = (text(&sent["id"]), format!("/emails/{}", text(&sent["id"])));
    node.deliveries(&hook, "delivered", 3).await;
    owner
        .act(
            "/emails",
            &[("from", "a@shop.test"), ("to", "delivered@simulator.test"), ("subject", "By hand"), ("text", "<b>")],
        )
        .await;

    for query in ["q=anna%40A.test", &format!("q={id}"), "tag=%D1%87%D0%B5%D0%BA", "status=bounced"] {
        let page = owner.page(&format!("/emails?{query}")).await;
        assert!(page.contains(&path) && !page.contains("By hand"), "{query}");
    }
    assert!(owner.page("/emails?until=2025-01-01").await.contains("Nothing found"));
    assert_eq!(owner.get(&format!("{}/emails?since=yesterday", owner.base)).await.status, 422);

    let page = owner.page(&path).await;
    assert!(page.contains("550 5.1.1 Нет такого ящика") && page.contains("Ask the user for another address"));
    assert_eq!((page.matches("/deliveries/dl_").count(), between(&page, "sandbox=\"", "\"")), (3, ""));
    let preview = owner.get(&format!("{}{path}/preview", owner.base)).await;
    let (policy, html) = (preview.headers["content-security-policy"].to_str().unwrap(), preview.text());
    assert!(
        policy.starts_with("default-src 'none'") && policy.contains("sandbox") && !policy.contains("allow-scripts")
    );
    assert!(html.contains("Спасибо за покупку") && html.contains("data:image/png;base64,aGk="));
    assert!(!html.contains("a.test") && !html.contains("/t/") && !html.contains("href=\"http"), "{html}");
    // Only the signature differs, since it holds the time at which it was made.
    let (source, received) = (owner.page(&format!("{path}/source")).await, lab.mx.wait("Anna@a.test").await.raw);
    assert!(received.ends_with(source.split_once("\r\nFrom: ").unwrap().1.as_bytes()));
    assert_eq!(owner.page(&format!("{path}/files/0")).await, "hi");
}

#[tokio::test]
async fn in_development_a_link_signs_in_and_the_inbox_has_the_recipients_links() {
    let lab = Lab::start().await;
    let node = lab.node(&[("DEV", "true")]).await;
    let developer = Person::developer(&node).await;

    let sent = node.send("anna@a.test", json!({"html": LETTER})).await;
    let html = developer.page(&format!("/emails/{}/preview", text(&sent["id"]))).await;
    assert!(between(&html, "<a href=\"", "\"").starts_with("https://links.shop.test/t/c/"));
    assert!(html.contains("Спасибо за покупку") && !html.contains("/t/o/"), "{html}");
}

#[tokio::test]
async fn a_watched_domain_is_verified_when_its_records_appear() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let owner = Person::owner(&node).await;
    assert!(owner.act("/domains", &[("name", "магазин.test")]).await.contains("_dmarc.xn--80aairftm.test"));
    assert!(owner.refusal("/domains", &[("name", "xn--80aairftm.test")]).await.contains("already"));
    let path = format!("/domains/{}", text(&node.list("/domains").await[0]["id"]));
    assert!(owner.act(&format!("{path}/check"), &[]).await.contains("Not found"));

    lab.dns.publish(&node.get(&path).await);
    lab.clock.advance(Duration::from_secs(11));
    let refresh = [("x-requested-with", "fetch")];
    assert!(
        owner
            .request("GET", &format!("{}{path}", owner.base), &refresh, String::new())
            .await
            .text()
            .contains(">Verified<")
    );
    owner.act(&path, &[("clicks", "on")]).await;
    let domain = node.get(&path).await;
    assert_eq!([&domain["open_tracking"], &domain["click_tracking"]], [false, true]);
}

#[tokio::test]
async fn the_stop_list_is_searched_changed_imported_and_exported() {
    let lab = Lab::start().await;
    let node = lab.shop(&[]).await;
    let owner = Person::owner(&node).await;
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 No such user here"]);
    node.send("gone@a.test", json!({})).await;
    owner.wait_for("/stop-list", "550 5.1.1 No such user here").await;
    owner.act("/stop-list", &[("address", "anna.k@a.test")]).await;

    let (csrf, file) = (owner.csrf().await, "name;email\nБорис;boris@b.test\nnobody;\nАнна;Anna.K@a.test\n");
    let import = async |query: &str| {
        let path = format!("{}/stop-list/import{query}", owner.base);
        owner.request("POST", &path, &[("x-csrf-token", &csrf)], file.into()).await
    };
    let preview = import("").await.text();
    let expected = ["Import 1 new address", "Already on the list: 1", "Row 3", "nobody"];
    assert!(expected.iter().all(|words| preview.contains(words)), "{preview}");
    assert!(!node.is_suppressed("boris@b.test").await);
    assert!(owner.get(location(&import("?confirmed=true").await)).await.text().contains("1 address imported"));
    for (query, rows) in
        [("", 3), ("q=Anna.k", 1), ("q=a.test", 2), ("q=%40b.test", 1), ("origin=bounce", 1), ("q=x", 0)]
    {
        assert_eq!(
            owner.page(&format!("/stop-list?{query}")).await.matches(r#"name="scope""#).count(),
            rows,
            "{query}"
        );
    }
    assert_eq!(owner.page("/stop-list/export").await.lines().count(), 4);

    assert!(owner.act("/stop-list/remove-domain", &[("domain", "a.test")]).await.contains("1 address removed"));
    owner.act("/stop-list/remove", &[("address", "boris@b.test"), ("scope", "")]).await;
    assert_eq!(
        Vec::from_iter(node.list("/suppressions").await.iter().map(|entry| text(&entry["email"]))),
        ["anna.k@a.test"]
    );
}

#[tokio::test]
async fn a_key_is_shown_once_keeps_to_its_permission_and_is_revoked() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let owner = Person::owner(&node).await;
    let page = owner.act("/keys", &[("name", "shop"), ("permission", "send_only")]).await;
    let shop = node.with_key(revealed(&page));
    assert!(!owner.page("/keys").await.contains(&shop.key));
    shop.send("delivered@simulator.test", json!({})).await;
    assert_ne!(shop.request("GET", "/emails", json!({})).await.status, 200);

    owner.act(&format!("/keys/{}/revoke", between(&page, "/keys/", "/")), &[]).await;
    assert_eq!(shop.request("POST", "/emails", email("delivered@simulator.test", json!({}))).await.status, 401);
}
