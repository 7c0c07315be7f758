//! What a mailing to very many domains, some of them broken, does to a login code, to itself and to the machine.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::lab::Lab;
use crate::lab::api::{Api, email};
use crate::lab::crowd::Crowd;
use crate::lab::process::Server;
use crate::peers::until;
use crate::row;
use crate::usage::{megabytes, postgres_seconds, processor_seconds};

const EMAILS: usize = 100_000;
const DOMAINS: usize = 50_000;
const BETWEEN_CODES: Duration = Duration::from_millis(50);
const IDLE_TIME: Duration = Duration::from_secs(30);

struct Scene {
    server: Server,
    crowd: Crowd,
    lab: Lab,
}

impl Scene {
    async fn start(lab: Lab, settings: &[(&str, &str)]) -> Self {
        let crowd = Crowd::start(&lab.dns).await;
        let server = lab.server(&[&crowd.settings(), settings].concat()).await;
        server.add_domain(&lab.dns, "shop.test").await;
        Self { server, crowd, lab }
    }

    async fn other_project(&self) -> Api {
        let other = self.server.project("other").await;
        other.add_domain(&self.lab.dns, "shop.test").await;
        other
    }
}

async fn send_all(api: &Api, addresses: &[String], fields: &Value) {
    let batch = |addresses: &[String]| addresses.iter().map(|to| email(to.as_str(), fields.clone())).collect();
    let posts = stream::iter(addresses.chunks(100)).map(|addresses| api.post("/emails/batch", batch(addresses)));
    posts.buffer_unordered(4).count().await;
}

/// Every fifth domain has one of `bad_fates`, and is left out if there are none.
fn mailing(bad_fates: &[&str]) -> Vec<String> {
    let mut addresses = Vec::new();
    for number in 0..EMAILS {
        let domain = number % DOMAINS;
        match bad_fates.iter().cycle().nth(domain / 5 % 12) {
            _ if !domain.is_multiple_of(5) => addresses.push(format!("u{number}@ok{domain}.test")),
            Some(fate) => addresses.push(format!("u{number}@{fate}{domain}.test")),
            None => {}
        }
    }
    fastrand::Rng::with_seed(1).shuffle(&mut addresses);
    addresses
}

pub async fn mailings(database: &str, new_lab: impl AsyncFn() -> Lab) {
    let mut without_bad_domains = Duration::ZERO;
    let cases: [(&str, &[&str], bool); 3] = [
        ("its healthy part alone", &[], true),
        ("a fifth hanging, dead, slow or failing", &["hang", "dead", "slow", "fail"], true),
        ("a fifth hanging or dead, from another project, without a list", &["hang", "stall", "dead"], false),
    ];
    for (name, bad_fates, has_list) in cases {
        let scene = Scene::start(new_lab().await, &[]).await;
        let (drained_in, mut waits) = beside_login_codes(&scene, &mailing(bad_fates), has_list).await;
        if bad_fates.is_empty() {
            without_bad_domains = drained_in;
        }
        waits.sort();
        let (p50, p99) = (waits[waits.len() / 2], waits[waits.len() * 99 / 100]);
        let (ratio, peak) = (drained_in.div_duration_f64(without_bad_domains), megabytes(&scene.server, "VmHWM"));
        let figure = format!("code p50 {p50:.0?}, p99 {p99:.0?}; drained in {drained_in:.0?}, {ratio:.2}×; {peak} MB");
        row(&format!("{database}, mailing: {name}"), figure);
    }
}

/// How long the healthy part takes, and each login code meanwhile. Every other code goes to a new provider.
async fn beside_login_codes(scene: &Scene, addresses: &[String], has_list: bool) -> (Duration, Vec<Duration>) {
    let Scene { server, crowd, .. } = scene;
    let (sender, fields) =
        if has_list { (server.api.clone(), json!({"list": "news"})) } else { (scene.other_project().await, json!({})) };
    let (began, is_over) = (Instant::now(), AtomicBool::new(false));
    let drain = async {
        send_all(&sender, addresses, &fields).await;
        let mut healthy = addresses.iter().filter(|address| address.contains("@ok")).peekable();
        until("the healthy part", async || {
            while healthy.next_if(|address| crowd.arrival(address).is_some()).is_some() {}
            healthy.peek().is_none()
        })
        .await;
        is_over.store(true, Ordering::Relaxed);
        began.elapsed()
    };
    let send_codes = async {
        let (mut ticks, mut codes) = (tokio::time::interval(BETWEEN_CODES), Vec::new());
        while !is_over.load(Ordering::Relaxed) {
            ticks.tick().await;
            let number = codes.len();
            let domain = if number % 2 == 0 { "big1".to_owned() } else { format!("ok{}", DOMAINS + number) };
            let (api, address) = (server.api.clone(), format!("code{number}@{domain}.test"));
            codes.push((address.clone(), Instant::now()));
            tokio::spawn(async move { api.send(address, json!({})).await });
        }
        codes
    };
    let (drained_in, codes) = tokio::join!(drain, send_codes);
    until("the codes", async || codes.iter().all(|(address, _)| crowd.arrival(address).is_some())).await;
    (drained_in, codes.iter().map(|(address, sent_at)| crowd.arrival(address).unwrap() - *sent_at).collect())
}

/// One email to each of many new domains: 20,000 a thousand at a time, and 100,000 at once.
pub async fn cost_of_an_email(database: &str, new_lab: impl AsyncFn() -> Lab) {
    let addresses: Vec<String> = (0..EMAILS).map(|number| format!("u@ok{number}.test")).collect();
    let mut costs = Vec::new();
    for (at_once, total) in [(1000, 20_000), (EMAILS, EMAILS)] {
        let Scene { server, crowd, lab: _lab } = Scene::start(new_lab().await, &[]).await;
        let before = processor_seconds(&server);
        for (round, addresses) in addresses[..total].chunks(at_once).enumerate() {
            send_all(&server, addresses, &json!({"list": "news"})).await;
            until("the mail", async || crowd.copies() >= (round + 1) * at_once).await;
        }
        assert_eq!(crowd.copies(), total);
        costs.push(((processor_seconds(&server) - before) * 1000.0 / total as f64, megabytes(&server, "VmHWM")));
    }
    let ((few, _), (many, peak)) = (costs[0], costs[1]);
    let figure = format!("{many:.2} ms against {few:.2} ms, {:.2}×; {peak} MB", many / few);
    row(&format!("{database}: processor time for an email with 100,000 domains waiting, against 1,000"), figure);
}

pub async fn idle_backlog(database: &str, lab: Lab) {
    let Scene { server, lab, crowd: _crowd } = Scene::start(lab, &[("MAIL_RETRIES", "1h")]).await;
    let addresses: Vec<String> = (0..EMAILS).map(|number| format!("u@fail{number}.test")).collect();
    send_all(&server, &addresses, &json!({"list": "news"})).await;
    until("the deferrals", async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        lab.queued_mail().await.iter().all(|(lane, _)| lane == "retry")
    })
    .await;
    if lab.database_url.is_some() {
        // Otherwise autovacuum does this at some moment of the measurement.
        lab.sql("VACUUM ANALYZE").await;
    }
    let spent = || processor_seconds(&server) + if lab.database_url.is_some() { postgres_seconds() } else { 0.0 };
    tokio::time::sleep(Duration::from_secs(5)).await;
    let before = spent();
    tokio::time::sleep(IDLE_TIME).await;
    let share = 100.0 * (spent() - before) / IDLE_TIME.as_secs_f64();
    row(
        &format!("{database}: idle with 100,000 domains waiting, the database included"),
        format!("{share:.2}% of a core"),
    );
}
