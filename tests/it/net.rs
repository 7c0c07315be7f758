//! HTTP in both directions, certificates, and the check of a domain's records.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::routing::post;
use encodify::base64::STANDARD;
use hyper::Request;
use synapsea::net::dns::{Dns, DnsError};
use synapsea::net::guard::Guard;
use synapsea::net::http_client::{self, HttpClient, HttpError};
use synapsea::net::http_server;
use synapsea::net::records::{DkimKey, Expected, Purpose, Senders, SpfNeeds, Status};
use synapsea::net::server_certificates::ServerCertificates;
use synapsea::net::tls::{TlsAcceptor, Trust};
use synapsea_core::address::DomainName;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::lab::certificates::{Authority, Certificate};
use crate::lab::dns::DnsServer;
use crate::lab::endpoint::{Answer, Receiver};

/// `app.test` is at 127.0.0.1.
struct World {
    zone: DnsServer,
    dns: Dns,
    authority: Authority,
}

impl World {
    async fn start() -> Self {
        let zone = DnsServer::start().await;
        zone.add("app.test", "A", "127.0.0.1");
        Self { dns: Dns::new(&[zone.address()]).unwrap(), zone, authority: Authority::create() }
    }

    fn client(&self, allowed: &str) -> HttpClient {
        let trust = Trust::load(Some(&self.authority.root())).unwrap();
        HttpClient::new(&self.dns, &Guard::new(vec![allowed.parse().unwrap()]), &trust)
    }
}

async fn send(client: &HttpClient, url: &str) -> Result<http_client::HttpResponse, HttpError> {
    client.send(Request::post(url).body("{}".into()).unwrap(), Duration::from_secs(20), 16).await
}

async fn serve(router: Router, tls: Option<TlsAcceptor>) -> (SocketAddr, CancellationToken, JoinHandle<()>) {
    let (listener, shutdown) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), CancellationToken::new());
    let address = listener.local_addr().unwrap();
    (address, shutdown.clone(), tokio::spawn(http_server::serve(listener, router, tls, shutdown)))
}

#[tokio::test]
async fn no_data_no_name_and_no_answer_are_three_things() {
    let World { zone, dns, .. } = World::start().await;
    assert_eq!(dns.txt("app.test").await, Ok(vec![]));
    assert_eq!(dns.txt("nowhere.test").await, Err(DnsError::NoSuchName));
    zone.fail("app.test", "AAAA");
    assert_eq!(dns.addresses("app.test").await, Ok(vec![[127, 0, 0, 1].into()]));
    zone.remove("app.test");
    assert!(matches!(dns.addresses("app.test").await, Err(DnsError::Unavailable(_))));

    zone.add("2.0.0.10.in-addr.arpa", "PTR", "Mail.shop.test");
    assert_eq!(dns.ptr([10, 0, 0, 2].into()).await.unwrap(), ["mail.shop.test"]);
    assert!(dns.addresses("localhost").await.unwrap()[0].is_loopback());
}

#[tokio::test]
async fn only_the_uncached_resolver_sees_a_change_at_once() {
    let World { zone, dns, .. } = World::start().await;
    zone.set_ttl(600);
    for value in ["old", "new"] {
        zone.remove("app.test");
        zone.add("app.test", "TXT", value);
        assert_eq!(dns.txt("app.test").await.unwrap(), ["old"]);
        assert_eq!(dns.uncached().txt("app.test").await.unwrap(), [value]);
    }
}

#[tokio::test]
async fn an_answer_is_cut_a_redirect_is_not_followed_and_the_connection_is_kept() {
    let (world, receiver) = (World::start().await, Receiver::start().await);
    let client = world.client("127.0.0.0/8");
    world.zone.add("two.test", "A", "127.0.0.2");
    world.zone.add("two.test", "A", "127.0.0.1");
    for (status, length) in [(302, 100_000), (200, 10), (500, 10_000_000)] {
        receiver.answer_with(move |_| Answer::Body(status, "x".repeat(length)));
        let answer = send(&client, &receiver.url_at("two.test")).await.unwrap();
        assert_eq!((answer.status.as_u16(), answer.body.len()), (status, length.min(16)));
    }
    assert_eq!((receiver.posts().len(), receiver.connections()), (3, 1));
    assert_eq!(receiver.posts()[0].headers["content-length"], "2");
}

#[tokio::test]
async fn only_a_reused_connection_that_closes_gets_a_second_try() {
    let (world, receiver) = (World::start().await, Receiver::start().await);
    let client = world.client("127.0.0.0/8");
    let answers = parking_lot::Mutex::new(vec![Answer::Close, Answer::Status(200), Answer::Close, Answer::Status(204)]);
    receiver.answer_with(move |_| answers.lock().remove(0));
    assert_eq!(send(&client, &receiver.url()).await.unwrap_err(), HttpError::Closed);
    assert_eq!(send(&client, &receiver.url()).await.unwrap().status, 200);
    assert_eq!(send(&client, &receiver.url()).await.unwrap().status, 204);
}

