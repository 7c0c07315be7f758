//! The event feed and its cursor.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use synapsea::store::keys::Permission;

use crate::lab::api::{Api, text};
use crate::lab::endpoint::Post;
use crate::lab::{Lab, eventually};

/// Follows the cursor until it has given `count` events.
async fn read(api: &Api, query: &str, count: usize) -> Vec<Value> {
    let (mut events, mut after) = (Vec::new(), String::new());
    eventually(&format!("{count} events"), async || {
        let page = api.get(&format!("/events?wait=1&{query}{after}")).await;
        events.extend(page["data"].as_array().unwrap().clone());
        after = format!("&after={}", text(&page["cursor"]));
        (events.len() >= count).then_some(())
    })
    .await;
    events
}

async fn nothing_is_skipped_or_repeated(nodes: &[&Api]) {
    let hook = nodes[0].hook(json!({})).await;
    let write = async |writer: usize| {
        for _ in 0..10 {
            nodes[writer % nodes.len()].send("delivered@simulator.test", json!({})).await;
        }
    };
    let (_, events) = tokio::join!(join_all((0..12).map(write)), read(nodes[0], "limit=17", 240));

    assert!(events.len() == 240 && events.is_sorted_by(|a, b| text(&a["id"]) < text(&b["id"])));
    let posted: BTreeSet<_> =
        hook.wait_for_posts(240).await.iter().map(Post::event).map(|one| one.to_string()).collect();
    assert_eq!(events.iter().map(Value::to_string).collect::<BTreeSet<_>>(), posted);
}

#[tokio::test]
async fn a_reader_keeps_up_with_concurrent_writers() {
    let lab = Lab::start().await;
    nothing_is_skipped_or_repeated(&[&lab.node(&[]).await.api]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_reader_keeps_up_with_writers_on_two_nodes() {
    let lab = Lab::on_postgres().await;
    nothing_is_skipped_or_repeated(&[&lab.node(&[]).await.api, &lab.node(&[]).await.api]).await;
}

#[tokio::test]
async fn filters_and_pages_keep_to_the_project() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let other = node.project("other", Permission::Full).await;
    other.send("bounced@simulator.test", json!({})).await;
    let opened = node.send("opened@simulator.test", json!({})).await;
    read(&node, "", 3).await;
    node.send("bounced@simulator.test", json!({})).await;
    read(&node, "", 4).await;

    let types =
        |events: Vec<Value>| events.iter().map(|event| text(&event["type"])[6..].to_owned()).collect::<Vec<_>>();
    assert_eq!(types(node.list("/events").await), ["sent", "delivered", "opened", "bounced"]);
    assert_eq!(types(read(&node, "limit=1&type=email.bounced,email.sent", 2).await), ["sent", "bounced"]);
    let of_email = format!("/events?email_id={}", text(&opened["id"]));
    assert_eq!(types(node.list(&of_email).await), ["sent", "delivered", "opened"]);
    assert!(other.list(&of_email).await.is_empty());
    assert_eq!(node.get("/events?limit=3").await["has_more"], true);
    assert_eq!(node.get("/events?limit=4").await["has_more"], false);
}

#[tokio::test]
async fn a_long_poll_ends_with_the_first_wanted_event_or_with_the_node() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    node.send("bounced@simulator.test", json!({})).await;
    read(&node, "", 1).await;
    let now = node.get("/events?after=now").await;
    assert_eq!(now["data"], json!([]));

    let poll = format!("/events?wait=50&type=email.bounced&after={}", text(&now["cursor"]));
    let send = async {
        node.send("delivered@simulator.test", json!({})).await;
        read(&node, "", 3).await;
        node.send("bounced@simulator.test", json!({})).await
    };
    let (events, sent) = tokio::join!(node.list(&poll), send);
    assert!(events.len() == 1 && events[0]["data"]["email_id"] == sent["id"]);

    let api = node.api.clone();
    let stop = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        node.stop().await;
    };
    assert!(tokio::join!(api.list("/events?after=now&wait=50"), stop).0.is_empty());
}

#[tokio::test]
async fn a_bad_query_is_refused_by_name() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    for query in
        ["after=later", "after=ev_7fffffffffffffff", "limit=0", "limit=101", "wait=61", "type=read", "email_id=7"]
    {
        let refusal = node.request("GET", &format!("/events?{query}"), json!({})).await;
        let field = format!("`{}`", query.split('=').next().unwrap());
        assert!(refusal.status == 422 && refusal.text().contains(&field), "{refusal:?}");
    }
}
