//! The benchmark: the shipped binary with default settings, on loopback, counted at the sinks. `bench/run` runs it.

#![allow(clippy::unwrap_used)]

mod isolation;
#[path = "../tests/it/lab/mod.rs"]
#[allow(dead_code, reason = "the benchmark needs only part of the tests' lab")]
mod lab;
mod latency;
mod load;
mod peers;
mod projects;
mod reports;
mod rig;
mod scale;
mod templates;
mod throughput;
mod usage;

use std::fmt::Display;

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::lab::Lab;

static TICKS: Mutex<(u64, u64)> = Mutex::new((0, 0));

/// The processor's ticks so far: those that the hypervisor gave to other machines, and all.
fn ticks() -> (u64, u64) {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let columns: Vec<u64> = stat.split_whitespace().skip(1).take(8).map(|count| count.parse().unwrap()).collect();
    (columns[7], columns.iter().sum())
}

/// With the share of time that was stolen since the row before: a latency means little unless that is near zero.
fn row(measure: &str, figure: impl Display) {
    let (stolen, all) = ticks();
    let (stolen_before, all_before) = std::mem::replace(&mut *TICKS.lock(), (stolen, all));
    println!("| {measure} | {figure} | {}% |", 100 * (stolen - stolen_before) / (all - all_before).max(1));
}

#[tokio::main]
async fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |part: &str| chosen.is_empty() || chosen.iter().any(|name| name == part);
    // The mock hosts keep thousands of connections waiting.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    *TICKS.lock() = ticks();
    println!("| measure | result | stolen |\n|---|---|---|");
    if wanted("throughput") {
        let limits = throughput::limits().await;
        throughput::run("SQLite", Lab::on_sqlite, &limits).await;
        throughput::run("PostgreSQL", Lab::on_postgres, &limits).await;
    }
    if wanted("templates") {
        templates::run().await;
    }
    if wanted("latency") {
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
    if wanted("reports") {
        reports::run("SQLite", Lab::on_sqlite().await).await;
        reports::run("PostgreSQL", Lab::on_postgres().await).await;
    }
    if wanted("history") {
        scale::history().await;
    }
}