#[tokio::test]
async fn the_guard_stops_literal_and_resolved_addresses_before_any_connection() {
    let (world, receiver) = (World::start().await, Receiver::start().await);
    for host in ["127.0.0.1", "[::ffff:127.0.0.1]", "app.test", "localhost"] {
        let error = send(&world.client("127.0.0.2/32"), &receiver.url_at(host)).await.unwrap_err();
        assert!(error.to_string().contains("SYNAPSEA_ALLOW_NETWORKS"), "{host}: {error}");
    }
    assert_eq!(receiver.connections(), 0);
}

#[tokio::test]
async fn each_failure_is_told_in_plain_words() {
    let (world, plain) = (World::start().await, Receiver::start().await);
    let client = world.client("127.0.0.0/8");
    let secure = Receiver::with_tls(world.authority.issue("app.test").acceptor()).await;
    let expired = Receiver::with_tls(world.authority.issue_expired("app.test").acceptor()).await;
    let self_signed = Receiver::with_tls(Certificate::self_signed("app.test").acceptor()).await;
    let unheard = TcpSocket::new_v4().unwrap();
    unheard.bind(([127, 0, 0, 1], 0).into()).unwrap();
    world.zone.fail("broken.test", "A");

    assert_eq!(send(&client, &secure.url_at("app.test")).await.unwrap().status, 200);
    for (url, words) in [
        (plain.url_at("nowhere.test"), "nowhere.test was not found"),
        (plain.url_at("broken.test"), "DNS lookup failed"),
        (format!("http://{}", unheard.local_addr().unwrap()), "connection refused"),
        (secure.url(), "for another name"),
        (expired.url_at("app.test"), "has expired"),
        (self_signed.url_at("app.test"), "SYNAPSEA_EXTRA_CA"),
        (plain.url().replace("http", "https"), "does not speak TLS"),
    ] {
        let error = send(&client, &url).await.unwrap_err();
        assert!(error.to_string().contains(words), "{url}: {error}");
    }
    plain.answer_with(|_| Answer::Hang);
    let request = Request::post(plain.url()).body("".into()).unwrap();
    let error = client.send(request, Duration::from_millis(50), 0).await.unwrap_err();
    assert!(error.is_timeout() && error.to_string() == "timed out after 0.05 s");
}

#[tokio::test]
async fn a_renewed_certificate_is_served_once_both_files_are_in_place() {
    let world = World::start().await;
    let (files, renewed) = (world.authority.issue_expired("app.test"), world.authority.issue("app.test"));
    let peer = post(async |ConnectInfo(peer): ConnectInfo<SocketAddr>| peer.ip().to_string());
    let (address, ..) = serve(Router::new().route("/", peer), Some(files.acceptor())).await;
    let (client, url) = (world.client("127.0.0.0/8"), format!("https://app.test:{}", address.port()));

    std::fs::copy(&renewed.cert, &files.cert).unwrap();
    let refusal = ServerCertificates::new("lab.test", Some((&files.cert, &files.key))).unwrap_err();
    assert!(refusal.to_string().contains("not a usable key"));
    assert!(send(&client, &url).await.unwrap_err().to_string().contains("expired"));
    std::fs::copy(&renewed.key, &files.key).unwrap();
    assert_eq!(send(&client, &url).await.unwrap().body, b"127.0.0.1");
}

#[tokio::test]
async fn a_client_that_is_still_sending_hears_its_refusal() {
    let (address, ..) = serve(Router::new().route("/", post(async |body: String| body)), None).await;
    let filler = "x".repeat(20_000_000);
    for (request, status) in [
        (format!("POST / HTTP/1.1\r\nContent-Length: {}\r\n\r\n{filler}", filler.len()), "HTTP/1.1 413"),
        (format!("POST / HTTP/1.1\r\nCookie: {filler}\r\n\r\n"), "HTTP/1.1 431"),
    ] {
        let (mut stream, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with(status), "{answer}");
    }
}

