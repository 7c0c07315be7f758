//! `synapsea doctor`, in a world where every name leads to loopback.

use std::time::Duration;

use serde_json::json;
use synapsea::store::keys::Permission;

use crate::lab::api::text;
use crate::lab::certificates::{Authority, Certificate};
use crate::lab::endpoint::Receiver;
use crate::lab::mx::{Mx, Tls};
use crate::lab::person::Person;
use crate::lab::process::{free_port, run, synapsea};
use crate::lab::{Lab, PUBLIC_URL, Settings};

struct Report {
    is_fit: bool,
    text: String,
}

impl Report {
    /// Asserts that a line starts so, and that it or its fix has these words.
    #[track_caller]
    fn has(&self, start: &str, words: &str) -> &Self {
        let findings = self.text.replace("\n      fix:", " fix:");
        let mut wanted = findings.lines().filter(|line| line.starts_with(start));
        assert!(wanted.any(|line| line.contains(words)), "no {start:?} with {words:?} in:\n{}", self.text);
        self
    }
}

async fn doctor(lab: &Lab, changes: Settings<'_>) -> Report {
    let nobody = format!("127.0.0.1:{}", free_port());
    let settings = lab.settings(&[&[("PUBLIC_URL", ""), ("HTTP_LISTEN", &*nobody)], changes].concat());
    let (is_fit, text) = run(synapsea(&settings, &["doctor", "--probe-domain", "a.test"])).await;
    let faults = text.lines().filter(|line| line.starts_with("FAIL") || line.starts_with("warn")).count();
    assert_eq!((is_fit, text.matches("\n      fix: ").count()), (!text.contains("FAIL"), faults), "{text}");
    Report { is_fit, text }
}

#[tokio::test]
async fn before_the_first_start_it_passes_a_sound_host_and_leaves_nothing_behind() {
    let lab = Lab::start().await;
    for _ in 0..2 {
        let report = doctor(&lab, &[]).await;
        assert!(report.has("warn  database", "there is none").has("ok    outbound port", "mx.lab.test").is_fit);
    }
    assert_eq!(std::fs::read_dir(lab.folder.path()).unwrap().count(), 0);
    assert!(lab.mx.commands().iter().all(|command| !command.starts_with("MAIL")));
}

#[tokio::test]
async fn each_fault_of_the_hosts_name_has_its_own_fix() {
    let lab = Lab::start().await;
    doctor(&lab, &[("HOSTNAME", "new.shop.test")]).await.has("FAIL  host name", "publish an A record");
    doctor(&lab, &[("ALLOW_NETWORKS", "")]).await.has("FAIL  host name", "cannot reach");
    lab.dns.fail("mail.shop.test", "A");
    doctor(&lab, &[]).await.has("FAIL  host name", "SYNAPSEA_DNS_SERVERS");
}

#[tokio::test]
async fn reverse_dns_must_lead_back_to_the_address() {
    // Resolvers call 127.0.0.1 localhost without asking anyone, but they do ask about this spelling of it.
    let (lab, ip) = (Lab::start().await, "::ffff:127.0.0.1");
    let reverse = hickory_resolver::proto::rr::Name::from(ip.parse::<std::net::IpAddr>().unwrap()).to_ascii();
    let check = async || doctor(&lab, &[("PUBLIC_IPS", ip)]).await;
    check().await.has("FAIL  reverse DNS", &format!("set the PTR record of {ip} to mail.shop.test"));
    lab.dns.add(&reverse, "PTR", "vm7.hoster.test");
    check().await.has("FAIL  reverse DNS", "does not point back");
    lab.dns.add("vm7.hoster.test", "AAAA", ip);
    check().await.has("warn  reverse DNS", "greets as mail.shop.test");
    lab.dns.add(&reverse, "PTR", "mail.shop.test");
    check().await.has("FAIL  reverse DNS", "correct SYNAPSEA_PUBLIC_IPS");
    lab.dns.add("mail.shop.test", "AAAA", ip);
    check().await.has("ok    reverse DNS", "is named mail.shop.test");
}

#[tokio::test]
async fn a_closed_port_suggests_a_relay_and_a_relay_is_logged_into() {
    let (lab, relay) = (Lab::start().await, Mx::with_auth("shop", "s3cret", Tls::None).await);
    doctor(&lab, &[("MX_PORT", &free_port().to_string())]).await.has("FAIL  outbound port", "SYNAPSEA_RELAY_URL");
    let url = |password| format!("smtp://shop:{password}@127.0.0.1:{}", relay.port());
    assert!(doctor(&lab, &[("RELAY_URL", &url("s3cret"))]).await.has("ok    relay", "lets us in").is_fit);
    let report = doctor(&lab, &[("RELAY_URL", &url("hunter2"))]).await;
    assert!(!report.has("FAIL  relay", "535").text.contains("hunter2"));
}

