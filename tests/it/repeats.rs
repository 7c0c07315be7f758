//! Only a message or a webhook whose answer nobody heard is ever sent twice.

use std::collections::HashSet;

use rustix::process::Signal;
use serde_json::json;

use crate::lab::api::{Api, Hook, email};
use crate::lab::endpoint::Answer;
use crate::lab::mx::Pause;
use crate::lab::proxy::{Cut, Proxy};
use crate::lab::{Lab, eventually};

async fn send_many(shop: &Api, numbers: std::ops::Range<usize>) {
    shop.post("/emails/batch", numbers.map(|number| email(format!("u{number}@a.test"), json!({}))).collect()).await;
}

async fn assert_each_once(lab: &Lab, shop: &Api, hook: &Hook, count: usize) {
    shop.deliveries(hook, "delivered", count).await;
    let recipients: HashSet<_> = lab.mx.inbox().into_iter().map(|mail| mail.recipient).collect();
    assert_eq!((recipients.len(), lab.mx.inbox().len(), hook.posts().len()), (count, count, count));
    assert_eq!(lab.number("SELECT backlog FROM endpoint_health").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_without_an_answer_repeats_and_loses_nothing() {
    let lab = Lab::on_postgres().await;
    let mut url: url::Url = lab.database_url.as_ref().unwrap().parse().unwrap();
    let proxy = Proxy::to(url.port().unwrap()).await;
    url.set_port(Some(proxy.port)).unwrap();
    let shop = lab.shop(&[("DATABASE_URL", url.as_str())]).await;
    let hook = shop.hook(json!({"events": ["email.delivered"]})).await;

    for (round, cut) in [Cut::BeforeCommit, Cut::AfterCommit].into_iter().cycle().take(4).enumerate() {
        lab.mx.pause(Pause::BeforeAnswering);
        send_many(&shop, round * 20..round * 20 + 20).await;
        eventually("a transmission", async || (lab.mx.inbox().len() > round * 20).then_some(())).await;
        proxy.cut(cut);
        lab.mx.resume();
        assert_each_once(&lab, &shop, &hook, round * 20 + 20).await;
        assert!(proxy.has_cut());
    }

    // The caller is told what really happened.
    proxy.cut(Cut::BeforeCommit);
    assert_eq!(shop.request("POST", "/emails", email("u80@a.test", json!({}))).await.status, 503);
    proxy.cut(Cut::AfterCommit);
    shop.send("u80@a.test", json!({})).await;
    assert_each_once(&lab, &shop, &hook, 81).await;
    assert!(proxy.has_cut());
}

/// Ends the lease of the only node, as another would that had not heard from it.
async fn evict(lab: &Lab) {
    lab.sql("DELETE FROM nodes; UPDATE mail_queue SET owner = 0, due_at = due_at + 3600000").await;
    eventually("the node to join again", async || (lab.rows().await["nodes"] == 1).then_some(())).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_a_server_tells_a_node_without_a_lease_still_counts_unless_it_defers() {
    let lab = Lab::on_postgres().await;
    let shop = lab.shop(&[("RELAY_URL", &format!("smtp://127.0.0.1:{}", lab.mx.port()))]).await;
    lab.mx.at_data("spam@a.test", &["554 5.7.1 Message rejected as spam"]);
    lab.mx.at_data("busy@a.test", &["451 4.3.0 Later"]);
    lab.mx.pause(Pause::BeforeAnswering);
    shop.send(["anna@a.test", "spam@a.test", "busy@a.test"], json!({})).await;
    lab.mx.wait_for_paused(3).await;
    evict(&lab).await;
    lab.mx.resume();

    shop.wait_for_events("email.sent", 1).await;
    shop.wait_for_events("email.rejected", 1).await;
    shop.stop().await;
    assert_eq!(lab.rows().await["events"], 2);
    assert_eq!(lab.number("SELECT CAST(SUM(position + 10 * attempts) AS BIGINT) FROM mail_queue").await, 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_without_a_lease_withdraws_what_it_has_not_yet_transmitted() {
    let lab = Lab::on_postgres().await;
    let shop = lab.shop(&[]).await;
    lab.mx.pause(Pause::BeforeGoAhead);
    shop.send("anna@a.test", json!({})).await;
    lab.mx.wait_for_paused(1).await;
    evict(&lab).await;
    lab.mx.resume();
    shop.stop().await;
    assert_eq!((lab.mx.inbox().len(), lab.rows().await["mail_queue"], lab.rows().await["events"]), (0, 1, 0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_frozen_nodes_webhook_counts_although_its_timeout_and_its_lease_have_run_out() {
    let lab = Lab::on_postgres().await;
    let frozen = lab.server(&[("WEBHOOK_TIMEOUT", "1s")]).await;
    let (hook, process) = (frozen.hook(json!({"events": ["email.delivered"]})).await, frozen.process.pid());
    hook.answer_with(move |_| {
        rustix::process::kill_process(process, Signal::STOP).unwrap();
        Answer::Status(200)
    });
    let api = frozen.api.clone();
    tokio::spawn(async move { api.send("delivered@simulator.test", json!({})).await });
    hook.wait_for_posts(1).await;
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    lab.sql("DELETE FROM nodes; UPDATE deliveries SET owner = 0, due_at = due_at + 3600000").await;
    frozen.process.signal(Signal::CONT);

    assert_eq!(frozen.deliveries(&hook, "delivered", 1).await[0]["attempts"], 1);
    assert_eq!(lab.number("SELECT backlog FROM endpoint_health").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_living_node_keeps_its_work_when_another_starts_in_its_place() {
    let lab = Lab::on_postgres().await;
    let mut server = lab.server(&[]).await;
    let locks = "SELECT COUNT(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database
        WHERE locktype = 'advisory' AND mode = 'ShareLock' AND datname = current_database()";
    let wait_for_locks =
        async |count| eventually("locks", async || (lab.number(locks).await == count).then_some(())).await;
    wait_for_locks(1).await;
    server.process.kill();
    wait_for_locks(0).await;
    server.restart().await;
    assert_eq!(lab.rows().await["nodes"], 1);

    let _twin = lab.node(&[]).await;
    wait_for_locks(2).await;
    lab.sql("UPDATE nodes SET place = (SELECT place FROM nodes ORDER BY id LIMIT 1)").await;
    let newest = lab.number("SELECT MAX(id) FROM nodes").await;
    server.restart().await;
    assert_eq!(lab.number(&format!("SELECT COUNT(*) FROM nodes WHERE id = {newest}")).await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_paused_node_keeps_its_work_longer_than_a_dead_one() {
    let lab = Lab::on_postgres().await;
    let (paused, mut dead, _other) = (lab.server(&[]).await, lab.server(&[]).await, lab.node(&[]).await);
    paused.process.signal(Signal::STOP);
    dead.process.kill();
    let age = format!(
        "UPDATE nodes SET seen_at = seen_at - 15000 WHERE id < {}",
        lab.number("SELECT MAX(id) FROM nodes").await
    );
    let first = lab.number("SELECT MIN(id) FROM nodes").await;
    lab.sql(&age).await;
    lab.wait_for_rows(&[("nodes", 2)]).await;
    assert_eq!(lab.number("SELECT MIN(id) FROM nodes").await, first);
    lab.sql(&age).await;
    lab.wait_for_rows(&[("nodes", 1)]).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_node_that_cannot_record_starts_nothing_and_says_so_when_it_stops() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let lab = Lab::on_sqlite().await;
    let mut server = lab.server(&[]).await;
    server.add_domain(&lab.dns, "shop.test").await;
    server.send("first@a.test", json!({})).await;
    server.wait_for_events("email.delivered", 1).await;
    lab.mx.pause(Pause::BeforeAnswering);
    lab.mx.answer_after(std::time::Duration::from_millis(500));
    send_many(&server, 0..60).await;
    lab.mx.wait_for_paused(1).await;
    let no_room = Rlimit { current: Some(16 * 1024), ..getrlimit(Resource::Fsize) };
    prlimit(Some(server.process.pid()), Resource::Fsize, no_room).unwrap();
    lab.mx.resume();
    server.wait_for_readiness(503).await;

    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    assert!(lab.mx.inbox().len() <= 20, "{} were sent", lab.mx.inbox().len());
    server.process.signal(Signal::TERM);
    assert!(!server.process.exit().await.success());
    assert!(server.process.output().contains("did not take the last results"));
}

#[tokio::test]
#[ignore = "needs root, to mount a small disk"]
async fn a_full_disk_and_a_restart_repeat_nothing() {
    let lab = Lab::on_sqlite().await;
    let disk = SmallDisk::mount(lab.folder.path());
    let mut server = lab.server(&[]).await;
    server.add_domain(&lab.dns, "shop.test").await;
    let hook = server.hook(json!({"events": ["email.delivered"]})).await;
    lab.mx.pause(Pause::BeforeAnswering);
    send_many(&server, 0..100).await;
    lab.mx.wait_for_paused(1).await;
    let filler = disk.0.join("filler");
    assert!(std::fs::write(&filler, vec![0; 32 << 20]).is_err());
    let far = json!({"scheduled_at": (lab.clock.now() + std::time::Duration::from_hours(9)).to_string()});
    let is_full = async || server.request("POST", "/emails", email("later@a.test", far.clone())).await.status == 503;
    eventually("the room inside the files to run out", async || is_full().await.then_some(())).await;
    lab.mx.resume();
    server.wait_for_some("email.delivered").await;

    server.process.signal(Signal::TERM);
    assert!(server.process.exit().await.success(), "{}", server.process.output());
    assert!(lab.mx.inbox().len() < 100);
    std::fs::remove_file(filler).unwrap();
    server.restart().await;
    assert_each_once(&lab, &server, &hook, 100).await;
}

struct SmallDisk(std::path::PathBuf);

impl SmallDisk {
    fn mount(folder: &std::path::Path) -> Self {
        let mount =
            std::process::Command::new("mount").args(["-t", "tmpfs", "-o", "size=24m", "tmpfs"]).arg(folder).status();
        assert!(mount.unwrap().success());
        Self(folder.into())
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = std::process::Command::new("umount").arg("-l").arg(&self.0).status();
    }
}
