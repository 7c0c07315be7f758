//! Mail as it really leaves: with STARTTLS, over 30 ms of round trip, to 1,000 domains of skewed sizes.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tempfile::NamedTempFile;

use crate::distance::put_far_away;
use crate::lab::Lab;
use crate::lab::api::text;
use crate::lab::certificates::Certificate;
use crate::lab::mailer::Client;
use crate::lab::mx::Mx;
use crate::lab::process::free_port;
use crate::load::receipt;
use crate::peers::{SigningPostfix, WebSink, until};
use crate::rig::add_endpoints;
use crate::{FIRST_RELEASE, row};

const DOMAINS: u32 = 1000;
const EMAILS: usize = 6000;
const SENDERS: usize = 20;
const ROUND_TRIP: Duration = Duration::from_millis(30);

fn address_of(domain: u32) -> Ipv4Addr {
    Ipv4Addr::new(127, 1, (domain / 250) as u8, (domain % 250 + 1) as u8)
}

/// Each sender's share. The largest domain gets a tenth of the mail, and the ten largest a third.
fn recipients() -> Vec<Vec<String>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut address = |number| format!("u{number}@d{}.test", f64::from(DOMAINS + 1).powf(random.f64()) as u32);
    (0..SENDERS).map(|sender| (sender..EMAILS).step_by(SENDERS).map(&mut address).collect()).collect()
}

/// The rate at which `send` gets all the mail to the domains, which take it at `port`.
async fn rate_of(port: u16, send: impl AsyncFn(&[String])) -> f64 {
    let (mx, mut hosts) = (Mx::with_starttls(Certificate::self_signed("mx.test").acceptor()).await, Vec::new());
    for domain in 1..=DOMAINS {
        hosts.push(put_far_away(mx.port(), (address_of(domain), port).into(), ROUND_TRIP).await);
    }
    let (recipients, began) = (recipients(), Instant::now());
    join_all(recipients.iter().map(|share| send(share))).await;
    until("the mail", async || mx.taken() >= EMAILS).await;
    let (rate, inbox) = (EMAILS as f64 / began.elapsed().as_secs_f64(), mx.inbox());
    assert!(
        inbox.len() == EMAILS && inbox.iter().all(|mail| mail.is_encrypted && mail.header("DKIM-Signature").is_some())
    );
    rate
}

async fn synapsea_rate(program: &str) -> f64 {
    let (lab, web, port) = (Lab::on_sqlite().await, WebSink::start().await, free_port());
    let server = lab.server(&[("MX_PORT", &port.to_string()), ("PROGRAM", program)]).await;
    server.add_domain(&lab.dns, "shop.test").await;
    add_endpoints(&server, &web.url, 1).await;
    lab.dns.set_ttl(300);
    for domain in 1..=DOMAINS {
        lab.dns.add(&format!("d{domain}.test"), "MX", &format!("10 mx.d{domain}.test"));
        lab.dns.add(&format!("mx.d{domain}.test"), "A", &address_of(domain).to_string());
    }
    let send = async |share: &[String]| {
        let mut email = receipt("");
        for to in share {
            email["to"] = to.as_str().into();
            server.post("/emails", email.clone()).await;
        }
    };
    let rate = rate_of(port, send).await;
    until("the webhooks", async || web.received().await == 2 * EMAILS).await;
    rate
}

/// It finds the hosts in a table, and is spared DNS.
async fn postfix_rate() -> f64 {
    let (port, table) = (free_port(), NamedTempFile::new().unwrap());
    let hosts = (1..=DOMAINS).map(|domain| format!("d{domain}.test smtp:[{}]:{port}\n", address_of(domain)));
    std::fs::write(table.path(), String::from_iter(hosts)).unwrap();
    let settings = format!(
        "transport_maps = texthash:{}\nsmtp_tls_security_level = may\nsmtp_tls_connection_reuse = yes",
        table.path().display()
    );
    let postfix = SigningPostfix::start(port, &settings).await;
    let html = text(&receipt("")["html"]).replace('\n', "\r\n");
    let send = async |share: &[String]| {
        let mut client = Client::connect(([127, 0, 0, 1], postfix.port()).into()).await;
        client.expect(&[("", "220"), ("EHLO app.test\r\n", "250")]).await;
        for to in share {
            let message = format!("From: orders@shop.test\r\nTo: {to}\r\nContent-Type: text/html\r\n\r\n{html}");
            assert!(client.submit(&[to], message).await.starts_with("250"));
        }
    };
    rate_of(port, send).await
}

pub async fn run() {
    let postfix = postfix_rate().await;
    row("STARTTLS, 30 ms away, 1,000 domains: Postfix with OpenDKIM", format!("{postfix:.0}/s"));
    for (name, program) in [("Synapsea", ""), ("version 0.1.0", &FIRST_RELEASE)] {
        let rate = synapsea_rate(program).await;
        row(&format!("the same with {name}, and webhooks"), format!("{rate:.0}/s, {:.1} × Postfix", rate / postfix));
    }
}
