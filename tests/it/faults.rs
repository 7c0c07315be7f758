//! Without its disk or its database a node refuses, keeps what it has accepted, and recovers by itself.

use std::collections::BTreeSet;

use serde_json::json;

use crate::lab::api::{Hook, email, text};
use crate::lab::process::{Server, run, synapsea};
use crate::lab::{Lab, eventually};
use crate::metrics::scrape;

/// Sends emails and remembers which were accepted.
struct Customer<'a> {
    server: &'a Server,
    hook: Hook,
    accepted: BTreeSet<String>,
}

impl<'a> Customer<'a> {
    async fn of(lab: &Lab, server: &'a Server) -> Self {
        server.add_domain(&lab.dns, "shop.test").await;
        Self { server, hook: server.hook(json!({"events": ["email.delivered"]})).await, accepted: BTreeSet::new() }
    }

    async fn send(&mut self) -> bool {
        let answer = self.server.request("POST", "/emails", email("anna@a.test", json!({}))).await;
        match answer.status {
            200 => self.accepted.insert(text(&answer.json()["id"]).into()),
            503 if answer.headers.contains_key("retry-after") => false,
            _ => panic!("{answer:?}"),
        }
    }

    async fn wait_for_readiness(&self, status: u16) {
        let look = async || (self.server.fetch("GET", "/readyz", &[], "").await.status == status).then_some(());
        eventually(&format!("{status} from /readyz"), look).await;
    }

    async fn assert_outage(&mut self) {
        for _ in 0..10 {
            assert!(!self.send().await);
        }
        self.wait_for_readiness(503).await;
        assert_eq!(self.server.fetch("GET", "/healthz", &[], "").await.status, 200);
        assert_eq!(scrape(self.server).await["database_up"], 0.0);
    }

    async fn assert_recovery(&mut self) {
        self.wait_for_readiness(200).await;
        assert!(self.send().await, "{}", self.server.process.output());
        eventually("every accepted email's event", async || {
            let posts = self.hook.posts().into_iter();
            let delivered = BTreeSet::from_iter(posts.map(|post| text(&post.event()["data"]["email_id"]).to_owned()));
            (delivered == self.accepted).then_some(())
        })
        .await;
        let log = self.server.process.output();
        assert!(log.lines().count() < 50, "{log}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_costs_no_accepted_email() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let lab = Lab::on_sqlite().await;
    let server = lab.server(&[("LOG_FORMAT", "json")]).await;
    let mut customer = Customer::of(&lab, &server).await;
    let usual = getrlimit(Resource::Fsize);
    let limit_files =
        |current| prlimit(Some(server.process.pid()), Resource::Fsize, Rlimit { current, ..usual }).unwrap();
    for _ in 0..10 {
        assert!(customer.send().await);
    }
    limit_files(Some(64 * 1024));
    customer.assert_outage().await;
    assert_eq!(server.list("/emails").await.len(), 10);
    limit_files(usual.current);
    customer.assert_recovery().await;
    assert_eq!(lab.mx.inbox().len(), 11);
    let is_json = |line| serde_json::from_str::<serde_json::Value>(line).is_ok_and(|line| line["level"].is_string());
    assert!(server.process.output().lines().all(is_json));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_outlasts_a_crashed_and_a_frozen_database() {
    let (lab, mut cluster) = Lab::with_own_cluster().await;
    let server = lab.server(&[]).await;
    let mut customer = Customer::of(&lab, &server).await;
    for _ in 0..10 {
        assert!(customer.send().await);
    }
    cluster.stop("immediate").await;
    customer.assert_outage().await;
    cluster.start().await;
    customer.assert_recovery().await;

    cluster.freeze(&lab).await;
    customer.assert_outage().await;
    cluster.thaw();
    customer.assert_recovery().await;

    // All the above went over TLS with the certificate checked, since the server takes nothing else.
    for (query, cause) in [("sslmode=disable", "no encryption"), ("sslmode=verify-full", "UnknownIssuer")] {
        let (has_started, output) =
            run(synapsea(&lab.settings(&[("DATABASE_URL", &cluster.url(query))]), &["serve"])).await;
        assert!(!has_started && output.contains(cause), "{output}");
    }
}
