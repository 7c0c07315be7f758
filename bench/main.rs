//! The benchmark: the shipped binary with default settings, on loopback, counted at the sinks. `bench/run` runs it.

#![allow(clippy::unwrap_used)]

mod distance;
mod internet;
mod isolation;
#[path = "../tests/it/lab/mod.rs"]
#[allow(dead_code, reason = "the benchmark needs only part of the tests' lab")]
mod lab;
mod latency;
mod load;
mod nodes;
mod peers;
mod projects;
mod rig;
mod scale;
mod stats;
mod templates;
mod throughput;
mod usage;

use std::fmt::Display;
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::lab::Lab;
use self::usage::Ticks;

static TICKS: Mutex<Ticks> = Mutex::new(Ticks::NONE);
/// The binary of version 0.1.0.
static FIRST_RELEASE: LazyLock<String> =
    LazyLock::new(|| std::env::var("SYNAPSEA_BENCH_FIRST_RELEASE").expect("bench/run builds it"));

/// With the share of time that was stolen since the row before: a latency means little unless that is near zero.
fn row(measure: &str, figure: impl Display) {
    let before = std::mem::replace(&mut *TICKS.lock(), Ticks::now());
    println!("| {measure} | {figure} | {:.0}% |", before.stolen_since());
}

#[tokio::main]
async fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |part: &str| chosen.is_empty() || chosen.iter().any(|name| name == part);
    // The mock hosts keep thousands of connections waiting.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    *TICKS.lock() = Ticks::now();
    println!("| measure | result | stolen |\n|---|---|---|");
    if wanted("throughput") {
        throughput::run().await;
    }
    if wanted("internet") {
        internet::run().await;
    }
    if wanted("nodes") {
        nodes::run().await;
    }
    if wanted("templates") {
        templates::run().await;
    }
    if wanted("latency") {
        latency::one_send().await;
        latency::to_the_webhook().await;
        latency::slow_endpoint().await;
    }
    if wanted("mailing") {
        isolation::mailings("SQLite", Lab::on_sqlite).await;
        isolation::mailings("PostgreSQL", Lab::on_postgres).await;
    }
    if wanted("domains") {
        isolation::cost_of_an_email("SQLite", Lab::on_sqlite).await;
        isolation::cost_of_an_email("PostgreSQL", Lab::on_postgres).await;
    }
    if wanted("idle") {
        isolation::idle_backlog("SQLite", Lab::on_sqlite().await).await;
        isolation::idle_backlog("PostgreSQL", Lab::on_postgres().await).await;
    }
    if wanted("projects") {
        projects::hanging_endpoints().await;
        projects::a_thousand("SQLite", Lab::on_sqlite().await).await;
        projects::a_thousand("PostgreSQL", Lab::on_postgres().await).await;
    }
    if wanted("memory") {
        scale::memory().await;
        scale::large_email().await;
    }
    if wanted("stats") {
        stats::run("SQLite", Lab::on_sqlite().await).await;
        stats::run("PostgreSQL", Lab::on_postgres().await).await;
    }
    if wanted("history") {
        scale::history().await;
    }
}
