//! What holds for the API as a whole: refusals, paging, keys and the borders of projects.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::lab::api::{email, text};

#[tokio::test]
async fn a_bad_email_is_refused_by_its_field_and_nothing_is_stored() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let many: Vec<String> = (0..50).map(|n| format!("u{n}@b.test")).collect();
    let faults = [
        ("from", json!("nobody")),
        ("from", json!("a@shop.test\r\nBcc: x@b.test")),
        ("to", json!([])),
        ("to", json!(7)),
        ("to", json!(["a@a.test, b@a.test"])),
        ("cc", json!(many)),
        ("bcc", json!(["a\0@a.test"])),
        ("reply_to", json!("@")),
        ("subject", json!(null)),
        ("subject", json!("я".repeat(513))),
        ("subject", json!("a\r\nBcc: x@b.test")),
        ("text", json!(null)),
        ("headers", json!({"X-Note": "a\r\nBcc: x@b.test"})),
        ("headers", json!({"X\nBcc": "x@b.test"})),
        ("attachments", json!([{"filename": "a", "content": "not base64!"}])),
        ("attachments", json!([{"filename": "a", "content": [256]}])),
        ("attachments", json!([{"filename": "a", "path": "https://shop.test/a"}])),
        ("attachments", json!([{"filename": "a", "content": {}}])),
        ("tags", json!([""])),
        ("tags", json!(["я".repeat(1025)])),
        ("tags", json!([{"name": "kind"}])),
        ("metadata", json!([1])),
        ("metadata", json!({"a": "x".repeat(4096)})),
        ("list", json!("*")),
        ("track", json!({"open": true})),
        ("scheduled_at", json!("in 1 hour")),
        ("htlm", json!("<p>")),
    ];
    for (field, value) in faults {
        let refusal = node.request("POST", "/emails", email("anna@a.test", json!({field: value}))).await;
        let problem = refusal.json();
        assert_eq!((refusal.status, &problem["statusCode"]), (422, &json!(422)), "{field}: {problem}");
        assert!(text(&problem["message"]).contains(&format!("`{field}")), "{field}: {problem}");
    }
    for body in [&b""[..], b"{", b"[]", b"\xff", b"{} {}", &[b'['; 100_000]] {
        assert!([400, 422].contains(&node.call("POST", "/emails", &[], body.to_vec()).await.status));
    }
    assert!(node.list("/emails").await.is_empty() && node.list("/events").await.is_empty());
}

#[tokio::test]
async fn a_misspelled_parameter_is_refused_with_the_right_ones() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    for (method, path, advice) in [
        ("GET", "/events?limit=5&cursor=ev_1", "`after`"),
        ("GET", "/suppressions?email=anna@a.test", "`search`"),
        ("DELETE", "/suppressions?domain=a.test&orgin=manual", "`origin`"),
        ("POST", "/emails?dry_run=1", "takes none"),
    ] {
        let refusal = node.request(method, path, email("anna@a.test", json!({}))).await;
        assert!(refusal.status == 422 && refusal.text().contains(advice), "{path}: {refusal:?}");
    }
}

#[tokio::test]
async fn the_largest_event_is_under_64_kb() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let hook = node.hook(json!({})).await;
    let everyone: Vec<String> = (10..60).map(|n| format!("{n}{}@{}.test", "я".repeat(31), "я".repeat(46))).collect();
    let fields = json!({
        "from": format!("{} <a@shop.test>", "🧾".repeat(240)), "subject": "я".repeat(512),
        "tags": vec!["\""; 2048], "metadata": {"a": "я".repeat(2044)},
    });
    node.send(everyone.clone(), fields).await;
    hook.wait("email.failed", &everyone[49]).await;
    assert!((40_000..64_000).contains(&hook.posts()[0].body.len()), "{}", hook.posts()[0].body.len());
}

#[tokio::test]
async fn a_list_is_paged_both_ways_and_filtered() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let mut ids = Vec::new();
    for n in 0..5 {
        ids.insert(
            0,
            node.send(format!("u{n}@simulator.test"), json!({"tags": [format!("т{}", n % 2)]})).await["id"].clone(),
        );
    }
    let page = async |query: String| {
        let page = node.get(&format!("/emails?{query}")).await;
        let found: Vec<Value> = page["data"].as_array().unwrap().iter().map(|email| email["id"].clone()).collect();
        (found, page["has_more"] == true)
    };
    assert_eq!(page("limit=2".into()).await, (ids[..2].to_vec(), true));
    assert_eq!(page(format!("after={}", text(&ids[1]))).await, (ids[2..].to_vec(), false));
    assert_eq!(page(format!("limit=2&before={}", text(&ids[3]))).await, (ids[1..3].to_vec(), true));
    assert_eq!(page("tag=%D1%821".into()).await.0, [ids[1].clone(), ids[3].clone()]);
    assert_eq!(page("to=U4@simulator.test&tag=%D1%820".into()).await.0, ids[..1]);
    for query in ["limit=0", "limit=101", "limit=x", "after=x", "status=x"] {
        let refusal = node.request("GET", &format!("/emails?{query}"), json!({})).await;
        assert!(refusal.status == 422 && refusal.text().contains(&query[..5]), "{refusal:?}");
    }
}
