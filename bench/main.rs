//! The benchmark: the shipped binary with default settings, on loopback, counted at the sinks. `bench/run` runs it.

#![allow(clippy::unwrap_used)]

#[path = "../tests/it/lab/mod.rs"]
#[allow(dead_code, reason = "the benchmark needs only part of the tests' lab")]
mod lab;
mod latency;
mod load;
mod peers;
mod rig;
mod scale;
mod throughput;

use std::fmt::Display;

use self::lab::Lab;

fn row(measure: &str, figure: impl Display) {
    println!("| {measure} | {figure} |");
}

#[tokio::main]
async fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wanted = |part: &str| chosen.is_empty() || chosen.iter().any(|name| name == part);
    println!("| measure | result |\n|---|---|");
    if wanted("throughput") {
        let limits = throughput::limits().await;
        throughput::run("SQLite", Lab::on_sqlite, &limits).await;
        throughput::run("PostgreSQL", Lab::on_postgres, &limits).await;
    }
    if wanted("latency") {
        latency::to_the_webhook().await;
        latency::slow_endpoint().await;
    }
    if wanted("memory") {
        scale::memory().await;
        scale::large_email().await;
    }
    if wanted("history") {
        scale::history().await;
    }
}