#[tokio::test]
async fn domains_are_checked_beside_a_server_and_without_one_and_stay_as_they_were() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let added = shop.post("/domains", json!({"name": "new.test"})).await;
    let report = doctor(&lab, &[]).await;
    report
        .has("ok    domain shop.test", "verified")
        .has("FAIL  domain new.test: dkim", added["records"][0]["value"].as_str().unwrap());
    report
        .has("FAIL  domain new.test: return_path", "priority 10: mail.shop.test")
        .has("warn  domain new.test: dmarc", "p=none");
    shop.stop().await;

    lab.dns.publish(&added);
    for _ in 0..2 {
        doctor(&lab, &[]).await.has("FAIL  domain new.test", "/verify").has("ok    database", "opens");
    }
    doctor(&lab, &[("SECRET_KEY", &"77".repeat(32))]).await.has("FAIL  database", "not the key");
}

#[tokio::test]
async fn nobody_is_advised_to_hand_a_domain_to_another_project() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let (seller, owner) = (shop.project("seller", Permission::Full).await, Person::owner(&shop).await);
    for name in ["shop.test", "news.shop.test"] {
        let claim = seller.post("/domains", json!({"name": name})).await;
        let report = doctor(&lab, &[]).await;
        report.has(&format!("warn  domain {name} of the project \"seller\""), "\"default\" has verified shop.test");
        assert!(report.is_fit && !report.text.contains(text(&claim["records"][0]["name"])), "{}", report.text);

        let project = seller.get("/project").await;
        let page =
            owner.get(&format!("/dashboard/{}/domains/{}", text(&project["id"]), text(&claim["id"]))).await.text();
        assert!(page.contains("only if you mean to allow") && !page.contains("Add these records"), "{page}");
    }
}

#[tokio::test]
async fn the_public_url_must_lead_to_this_installation() {
    let (lab, other_site) = (Lab::start().await, Receiver::start().await);
    let shop = lab.shop(&[]).await;
    let (listener, elsewhere) = (shop.app.addresses.http.to_string(), other_site.url());
    let check = async |url: &str| doctor(&lab, &[("PUBLIC_URL", url), ("HTTP_LISTEN", &listener)]).await;
    let url = shop.url.clone();
    check(&url).await.has("warn  public URL", "leads to this installation, but one-click unsubscribing needs HTTPS");
    check(&elsewhere).await.has("FAIL  public URL", "answered with 200");
    check("https://links.shop.test").await.has("FAIL  public URL", "publish an A record");
    shop.stop().await;
    assert!(check(&url).await.has("warn  public URL", "no server runs").is_fit);
}

#[tokio::test]
async fn a_certificate_is_judged_as_a_client_would_and_before_it_runs_out() {
    let (lab, authority, name) = (Lab::start().await, Authority::create(), "mail.shop.test");
    let soon = (lab.clock.now() + Duration::from_hours(5 * 24)).to_zoned(jiff::tz::TimeZone::UTC).date();
    let mismatched = authority.issue(name);
    std::fs::copy(&authority.issue(name).key, &mismatched.key).unwrap();
    for (files, grade, words) in [
        (authority.issue(name), "ok  ", "valid for mail.shop.test until"),
        (authority.issue_until(name, soon), "warn", &*format!("valid only until {soon}")),
        (authority.issue("other.test"), "warn", "is not for mail.shop.test"),
        (authority.issue_expired(name), "FAIL", "has expired"),
        (Certificate::self_signed(name), "FAIL", "self-signed"),
        (mismatched, "FAIL", "not a usable key"),
    ] {
        let [cert, key, root] = [&files.cert, &files.key, &authority.root()].map(|path| path.display().to_string());
        let report = doctor(&lab, &[("TLS_CERT", &cert), ("TLS_KEY", &key), ("EXTRA_CA", &root)]).await;
        report.has(&format!("{grade}  certificate"), words);
    }
}

#[tokio::test]
async fn a_relay_that_will_never_report_a_delivery_is_a_warning() {
    let (lab, relay) = (Lab::start().await, Mx::start().await);
    let (url, sender) = (("RELAY_URL", &*relay.url()), ("RELAY_ENVELOPE_SENDER", "shop@shop.test"));
    doctor(&lab, &[url, sender]).await.has("warn  reports", "SYNAPSEA_RELAY_DELIVERED");
    assert!(!doctor(&lab, &[url, sender, ("RELAY_DELIVERED", "on-accept")]).await.text.contains("stays `sent`"));
}

#[tokio::test]
async fn a_relay_is_given_the_sender_and_a_hosted_one_its_events_url() {
    let (lab, relay) = (Lab::start().await, Mx::start().await);
    let settings = [("RELAY_URL", &*relay.url()), ("RELAY_PROVIDER", "mailgun"), ("PUBLIC_URL", PUBLIC_URL)];
    let shop = lab.shop(&settings).await;
    let route = shop.admin().await.get("/routes/default").await;
    doctor(&lab, &settings).await.has("ok    events", route["events_url"].as_str().unwrap());

    shop.admin().await.post("/routes", serde_json::json!({"name": "spare", "url": relay.url()})).await;
    relay.at_rcpt("*", &["501 sender address must match authenticated user"]);
    let report = doctor(&lab, &settings).await;
    report.has("FAIL  relay of the route default", "SYNAPSEA_RELAY_ENVELOPE_SENDER");
    report.has("FAIL  relay of the route spare", "b-test@bounces.shop.test");
    assert!(relay.inbox().is_empty());
}
