//! Certificates from Pebble, the test authority of Let's Encrypt.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use synapsea::net::tls::Trust;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::lab::api::text;
use crate::lab::certificates::{Authority, Certificate};
use crate::lab::node::Node;
use crate::lab::process::{Running, free_port, run, synapsea};
use crate::lab::{Lab, eventually};

struct Pebble {
    authority: Authority,
    certificate: Certificate,
    port: u16,
    /// Where it looks for the answer to its challenge.
    challenge_port: u16,
}

impl Pebble {
    fn new() -> Self {
        let authority = Authority::create();
        Self { certificate: authority.issue("127.0.0.1"), authority, port: free_port(), challenge_port: free_port() }
    }

    /// Each start is a new authority that knows no account.
    async fn start(&self, lab: &Lab) -> Running {
        let config = json!({"pebble": {
            "listenAddress": format!("127.0.0.1:{}", self.port), "tlsPort": self.challenge_port, "httpPort": free_port(),
            "certificate": self.certificate.cert, "privateKey": self.certificate.key,
        }});
        let file = lab.folder.path().join("pebble.json");
        std::fs::write(&file, config.to_string()).unwrap();
        let mut command = Command::new("pebble");
        command.arg("-config").arg(file).args(["-dnsserver", &lab.dns.address().to_string()]);
        let process = Running::spawn(command.env("PEBBLE_VA_NOSLEEP", "1").env("PEBBLE_WFE_NONCEREJECT", "0"));
        eventually("Pebble", async || TcpStream::connect(("127.0.0.1", self.port)).await.ok()).await;
        process
    }

    fn settings(&self, https_port: u16) -> Vec<(&'static str, String)> {
        vec![
            ("ACME_EMAIL", "ops@shop.test".to_owned()),
            ("ACME_DIRECTORY", format!("https://127.0.0.1:{}/dir", self.port)),
            ("EXTRA_CA", self.authority.root().display().to_string()),
            ("HTTPS_LISTEN", format!("127.0.0.1:{https_port}")),
            ("SUBMISSION_TLS_LISTEN", "127.0.0.1:0".to_owned()),
            ("PUBLIC_URL", format!("https://mail.shop.test:{}", self.challenge_port)),
        ]
    }
}

fn borrowed<'a>(settings: &'a [(&'static str, String)]) -> Vec<(&'a str, &'a str)> {
    settings.iter().map(|(name, value)| (*name, value.as_str())).collect()
}

/// The certificate at this address, if Pebble has issued it for this name.
async fn issued(address: Option<SocketAddr>, name: &'static str) -> Option<Vec<u8>> {
    let connector = TlsConnector::from(Trust::load(None).unwrap().any_certificate);
    let stream = connector.connect(name.try_into().unwrap(), TcpStream::connect(address?).await.ok()?).await.ok()?;
    let der = stream.get_ref().1.peer_certificates()?[0].to_vec();
    let text = String::from_utf8_lossy(&der);
    (text.contains("Pebble") && text.contains(name)).then(|| der.clone())
}

async fn metric_is(node: &Node, line: &str) {
    let bearer = format!("Bearer {}", node.key);
    let scrape = async || node.fetch("GET", "/metrics", &[("authorization", &bearer)], "").await.text();
    eventually(line, async || scrape().await.contains(line).then_some(())).await;
}

#[tokio::test]
#[ignore = "needs Pebble"]
async fn certificates_are_ordered_for_verified_names_and_renewed_through_an_outage() {
    let (lab, pebble) = (Lab::start().await, Pebble::new());
    let mut authority = pebble.start(&lab).await;
    let settings = pebble.settings(pebble.challenge_port);
    let node = lab.node(&borrowed(&settings)).await;
    let addresses = node.app.addresses;
    let first = eventually("a certificate", async || issued(addresses.https, "mail.shop.test").await).await;
    assert_eq!(issued(addresses.submission_tls, "mail.shop.test").await.as_ref(), Some(&first));

    let mut paths = Vec::new();
    for name in ["shop.test", "stranger.test"] {
        let domain = node.post("/domains", json!({"name": name, "tracking_subdomain": "go"})).await;
        lab.dns.add(&format!("go.{name}"), "CNAME", "mail.shop.test");
        if name == "shop.test" {
            lab.dns.publish(&domain);
        }
        paths.push(format!("/domains/{}", text(&domain["id"])));
        node.post(&format!("/domains/{}/verify", text(&domain["id"])), json!({})).await;
    }
    eventually("the tracking host's", async || issued(addresses.https, "go.shop.test").await).await;
    assert_eq!(node.get(&paths[0]).await["tracking_subdomain_active"], true);
    assert!(!authority.output().contains("stranger.test"));
    assert_eq!(lab.number("SELECT COUNT(*) FROM certificates").await, 2);

    authority.kill();
    lab.clock.advance(Duration::from_hours(4 * 365 * 24));
    metric_is(&node, "synapsea_certificates_failing 2").await;
    assert_eq!(issued(addresses.https, "mail.shop.test").await.as_ref(), Some(&first));
    let (_, report) = run(synapsea(&lab.settings(&borrowed(&settings)), &["doctor", "--probe-domain", "a.test"])).await;
    assert!(report.contains("its order has failed: connection refused"), "{report}");

    let _authority = pebble.start(&lab).await;
    eventually("the renewal", async || {
        lab.clock.advance(Duration::from_secs(5));
        issued(addresses.https, "mail.shop.test").await.filter(|renewed| *renewed != first)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Pebble and PostgreSQL"]
async fn one_node_orders_and_another_answers_the_challenge() {
    let (lab, pebble) = (Lab::on_postgres().await, Pebble::new());
    let authority = pebble.start(&lab).await;
    let mut reachable = pebble.settings(pebble.challenge_port);
    reachable.push(("HOLD", "true".to_owned()));
    let others = pebble.settings(0);
    let (reachable, others) = (borrowed(&reachable), borrowed(&others));
    let first = lab.node(&reachable).await;
    let (second, third) = tokio::join!(lab.node(&others), lab.node(&others));
    for node in [&first, &second, &third] {
        eventually("a certificate", async || issued(node.app.addresses.https, "mail.shop.test").await).await;
    }
    assert_eq!(authority.output().matches("Issued certificate serial").count(), 1, "{}", authority.output());
}
