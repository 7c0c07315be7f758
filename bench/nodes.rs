//! One node and three on a PostgreSQL that is a millisecond away, and how long an email holds the lock that they share.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use sqlx::{Connection, Executor, PgConnection};
use url::Url;

use crate::distance::put_far_away;
use crate::lab::Lab;
use crate::lab::process::free_port;
use crate::load::{receipt, wrk};
use crate::peers::until;
use crate::rig::Rig;
use crate::{FIRST_RELEASE, row};

const ROUND_TRIP: Duration = Duration::from_millis(1);
const LOCK_IS_HELD: &str = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 1937337953 AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

pub async fn run() {
    for (name, program) in [("Synapsea", ""), ("version 0.1.0", &FIRST_RELEASE)] {
        for nodes in [1, 3] {
            let (rate, locked) = measure(program, nodes).await;
            let figure = format!("{rate:.0}/s; an email holds the lock for {:.2} ms", 1000.0 * locked / rate);
            row(&format!("PostgreSQL 1 ms away, {name}, nodes: {nodes}"), figure);
        }
    }
}

/// Each node is sent to over 20 connections. Gives the rate, and the share of the time that the lock was held.
async fn measure(program: &str, nodes: usize) -> (f64, f64) {
    let (lab, port) = (Lab::on_postgres().await, free_port());
    let mut url: Url = lab.database_url.as_ref().unwrap().parse().unwrap();
    let mut observer = PgConnection::connect(url.as_str()).await.unwrap();
    let _link = put_far_away(url.port().unwrap(), ([127, 0, 0, 1], port).into(), ROUND_TRIP).await;
    url.set_port(Some(port)).unwrap();
    let settings = [("DATABASE_URL", url.as_str()), ("PROGRAM", program)];
    let rig = Rig::start_with(lab, 1, &settings).await;
    let (mx_port, mut others) = (rig.mail.port.to_string(), Vec::new());
    for _ in 1..nodes {
        others.push(rig.lab.server(&[&settings[..], &[("MX_PORT", &mx_port)]].concat()).await);
    }

    let (email, began) = (receipt("u#@a.test").to_string(), Instant::now());
    let send = async {
        let urls = Vec::from_iter(others.iter().chain([&rig.server]).map(|server| format!("{}/v1/emails", server.url)));
        let sent: usize = join_all(urls.iter().map(|url| wrk(url, &rig.server.key, &email, 10))).await.iter().sum();
        until("the webhooks", async || rig.web.received().await >= 2 * sent).await;
        sent
    };
    let (mut looks, mut held) = (0.0, 0.0);
    let watch = async {
        loop {
            tokio::time::sleep(Duration::from_millis(20)).await;
            held += observer.fetch_all(LOCK_IS_HELD).await.unwrap().len() as f64;
            looks += 1.0;
        }
    };
    let sent = tokio::select! {
        sent = send => sent,
        () = watch => unreachable!(),
    };
    (sent as f64 / began.elapsed().as_secs_f64(), held / looks)
}
