//! Mail through flaky routes, servers and endpoints while nodes are killed, and then an audit of what became of it.
//!
//! `SYNAPSEA_CHAOS_EMAILS`, `SYNAPSEA_CHAOS_KILLS` and `SYNAPSEA_CHAOS_SEED` set the size. The seed fixes every
//! recipient's fate and the order of the faults; their timing is the machine's.

mod audit;
mod shop;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use self::audit::{Endpoint, Excuses, Feed, Order};
use self::shop::Shop;
use crate::lab::Lab;
use crate::lab::cluster::Cluster;
use crate::lab::mx::{HANG_UP, Mx};
use crate::lab::process::Server;

const SENDERS: usize = 32;
const PROVIDERS: usize = 8;
/// Longer than a lease.
const FREEZE: Duration = Duration::from_secs(35);
/// The run fails if nothing moves for this long.
const STALL: Duration = Duration::from_mins(1);
const NOBODY: usize = usize::MAX;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(format!("SYNAPSEA_CHAOS_{name}")).map_or(default, |number| number.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a minute"]
async fn nothing_is_lost_on_sqlite() {
    run(Lab::on_sqlite().await, None).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and a minute"]
async fn nothing_is_lost_on_three_postgres_nodes() {
    let (lab, cluster) = Lab::with_own_cluster().await;
    run(lab, Some(cluster)).await;
}

/// Scripts the MX for one address, and gives the event that its story must end in.
fn fate(lab: &Lab, random: &mut Rng, address: &str) -> &'static str {
    let roll = random.u8(..100);
    match roll {
        0..3 => lab.mx.at_rcpt(address, &["550 5.1.1 No such user"]),
        3..5 => lab.mx.at_data(address, &["554 5.7.1 Message rejected as spam"]),
        5..11 => lab.mx.at_rcpt(address, &["451 4.7.1 Greylisted", "250 OK"]),
        11..13 => lab.mx.at_data(address, &["451 4.3.0 Later", "451 4.3.0 Later", "250 OK"]),
        13..15 => lab.mx.at_data(address, &[HANG_UP, "250 OK"]),
        15 => lab.mx.at_rcpt(address, &["421 4.3.2 Going down", "250 OK"]),
        _ => {}
    }
    match roll {
        0..3 => "email.bounced",
        3..5 => "email.rejected",
        _ => "email.delivered",
    }
}

fn orders(lab: &Lab, random: &mut Rng, count: usize) -> Vec<Order> {
    for provider in 0..PROVIDERS {
        lab.dns.add(&format!("p{provider}.test"), "MX", &format!("10 mx.p{provider}.test"));
        lab.dns.add(&format!("mx.p{provider}.test"), "A", "127.0.0.1");
    }
    let order = |number| {
        let recipients = if random.u8(..10) == 0 { 3 } else { 1 };
        let recipient = |position| {
            let address = format!("u{number}.{position}@p{}.test", random.usize(..PROVIDERS));
            let ending = fate(lab, random, &address);
            (address, ending)
        };
        (0..recipients).map(recipient).collect()
    };
    (0..count).map(order).collect()
}

/// The first route: a relay that serves every address as the MX would, and keeps breaking down in one way or another.
async fn keep_failing(relay: Arc<Mx>, mut random: Rng) {
    let troubles = ["421 4.3.2 Going down", "454 4.7.0 Throttling failure", "550 5.4.5 Daily quota exceeded", HANG_UP];
    loop {
        sleep(Duration::from_millis(random.u64(200..2000))).await;
        relay.at_mail("*", &[troubles[random.usize(..troubles.len())]]);
        sleep(Duration::from_millis(random.u64(50..1000))).await;
        relay.at_mail("*", &["250 OK"]);
    }
}

/// Kills a node in each stretch of the orders. On PostgreSQL it also restarts the database, cuts its connections and
/// freezes a node. Gives the faults in words, and the times at which an answer may have gone unrecorded.
async fn wreak_havoc(
    lab: &Lab,
    shop: &Shop,
    servers: &mut [Server],
    cluster: Option<&Cluster>,
    random: &mut Rng,
) -> (String, Excuses) {
    let (kills, mut restarts, mut cuts, mut freezes, mut thaw_at) = (setting("KILLS", 8), 0, 0, 0, Instant::now());
    let mut excuses = Excuses::default();
    let stretch = shop.orders.len() / kills;
    let thaw = |servers: &[Server], excuses: &mut Excuses| {
        if let Some(server) = servers.get(shop.frozen.swap(NOBODY, Relaxed)) {
            server.process.signal(Signal::CONT);
            excuses.note_thaw();
        }
    };
    for kill in 0..kills {
        shop.allowance.add_permits(stretch);
        let (moment, began) = (kill * stretch + random.usize(..=stretch * 3 / 4), Instant::now());
        while shop.accepted.lock().len() < moment {
            assert!(began.elapsed() < 2 * STALL, "no more mail is accepted:\n{}", logs(servers));
            sleep(Duration::from_millis(2)).await;
        }
        if Instant::now() > thaw_at {
            thaw(servers, &mut excuses);
        }
        let mut victim = random.usize(..servers.len());
        match cluster {
            Some(cluster) if kill % 10 == 1 || kill % 10 == 3 => {
                cluster.stop(["fast", "immediate"][restarts % 2]).await;
                cluster.start().await;
                restarts += 1;
                outlast(shop, servers).await;
            }
            Some(_) if kill % 10 == 2 || kill % 10 == 4 => {
                for _ in 0..5 {
                    let writers = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'
                        AND pid <> pg_backend_pid() AND query NOT LIKE '%transaction_read_only%'";
                    lab.sql(&format!("SELECT CAST(pg_terminate_backend(pid) AS INT) FROM ({writers}) AS w")).await;
                    cuts += 1;
                }
                outlast(shop, servers).await;
            }
            Some(_) if kill % 25 == 5 && shop.frozen.load(Relaxed) == NOBODY => {
                shop.frozen.store(victim, Relaxed);
                servers[victim].process.signal(Signal::STOP);
                excuses.note_loss_of_a_node();
                (freezes, thaw_at) = (freezes + 1, Instant::now() + FREEZE);
            }
            _ => {}
        }
        if victim == shop.frozen.load(Relaxed) {
            victim = (victim + 1) % servers.len();
        }
        servers[victim].process.kill();
        excuses.note_loss_of_a_node();
        servers[victim].restart().await;
    }
    shop.allowance.add_permits(shop.orders.len() + SENDERS);
    tokio::time::sleep_until(thaw_at.into()).await;
    thaw(servers, &mut excuses);
    (
        format!("{kills} kills, {restarts} database restarts, {cuts} cuts of its connections, {freezes} frozen nodes"),
        excuses,
    )
}

/// Lets the nodes get over a fault of the database, so that the next kill excuses no repeat that the fault has caused.
async fn outlast(shop: &Shop, servers: &[Server]) {
    let began = Instant::now();
    for (_, server) in servers.iter().enumerate().filter(|&(index, _)| index != shop.frozen.load(Relaxed)) {
        while server
            .try_fetch("GET", "/readyz", &[], Default::default())
            .await
            .is_none_or(|answer| answer.status != 200)
        {
            assert!(began.elapsed() < STALL, "a node is not ready:\n{}", server.process.output());
            sleep(Duration::from_millis(20)).await;
        }
    }
    sleep(Excuses::UNRECORDED).await;
}

fn logs(servers: &[Server]) -> String {
    Vec::from_iter(servers.iter().map(|server| server.process.output())).join("\n")
}

async fn run(lab: Lab, cluster: Option<Cluster>) {
    let seed = setting("SEED", 1) as u64;
    let mut random = Rng::with_seed(seed);
    let orders = orders(&lab, &mut random, setting("EMAILS", 800));
    let settings = [("MAIL_RETRIES", "200ms,1s"), ("WEBHOOK_RETRIES", "100ms,200ms,400ms"), ("WEBHOOK_TIMEOUT", "3s")];
    let mut servers = Vec::new();
    for _ in 0..if cluster.is_some() { 3 } else { 1 } {
        servers.push(lab.server(&settings).await);
    }
    servers[0].add_domain(&lab.dns, "shop.test").await;
    lab.dns.set_ttl(300);
    let (relay, admin) = (Arc::new(lab.mx.twin().await), servers[0].admin().await);
    admin.post("/routes", json!({"name": "flaky", "url": relay.url(), "delivered": "on-accept"})).await;
    admin.ok("PUT", "/routing", json!({"rules": [{"routes": ["flaky", "default"]}]})).await;
    let _failing = AbortOnDropHandle::new(tokio::spawn(keep_failing(relay, random.fork())));
    let endpoints = [Endpoint::add(&servers[0], None).await, Endpoint::add(&servers[0], Some(random.fork())).await];
    let shop = Arc::new(Shop {
        nodes: servers.iter().map(|server| server.api.clone()).collect(),
        frozen: AtomicUsize::new(NOBODY),
        orders,
        allowance: Semaphore::new(0),
        next: AtomicUsize::new(0),
        accepted: Mutex::default(),
        resent: Mutex::default(),
    });

    let began = Instant::now();
    let senders = JoinSet::from_iter((0..SENDERS).map(|_| shop.clone().keep_sending()));
    let following = tokio::spawn(Feed::follow(shop.clone()));
    let pausing = tokio::spawn(shop.clone().keep_pausing(admin.key, random.fork()));
    let (faults, excuses) = wreak_havoc(&lab, &shop, &mut servers, cluster.as_ref(), &mut random).await;
    senders.join_all().await;
    let pauses = pausing.await.unwrap();
    let feed = following.await.unwrap_or_else(|_| panic!("the feed stalled:\n{}", logs(&servers)));
    for endpoint in &endpoints {
        assert!(endpoint.drain(&shop).await, "webhooks stalled:\n{}", logs(&servers));
    }
    let seconds = began.elapsed().as_secs();

    let database = if cluster.is_some() { "three PostgreSQL nodes" } else { "SQLite" };
    let mut report = format!("{database}, seed {seed}: {faults}, {pauses} pauses, {seconds} s\n");
    report += &feed.audit(&shop, &lab.mx, &excuses).await;
    for endpoint in &endpoints {
        report += &endpoint.audit(&shop, &feed, &excuses).await;
    }
    assert_eq!(lab.number("SELECT COUNT(*) FROM emails").await, (shop.orders.len() + shop.resent.lock().len()) as i64);
    assert_eq!(lab.number("SELECT COUNT(*) FROM endpoint_health WHERE backlog <> 0").await, 0);
    println!("{report}");
}
