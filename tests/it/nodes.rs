//! Several nodes on one PostgreSQL database.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use synapsea::store::keys::Permission;

use crate::lab::api::email;
use crate::lab::endpoint::{Answer, Receiver};
use crate::lab::{Lab, eventually};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_change_made_on_one_node_reaches_the_other() {
    let lab = Lab::on_postgres().await;
    let (one, other) = (lab.shop(&[]).await, lab.node(&[]).await);
    let hook = one.hook(json!({})).await;
    one.post("/suppressions", json!({"email": "gone@a.test"})).await;
    assert_eq!(other.send("gone@a.test", json!({})).await["reason"], "all_recipients_suppressed");
    hook.wait("email.failed", "gone@a.test").await;

    let moved = Receiver::start().await;
    one.ok("PATCH", &hook.path, json!({"endpoint": moved.url()})).await;
    other.send("anna@a.test", json!({})).await;
    moved.wait("email.delivered", "anna@a.test").await;
    assert_eq!(hook.posts().len(), 1);

    let guest = other.with_key(&one.project("guest", Permission::Full).await.key);
    assert!(guest.list("/emails").await.is_empty());
    let store = &one.app.service.store;
    let key = store.authenticate(&guest.key).await.unwrap().unwrap();
    store.revoke_key(synapsea::grant::Actor::Operator, &key).await.unwrap();
    eventually("the key to be refused", async || {
        (guest.request("GET", "/emails", json!({})).await.status == 401).then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_a_stopped_node_leaves_is_done_by_the_other() {
    let lab = Lab::on_postgres().await;
    let (one, _other) = (lab.shop(&[]).await, lab.node(&[]).await);
    let later = json!({"scheduled_at": (lab.clock.now() + Duration::from_hours(1)).to_string()});
    let addresses = ["anna@a.test", "boris@b.test", "delivered@simulator.test"];
    let hook = one.hook(json!({})).await;
    one.post("/emails/batch", json!(addresses.map(|to| email(to, later.clone())))).await;
    one.stop().await;
    lab.clock.advance(Duration::from_hours(2));
    for address in addresses {
        hook.wait("email.delivered", address).await;
    }
    assert_eq!(lab.mx.inbox().len(), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_frozen_nodes_work_is_taken_over_and_its_late_failure_ignored() {
    let lab = Lab::on_postgres().await;
    let mut frozen = lab.server(&[("WEBHOOK_TIMEOUT", "5s")]).await;
    let hook = frozen.hook(json!({"events": ["email.delivered"]})).await;
    hook.answer_with(|_| Answer::Hang);
    frozen.send("delivered@simulator.test", json!({})).await;
    hook.wait("email.delivered", "delivered@simulator.test").await;
    frozen.process.signal(Signal::STOP);

    hook.answer_with(|_| Answer::Status(200));
    let other = lab.node(&[]).await;
    // Leases go by the database's clock, so this stands for the rest of the wait.
    lab.sql("UPDATE nodes SET seen_at = 0 WHERE id = (SELECT MIN(id) FROM nodes)").await;
    other.deliveries(&hook, "delivered", 1).await;

    frozen.process.signal(Signal::CONT);
    eventually("the node to join again", async || (lab.rows().await["nodes"] == 2).then_some(())).await;
    // Its attempt has timed out, and a clean exit writes whatever it has to write.
    frozen.process.signal(Signal::TERM);
    assert!(frozen.process.exit().await.success());
    assert_eq!(other.deliveries(&hook, "delivered", 1).await[0]["attempts"], 1);
    assert_eq!((hook.posts().len(), lab.number("SELECT backlog FROM endpoint_health").await), (2, 0));
}
