//! Finding an email by what a support ticket holds.

use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use crate::lab::Lab;
use crate::lab::api::{Api, text};
use crate::lab::mailer::Client;

async fn found(shop: &Api, search: &str) -> Vec<Value> {
    let path = format!("/emails?search={}", String::from_iter(byte_serialize(search.as_bytes())));
    shop.list(&path).await.iter().map(|email| email["id"].clone()).collect()
}

#[tokio::test]
async fn any_spelling_of_an_address_a_subject_or_an_id_finds_it() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let wanted =
        shop.send("Anna.Petrova@xn--80a1acny.test", json!({"subject": "Счёт [№48151] 100%* ΟΔΟΣ (a\\b)?"})).await;
    shop.send("joanna.petrova@b.test", json!({"subject": "Счет-фактура"})).await;
    let mut client = Client::connect(shop.app.addresses.submission).await;
    client.log_in(&shop.key).await;
    client.submit(&["boris@b.test"], "From: a@shop.test\r\nMessage-ID: <7$x@app.test>\r\n\r\nHi\r\n").await;
    let [submitted, other, stored] = shop.list("/emails").await.try_into().unwrap();

    let (id, message_id) = (text(&wanted["id"]), text(&stored["message_id"]));
    for search in [
        id,
        &format!("250 Ok: queued as {id}."),
        message_id,
        &format!("Message-ID: {}", message_id.trim_matches(['<', '>'])),
        " ANNA.petrova@почта.test, ",
        "Анна Петрова <anna.petrova@почта.test>",
        "mailto:anna.petrova%40xn--80a1acny.test?subject=Hi",
        "@ПОЧТА.test",
        "petrova@почта.test",
        "СЧЕТ [№",
        "] 100%*",
        "οδος",
        "(A\\B)?",
    ] {
        assert_eq!(found(&shop, search).await, [id], "{search}");
    }
    assert_eq!(found(&shop, "счёт").await, [other["id"].clone(), wanted["id"].clone()]);
    for search in ["<7$x@app.test>", "7$x@app.test"] {
        assert_eq!(found(&shop, search).await, [submitted["id"].clone()], "{search}");
    }
    for search in ["a%a", "a_n", "*a", "an.a", "[a]", "^С", "\0"] {
        assert_eq!(found(&shop, search).await, Vec::<Value>::new(), "{search}");
    }
    let stranger = shop.project("other", synapsea::store::keys::Permission::Full).await;
    assert!(found(&stranger, id).await.is_empty() && found(&stranger, message_id).await.is_empty());
    for (filter, count) in [("from_domain=SHOP.test", 3), ("from_domain=a.test", 0), ("until=2020-01-01T00:00:00Z", 0)]
    {
        assert_eq!(shop.list(&format!("/emails?{filter}")).await.len(), count, "{filter}");
    }
}

#[tokio::test]
async fn a_search_for_a_part_stops_after_a_bounded_number_and_says_where() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let wanted = shop.send("needle@a.test", json!({})).await;
    lab.sql(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 30000)
        INSERT INTO emails (id, project_id, message_id, sender, sender_domain, subject, addressing, tags, metadata,
            track_opens, track_clicks, internal, size)
        SELECT id + n, project_id, '', sender, sender_domain, 'Hay', '{}', '[]', '{}', 0, 0, 0, 0 FROM emails, numbers",
    )
    .await;
    let first = shop.get("/emails?search=NEEDLE").await;
    assert!(first["data"] == json!([]) && first["has_more"] == true && first["searched_to"].is_string(), "{first}");
    let second = shop.get(&format!("/emails?search=NEEDLE&after={}", text(&first["cursor"]))).await;
    assert_eq!(
        [&second["data"][0]["id"], &second["has_more"], &second["cursor"]],
        [&wanted["id"], &json!(false), &json!(null)]
    );
    assert_eq!(found(&shop, "needle@a.test").await, [wanted["id"].clone()]);
}
