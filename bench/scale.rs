//! What size does: memory under a backlog, a very large email, and a long history.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::lab::Lab;
use crate::lab::api::text;
use crate::lab::person::{OWNER, Person};
use crate::latency::add_hanging_endpoints;
use crate::load::fill;
use crate::peers::until;
use crate::rig::{Rig, backlog, median_of_three};
use crate::row;
use crate::usage::megabytes;

pub async fn memory() {
    let rig = Rig::start(Lab::on_sqlite().await, 1).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    row("memory: idle", format!("{} MB", megabytes(&rig.server, "VmRSS")));

    let stuck = rig.server.project("stuck").await;
    stuck.add_domain(&rig.lab.dns, "shop.test").await;
    add_hanging_endpoints(&stuck, 50).await;
    fill(&stuck, "simulator.test", 10_000).await;
    // Nothing listens at this address, so its mail waits.
    rig.lab.dns.add("down.test", "A", "127.0.0.2");
    fill(&stuck, "down.test", 100_000).await;
    until("the backlog", async || backlog(&stuck).await == 1_000_000).await;
    let rate = median_of_three(async || rig.mail_rate().await).await;
    let figure = format!("{} MB, at {rate:.0} emails/s", megabytes(&rig.server, "VmHWM"));
    row("memory: peak under full load, with a million deliveries and 100,000 emails waiting", figure);
}

pub async fn large_email() {
    let rig = Rig::start(Lab::on_sqlite().await, 1).await;
    let mut file = vec![0; 18 << 20];
    fastrand::Rng::with_seed(1).fill(&mut file);
    let attachment = json!({"filename": "scan.pdf", "content": encodify::base64::STANDARD.encode(file)});
    rig.server
        .send((0..50).map(|n| format!("u{n}@a.test")).collect::<Vec<_>>(), json!({"attachments": [attachment]}))
        .await;
    until("50 copies", async || rig.mail.received() == 50).await;
    let on_disk = std::fs::metadata(format!("{}/synapsea.db", rig.server.settings["DATA_DIR"])).unwrap().len() >> 20;
    row(
        "a 25 MB email to 50 recipients",
        format!("peak {} MB in memory, {on_disk} MB in the database", megabytes(&rig.server, "VmHWM")),
    );
}

pub async fn history() {
    let rig = Rig::start(Lab::on_sqlite().await, 1).await;
    let rate_after = async |emails| {
        let wanted = rig.web.received().await + 2 * emails;
        fill(&rig.server, "simulator.test", emails).await;
        until("the history", async || rig.web.received().await >= wanted).await;
        median_of_three(async || rig.mail_rate().await).await
    };
    let (young, old) = (rate_after(100_000).await, rate_after(900_000).await);
    let figure = format!("{old:.0}/s against {young:.0}/s, {:.0}%", 100.0 * old / young);
    row("emails with a million emails of history, against 100,000", figure);
    lists(&rig).await;
    pages(&rig).await;
}

async fn lists(rig: &Rig) {
    let hook = format!("/webhooks/{}", text(&rig.server.list("/webhooks").await[0]["id"]));
    let emails = ["", "&status=bounced", "&status=delivered&tag=rare", "&tag=fill", "&to=u1@a.test"]
        .map(|filter| format!("/emails?limit=100{filter}"));
    let deliveries = ["", "&status=failed", "&status=delivered", "&type=email.bounced"]
        .map(|filter| format!("{hook}/deliveries?limit=100{filter}"));
    let others =
        ["/events?limit=100", "/events?type=email.bounced", "/suppressions", "/domains", "/webhooks"].map(String::from);
    let routes = emails.into_iter().chain(deliveries).chain(others);
    row("the slowest list route at that size", slowest(routes, async |path| drop(rig.server.get(path).await)).await);
}

async fn pages(rig: &Rig) {
    let output = rig.server.process.output();
    let link = output.split_whitespace().find_map(|word| word.find("/dashboard/join/").map(|at| &word[at..]));
    let owner = Person::joining(&rig.server, link.unwrap(), OWNER).await;
    let first = async |list: &str| text(&rig.server.list(list).await[0]["id"]).to_owned();
    let hook = format!("/webhooks/{}", first("/webhooks").await);
    let single = [
        format!("/emails/{}", first("/emails").await),
        format!("/domains/{}", first("/domains").await),
        format!("/deliveries/{}", first(&format!("{hook}/deliveries")).await),
    ];
    let requests = ["", "?status=failed", "?type=email.bounced"].map(|filter| format!("{hook}{filter}"));
    let emails = ["", "?status=bounced", "?q=u1@a.test", "?q=fill", "?q=rare"].map(|filter| format!("/emails{filter}"));
    let others = ["", "/webhooks", "/domains", "/stop-list", "/stop-list/reports", "/keys", "/settings"];
    let paths = single.into_iter().chain(requests).chain(emails).chain(others.map(String::from));
    row("the slowest dashboard page at that size", slowest(paths, async |path| drop(owner.page(path).await)).await);
}

pub async fn slowest(paths: impl Iterator<Item = String>, open: impl AsyncFn(&str)) -> String {
    let mut slowest = (Duration::ZERO, String::new());
    for path in paths {
        let began = Instant::now();
        open(&path).await;
        slowest = slowest.max((began.elapsed(), path));
    }
    format!("{:.1?} (`{}`)", slowest.0, slowest.1)
}
