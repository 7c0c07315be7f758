//! Without its disk or its database a node refuses, keeps what it has accepted, and recovers by itself.

use std::collections::BTreeSet;

use serde_json::json;

use crate::lab::api::{Hook, email, text};
use crate::lab::mx::Pause;
use crate::lab::process::{Server, run, synapsea};
use crate::lab::proxy::Proxy;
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

    async fn assert_outage(&mut self) {
        for _ in 0..10 {
            assert!(!self.send().await);
        }
        self.server.wait_for_readiness(503).await;
        assert_eq!(self.server.fetch("GET", "/healthz", &[], "").await.status, 200);
        assert_eq!(scrape(self.server).await["database_up"], 0.0);
    }

    async fn assert_recovery(&mut self) {
        self.server.wait_for_readiness(200).await;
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
    let (url, root) = (cluster.url("sslmode=verify-full"), cluster.authority.root().display().to_string());
    let (is_made, output) =
        run(synapsea(&lab.settings(&[("DATABASE_URL", &url), ("EXTRA_CA", &root)]), &["keys", "create"])).await;
    assert!(is_made, "{output}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn after_a_failover_a_node_finds_the_primary_and_redoes_what_that_has_missed() {
    let (lab, old) = Lab::with_own_cluster().await;
    let name = Proxy::to(old.port).await;
    let with_hosts =
        |hosts: String| lab.database_url.as_ref().unwrap().replace(&format!("127.0.0.1:{}", old.port), &hosts);
    let by_name = lab.server(&[("DATABASE_URL", &with_hosts(format!("127.0.0.1:{}", name.port)))]).await;
    let mut customer = Customer::of(&lab, &by_name).await;
    lab.mx.pause(Pause::BeforeAnswering);
    assert!(customer.send().await);
    lab.mx.wait_for_paused(1).await;

    // The new primary has the email as leased, and never hears that it was delivered.
    old.stop("fast").await;
    let new = old.copy();
    old.start().await;
    lab.mx.resume();
    customer.hook.wait_for_posts(1).await;
    old.stop("fast").await;
    old.make_standby();
    tokio::join!(old.start(), new.start());
    customer.assert_outage().await;
    name.point_at(new.port);
    by_name.wait_for_readiness(200).await;
    by_name.wait_for_events("email.delivered", 1).await;
    customer.assert_recovery().await;

    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", old.port, new.port);
    let by_list = lab.server(&[("DATABASE_URL", &with_hosts(hosts))]).await;
    assert_eq!(by_list.list("/emails").await.len(), 2);
}

#[tokio::test]
async fn a_part_that_ends_early_ends_the_node_with_an_error() {
    let lab = Lab::start().await;
    let mut node = lab.node(&[]).await;
    node.app.serve_until(async {}).await.unwrap();
    node.app.tasks.start("an experiment", async { panic!("on purpose") });
    let error = node.app.serve_until(std::future::pending()).await.unwrap_err().to_string();
    assert!(error.contains("an experiment") && error.contains("on purpose"), "{error}");
    node.stop().await;
}