#[tokio::test]
async fn shutdown_closes_idle_connections_and_answers_the_request_in_flight() {
    let (world, entered, released) = (World::start().await, Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (entered.clone(), released.clone());
    let slow = post(async move || {
        signals.0.notify_one();
        signals.1.notified().await;
    });
    let (address, shutdown, server) = serve(Router::new().route("/", slow), None).await;
    let mut idle = TcpStream::connect(address).await.unwrap();
    let client = world.client("127.0.0.0/8");
    let in_flight = tokio::spawn(async move { send(&client, &format!("http://{address}")).await });

    entered.notified().await;
    shutdown.cancel();
    assert_eq!(idle.read(&mut [0]).await.unwrap(), 0);
    released.notify_one();
    assert_eq!(in_flight.await.unwrap().unwrap().status, 200);
    server.await.unwrap();
}

/// As long as an RSA-2048 key, which is all that the check can tell.
fn key() -> Vec<u8> {
    (0..=255).cycle().take(294).collect()
}

fn expected(world: &World) -> Expected {
    world.zone.add("mail.shop.test", "A", "192.0.2.7");
    Expected {
        domain: DomainName::parse("news.shop.test").unwrap(),
        key: DkimKey { selector: "s1".to_owned(), public_key: STANDARD.encode(key()) },
        next_key: None,
        return_path_domain: "bounces.news.shop.test".to_owned(),
        tracking: None,
        spf: SpfNeeds {
            hostname: "mail.shop.test".to_owned(),
            public_ips: vec![],
            include: None,
            senders: Senders { is_direct: true, gets_bounces: true, has_own_host: true, ..Senders::default() },
        },
    }
}

#[tokio::test]
async fn records_are_missing_then_verified_and_unknown_in_an_outage() {
    for public_ips in [vec![], vec!["192.0.2.9".parse().unwrap(), "2001:db8::9".parse().unwrap()]] {
        let world = World::start().await;
        let mut expected = expected(&world);
        expected.spf.public_ips = public_ips;
        let statuses = async || expected.check(&world.dns).await.iter().map(|each| each.status).collect::<Vec<_>>();
        assert_eq!(statuses().await, [Status::Missing; 4]);
        for record in expected.records() {
            let priority = record.priority.map(|priority| format!("{priority} ")).unwrap_or_default();
            world.zone.add(&record.name, &record.kind, &(priority + &record.value));
        }
        assert_eq!(statuses().await, [Status::Verified; 4]);
        for record in &expected.records() {
            world.zone.fail(&record.name, &record.kind);
        }
        assert_eq!(statuses().await, [Status::Unknown; 4]);
    }
}

#[tokio::test]
async fn records_are_judged_by_meaning_and_each_fault_is_named() {
    use Purpose::{Dkim, Dmarc, ReturnPath, Spf};
    use Status::{Missing, Unknown, Verified, Wrong};

    let world = World::start().await;
    let expected = expected(&world);
    world.zone.add("spf.host.test", "TXT", "v=spf1 ip4:192.0.2.0/24 -all");
    world.zone.add("alias.shop.test", "A", "192.0.2.7");
    world.zone.fail("down.test", "TXT");
    let (dkim, bounces, ours) = ("s1._domainkey.news.shop.test", "bounces.news.shop.test", &expected.key.public_key);
    let cases: &[(_, _, &[&str], _, _)] = &[
        (Dkim, dkim, &[&format!("t=s ; p = {} {};", &ours[..99], &ours[99..])], Verified, ""),
        (Dkim, dkim, &[&format!("p={}", STANDARD.encode(&key()[24..]))], Verified, ""),
        (Dkim, dkim, &[&format!("v=DKIM1; p={}", &ours[..240])], Wrong, "only a part"),
        (Dkim, dkim, &[&format!("h=sha1; p={ours}")], Wrong, "forbids"),
        (Dkim, &format!("{dkim}.shop.test"), &["v=DKIM1; p="], Missing, "give its name as s1._domainkey.news"),
        (Spf, bounces, &["site-verification=1", "v=spf1 include:spf.host.test -all"], Verified, ""),
        (Spf, bounces, &["v=spf1 -all a:mail.shop.test"], Wrong, "192.0.2.7"),
        (Spf, bounces, &["v=spf1 a:mail.shop.test", "v=spf1 -all"], Wrong, "exactly one"),
        (Spf, bounces, &["v=spf1 ip4:banana a:mail.shop.test"], Wrong, "syntax"),
        (Spf, bounces, &["v=spf1 include:down.test -all"], Unknown, "lookup failed"),
        (Spf, bounces, &["\"v=spf1 a:mail.shop.test ~all\""], Wrong, "quotes"),
        (Spf, bounces, &["v=sfp1 a:mail.shop.test ~all"], Wrong, "begin with v=spf1"),
        (Spf, bounces, &["site-verification=1"], Missing, "no SPF"),
        (Dkim, dkim, &[&format!("\"v=DKIM1; p={ours}\"")], Wrong, "quotes"),
        (Dmarc, "_dmarc.news.shop.test", &["v=dmarc1; p=none"], Wrong, "begin with v=DMARC1"),
        (ReturnPath, bounces, &["5 alias.shop.test", "20 app.test"], Verified, ""),
        (ReturnPath, bounces, &["10 mail.shop.test", "5 app.test"], Wrong, "app.test"),
        (ReturnPath, bounces, &["0 ."], Wrong, "not to mail.shop.test"),
        (Dmarc, "_dmarc.shop.test", &["v=DMARC1;p=Reject;rua=mailto:a@shop.test"], Verified, ""),
        (Dmarc, "_dmarc.news.shop.test", &["v=DMARC1; p=strict"], Wrong, "p=none"),
    ];
    for &(purpose, name, values, status, words) in cases {
        for value in values {
            world.zone.add(name, if purpose == ReturnPath { "MX" } else { "TXT" }, value);
        }
        let checked = expected.check(&world.dns).await.into_iter().find(|each| each.record.purpose == purpose).unwrap();
        let problem = checked.problem.as_ref().map(ToString::to_string).unwrap_or_default();
        assert!(checked.status == status && problem.contains(words), "{checked:?}");
        assert!(status != Wrong || !checked.found.is_empty(), "{checked:?}");
        world.zone.remove(name);
    }
}
