//! Handing a message to an MX or a relay.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use synapsea::net::dns::Dns;
use synapsea::net::guard::Guard;
use synapsea::net::tls::Trust;
use synapsea::transport::{Blame, Content, Egress, Envelope, NextHop, Relay, Settings, Site, SmtpResult, Transport};
use synapsea_core::address::{Address, DomainName};
use synapsea_core::mta_sts::Policy;
use synapsea_core::verdict::{Reason, Verdict};

use crate::lab::certificates::{Authority, Certificate};
use crate::lab::dns::DnsServer;
use crate::lab::endpoint::{Answer, Receiver};
use crate::lab::eventually;
use crate::lab::mx::{HANG_UP, Mx, Options, Tls};

const SENDER: &str = "token@bounces.shop.test";
const CONTROL: &str = "key._domainkey.shop.test";
const MESSAGE: &str = "Subject: Hello\r\n\r\n.\r\n..Hello\r\n";
const POLICY: &str = "version: STSv1\nmode: enforce\nmx: *.lab.test\nmax_age: 604800\n";

/// `a.test` has the MX `mx.lab.test`, at 127.0.0.1.
struct World {
    dns: DnsServer,
    authority: Authority,
}

struct WayOut {
    transport: Transport,
    relay: Option<Relay>,
}

impl std::ops::Deref for WayOut {
    type Target = Transport;

    fn deref(&self) -> &Transport {
        &self.transport
    }
}

impl World {
    async fn start() -> Self {
        let dns = DnsServer::start().await;
        dns.add("a.test", "MX", "10 mx.lab.test");
        dns.add("mx.lab.test", "A", "127.0.0.1");
        dns.add(CONTROL, "TXT", "v=DKIM1; p=");
        Self { dns, authority: Authority::create() }
    }

    /// Everything that the transport connects to is at `port`.
    fn transport_with(&self, port: u16, allowed: &str, relay: Option<&str>) -> WayOut {
        let settings = Settings {
            hostname: "mail.shop.test".to_owned(),
            mx_port: port,
            mta_sts_port: port,
            source_ip: None,
            use_ipv6: false,
        };
        let (dns, guard) = (Dns::new(&[self.dns.address()]).unwrap(), Guard::new(vec![allowed.parse().unwrap()]));
        let transport = Transport::new(settings, &dns, &guard, &Trust::load(Some(&self.authority.root())).unwrap());
        WayOut { transport, relay: relay.map(|url| format!("{url}:{port}").parse().unwrap()) }
    }

    fn direct(&self, port: u16) -> WayOut {
        self.transport_with(port, "127.0.0.0/8", None)
    }

    fn through(&self, relay: &Mx, url: &str) -> WayOut {
        self.transport_with(relay.port(), "127.0.0.2/32", Some(url))
    }
}

/// Another server on the port of `first`, at 127.0.0.`host`.
async fn beside(first: &Mx, host: u8, options: Options) -> Mx {
    Mx::start_with(Options { address: ([127, 0, 0, host], first.port()).into(), ..options }).await
}

struct Text<'a> {
    chunks: &'a [Bytes],
    was_transmitted: AtomicBool,
}

impl<'a> Content for Text<'a> {
    type Message = &'a [Bytes];

    async fn message(&self) -> Option<&'a [Bytes]> {
        Some(self.chunks)
    }

    fn is_memory_wanted(&self, _: &Self::Message) -> bool {
        false
    }

    fn should_continue(&self) -> bool {
        true
    }

    fn transmitted(&self) {
        self.was_transmitted.store(true, Ordering::Relaxed);
    }
}

async fn site_of(transport: &WayOut, domain: &DomainName, policy: Option<&Policy>) -> Result<Site, SmtpResult> {
    transport.site(domain, &transport.mail_hosts(domain, Some(CONTROL)).await?, policy).await
}

async fn send_with(transport: &WayOut, to: &str, chunks: &[Bytes], policy: Option<&Policy>) -> SmtpResult {
    let recipient = &Address::parse(to).unwrap();
    let envelope = Envelope {
        sender: SENDER,
        recipient,
        report_as: transport.relay.as_ref().map(|_| "em_1"),
        canary_name: CONTROL,
    };
    let text = Text { chunks, was_transmitted: false.into() };
    let result = match &transport.relay {
        Some(relay) => transport.deliver(&Egress::default(), NextHop::Relay(relay), envelope, &text).await,
        None => match site_of(transport, recipient.domain(), policy).await {
            Ok(site) => transport.deliver(&Egress::default(), NextHop::Site(&site), envelope, &text).await,
            Err(result) => result,
        },
    };
    assert_eq!(result.transmitted, text.was_transmitted.into_inner());
    result
}

async fn send(transport: &WayOut, to: &str) -> SmtpResult {
    send_with(transport, to, &[MESSAGE.into()], None).await
}

#[track_caller]
fn assert_delivered(result: SmtpResult) {
    assert!(result.judgement.verdict == Verdict::Delivered && result.transmitted, "{result:?}");
}

#[track_caller]
fn assert_failed(result: &SmtpResult, verdict: Verdict, reason: Reason, words: &str) {
    assert_eq!((result.judgement.verdict, result.judgement.reason), (verdict, Some(reason)), "{result:?}");
    assert!(result.explanation().contains(words), "{result:?}");
}

#[tokio::test]
async fn one_connection_carries_messages_and_refusals_and_is_closed_when_idle() {
    for extensions in [&["PIPELINING"][..], &[]] {
        let (world, mx) = (World::start().await, Mx::start_with(Options { extensions, ..Options::default() }).await);
        let transport = world.direct(mx.port());
        mx.at_rcpt("gone@a.test", &["550-5.1.1 No such\r\n550 5.1.1 user"]);
        mx.at_data("spam@a.test", &["554 5.7.1 Message rejected under suspicion of SPAM"]);

        let (gone, spam) = (send(&transport, "gone@a.test").await, send(&transport, "spam@a.test").await);
        assert_failed(&gone, Verdict::Bounced, Reason::NoSuchMailbox, "550-5.1.1 No such\n550 5.1.1 user");
        assert_failed(&spam, Verdict::Rejected, Reason::Spam, "554 5.7.1");
        assert_eq!((gone.transmitted, spam.transmitted), (false, true));
        assert_eq!(gone.smtp.unwrap().host.unwrap(), "mx.lab.test");

        let large = [MESSAGE.into(), Bytes::from("0123456789\r\n".repeat(100_000)), MESSAGE.into()];
        assert_delivered(send_with(&transport, "anna@a.test", &large, None).await);
        assert!(mx.inbox()[0].raw == large.concat() && mx.inbox()[0].return_path == SENDER);
        assert_eq!(mx.connections(), 1);
        if extensions.is_empty() {
            eventually("QUIT", async || mx.commands().pop().filter(|last| last == "QUIT")).await;
        }
    }
}

#[tokio::test]
async fn a_stale_connection_is_no_failure() {
    let (world, mx) = (World::start().await, Mx::start_with(Options { is_one_shot: true, ..Options::default() }).await);
    let transport = world.direct(mx.port());
    for _ in 0..3 {
        assert_delivered(send(&transport, "anna@a.test").await);
    }
    assert_eq!(mx.inbox().len(), 3);

    let mx = Mx::start().await;
    let transport = world.direct(mx.port());
    mx.at_mail(SENDER, &["250 OK", "451 4.7.0 Too many messages in this session", "250 OK"]);
    assert_delivered(send(&transport, "anna@a.test").await);
    assert_delivered(send(&transport, "anna@a.test").await);
}

#[tokio::test]
async fn every_address_of_every_mx_is_tried_in_order_but_a_sent_message_is_not_sent_again() {
    let (world, last) = (World::start().await, Mx::start().await);
    let busy = beside(&last, 2, Options { greeting: "421 4.3.2 Busy", ..Options::default() }).await;
    let closed = beside(&last, 3, Options { greeting: "554 No service", ..Options::default() }).await;
    let spare = beside(&last, 4, Options::default()).await;
    for (name, kind, value) in [
        ("a.test", "MX", "1 unknown.lab.test"),
        ("a.test", "MX", "5 first.lab.test"),
        ("a.test", "MX", "20 spare.lab.test"),
        ("first.lab.test", "A", "127.0.0.2"),
        ("first.lab.test", "A", "127.0.0.3"),
        ("spare.lab.test", "A", "127.0.0.4"),
    ] {
        world.dns.add(name, kind, value);
    }
    let transport = world.direct(last.port());
    assert_delivered(send(&transport, "anna@a.test").await);
    assert_eq!((busy.connections(), closed.connections(), last.inbox().len()), (1, 1, 1));

    last.at_data("lost@a.test", &[HANG_UP]);
    let lost = send(&transport, "lost@a.test").await;
    assert_failed(&lost, Verdict::Deferred, Reason::Connection, "closed");
    assert!(lost.transmitted && spare.connections() == 0);
}

#[tokio::test]
async fn a_refused_greeting_is_final_only_if_no_other_host_may_come_back() {
    let greeting = "554 5.7.1 Client host blocked using zen.spamhaus.org";
    let (world, mx) = (World::start().await, Mx::start_with(Options { greeting, ..Options::default() }).await);
    let transport = world.direct(mx.port());
    assert_failed(&send(&transport, "anna@a.test").await, Verdict::Rejected, Reason::Blocklist, greeting);
    world.dns.add("a.test", "MX", "5 unknown.lab.test");
    assert_failed(&send(&transport, "anna@a.test").await, Verdict::Deferred, Reason::Blocklist, greeting);
}

#[tokio::test]
async fn only_overload_and_rate_limits_ask_the_lane_to_back_off() {
    let (world, mx) = (World::start().await, Mx::start().await);
    let transport = world.direct(mx.port());
    for (reply, congested) in [("421 Busy", true), ("450 4.7.28 Rate limited", true), ("451 4.7.1 Greylisted", false)] {
        mx.at_rcpt("anna@a.test", &[reply]);
        let result = send(&transport, "anna@a.test").await;
        assert_eq!((result.judgement.verdict, result.congested), (Verdict::Deferred, congested), "{reply}");
    }
}

#[tokio::test]
async fn a_failed_mx_lookup_never_falls_back_to_the_web_server() {
    let (world, mx) = (World::start().await, Mx::start().await);
    let transport = world.direct(mx.port());
    world.dns.add("b.test", "A", "127.0.0.1");
    world.dns.fail("b.test", "MX");
    assert_failed(&send(&transport, "anna@b.test").await, Verdict::Deferred, Reason::Dns, "MX of b.test");
    assert_eq!(mx.connections(), 0);

    world.dns.mend("b.test", "MX");
    assert_delivered(send(&transport, "anna@b.test").await);
    world.dns.add("xn--e1afmkfd.test", "CNAME", "a.test");
    assert_delivered(send(&transport, "anna@пример.test").await);
    assert_eq!(mx.inbox()[1].recipient, "anna@xn--e1afmkfd.test");
}

#[tokio::test]
async fn dns_alone_bounces_only_a_null_mx_and_a_confirmed_missing_domain() {
    let (world, mx) = (World::start().await, Mx::start().await);
    let transport = world.direct(mx.port());
    for (name, kind, value) in [
        ("null.test", "MX", "0 ."),
        ("null.test", "A", "127.0.0.1"),
        ("parked.test", "TXT", "for sale"),
        ("dangling.test", "MX", "10 unknown.lab.test"),
        ("dangling.test", "A", "127.0.0.1"),
        ("loop.test", "MX", "10 mail.shop.test"),
        ("loop.test", "MX", "10 mx.lab.test"),
    ] {
        world.dns.add(name, kind, value);
    }
    for (to, verdict, reason, words) in [
        ("a@null.test", Verdict::Bounced, Reason::NullMx, "null MX"),
        ("a@nowhere.test", Verdict::Bounced, Reason::NoSuchDomain, "does not exist"),
        ("a@parked.test", Verdict::Rejected, Reason::Routing, "no MX"),
        ("a@dangling.test", Verdict::Deferred, Reason::Dns, "unknown.lab.test"),
        ("a@loop.test", Verdict::Rejected, Reason::Routing, "loop"),
    ] {
        assert_failed(&send(&transport, to).await, verdict, reason, words);
    }
    world.dns.remove(CONTROL);
    assert_failed(&send(&transport, "a@nowhere.test").await, Verdict::Deferred, Reason::Dns, CONTROL);

    let guarded = world.transport_with(mx.port(), "127.0.0.2/32", None);
    assert_failed(&send(&guarded, "a@a.test").await, Verdict::Deferred, Reason::Connection, "SYNAPSEA_ALLOW_NETWORKS");
    assert_eq!(mx.connections(), 0);
}

#[tokio::test]
async fn a_provider_is_named_by_the_best_mx_and_a_site_by_all() {
    let world = World::start().await;
    let transport = world.direct(0);
    world.dns.add("b.test", "MX", "10 mxs.eu.lab.test");
    world.dns.add("b.test", "MX", "20 backup.other.test");
    world.dns.add("mxs.eu.lab.test", "A", "127.0.0.1");
    for (domain, name) in [("a.test", "lab.test"), ("b.test", "lab.test other.test")] {
        let site = site_of(&transport, &DomainName::parse(domain).unwrap(), None).await.unwrap();
        assert_eq!((&*site.provider, &*site.name), ("lab.test", name));
    }
}

#[tokio::test]
async fn any_certificate_will_do_and_a_failed_handshake_falls_back() {
    let world = World::start().await;
    let self_signed = Tls::Offered(Certificate::self_signed("other.test").acceptor());
    for (tls, is_encrypted) in [(self_signed, true), (Tls::Broken, false)] {
        let mx = Mx::start_with(Options { tls, ..Options::default() }).await;
        assert_delivered(send(&world.direct(mx.port()), "anna@a.test").await);
        assert_eq!(mx.inbox()[0].is_encrypted, is_encrypted);
    }
    let strict = Mx::start_with(Options { tls: Tls::Broken, ..Options::default() }).await;
    strict.at_mail(SENDER, &["530 5.7.0 Must issue a STARTTLS command first"]);
    assert_failed(&send(&world.direct(strict.port()), "anna@a.test").await, Verdict::Deferred, Reason::Tls, "530");
}

#[tokio::test]
async fn a_cyrillic_local_part_needs_smtputf8() {
    let (world, old) = (World::start().await, Mx::start().await);
    let refused = send(&world.direct(old.port()), "анна@a.test").await;
    assert_failed(&refused, Verdict::Rejected, Reason::Smtputf8Unsupported, "SMTPUTF8");

    let new = Mx::start_with(Options { extensions: &["SMTPUTF8"], ..Options::default() }).await;
    assert_delivered(send(&world.direct(new.port()), "анна@a.test").await);
    assert_eq!(new.commands()[1..3], [format!("MAIL FROM:<{SENDER}> SMTPUTF8"), "RCPT TO:<анна@a.test>".to_owned()]);
}

#[tokio::test]
async fn a_relay_is_logged_into_over_verified_tls_and_asked_for_reports() {
    let world = World::start().await;
    let acceptor = world.authority.issue("mx.lab.test").acceptor();
    let login = Some(("shop", "p@ss:w/rd"));
    for (scheme, tls, extensions) in [
        ("smtp", Tls::Offered(acceptor.clone()), &["DSN", "AUTH PLAIN"]),
        ("smtps", Tls::Implicit(acceptor), &["DSN", "AUTH=LOGIN"]),
    ] {
        let relay = Mx::start_with(Options { tls, extensions, login, ..Options::default() }).await;
        let transport = world.through(&relay, &format!("{scheme}://shop:p%40ss%3Aw%2Frd@mx.lab.test"));
        assert_delivered(send(&transport, "anna@nowhere.test").await);
        assert!(relay.inbox()[0].is_encrypted);
        assert!(relay.commands().contains(&format!("MAIL FROM:<{SENDER}> RET=HDRS ENVID=em_1")));
        transport.try_relay(transport.relay.as_ref().unwrap(), &Egress::default(), SENDER).await.unwrap();
    }
}

#[tokio::test]
async fn a_relays_own_troubles_keep_the_mail_queued() {
    let world = World::start().await;
    let untrusted =
        Mx::with_auth("shop", "right", Tls::Offered(Certificate::self_signed("localhost").acceptor())).await;
    let result = send(&world.through(&untrusted, "smtp://shop:right@localhost"), "anna@a.test").await;
    assert_failed(&result, Verdict::Deferred, Reason::Relay, "self-signed");
    assert!(!untrusted.commands().iter().any(|command| command.starts_with("AUTH")));

    let relay = Mx::with_auth("shop", "right", Tls::None).await;
    let result = send(&world.through(&relay, "smtp://shop:wrong@127.0.0.1"), "anna@a.test").await;
    assert_failed(&result, Verdict::Deferred, Reason::Relay, "535");
    assert_eq!(result.blame, Blame::Route);

    let transport = world.through(&relay, "smtp://shop:right@127.0.0.1");
    relay.at_rcpt("anna@a.test", &["554 5.7.1 Relay access denied", "550 5.1.1 User unknown", "250 OK"]);
    assert_failed(&send(&transport, "anna@a.test").await, Verdict::Deferred, Reason::Relay, "554");
    assert_failed(&send(&transport, "anna@a.test").await, Verdict::Bounced, Reason::NoSuchMailbox, "550");
    assert_delivered(send(&transport, "anna@a.test").await);
}

#[tokio::test]
async fn an_enforced_policy_demands_a_listed_host_with_a_valid_certificate() {
    let world = World::start().await;
    let send_under = async |transport: &WayOut, text: &str| {
        send_with(transport, "anna@a.test", &[MESSAGE.into()], Policy::parse("1", text).as_ref()).await
    };
    for (tls, words) in [
        (Tls::None, "no STARTTLS"),
        (Tls::Broken, "does not speak TLS"),
        (Tls::Offered(Certificate::self_signed("mx.lab.test").acceptor()), "self-signed"),
        (Tls::Offered(world.authority.issue("a.test").acceptor()), "another name"),
    ] {
        let mx = Mx::start_with(Options { tls, ..Options::default() }).await;
        let transport = world.direct(mx.port());
        // This also leaves an unverified connection in the pool.
        assert_delivered(send_under(&transport, &POLICY.replace("enforce", "testing")).await);
        assert_failed(&send_under(&transport, POLICY).await, Verdict::Deferred, Reason::Tls, words);
    }
    let mx = Mx::with_starttls(world.authority.issue("mx.lab.test").acceptor()).await;
    let transport = world.direct(mx.port());
    assert_delivered(send_under(&transport, POLICY).await);
    assert_failed(
        &send_under(&transport, &POLICY.replace("lab", "b")).await,
        Verdict::Deferred,
        Reason::Tls,
        "none of",
    );
}

#[tokio::test]
async fn a_policy_is_cached_refreshed_and_outlives_its_record() {
    let world = World::start().await;
    let site = Receiver::with_tls(world.authority.issue("mta-sts.a.test").acceptor()).await;
    site.answer_with(|_| Answer::Body(200, POLICY.to_owned()));
    let (transport, domain) = (world.direct(site.port()), DomainName::parse("a.test").unwrap());
    let at = |hours| Timestamp::UNIX_EPOCH + Duration::from_hours(hours);
    let current = async |stored: &Option<_>, hours| transport.current_policy(&domain, stored.clone(), at(hours)).await;
    let announce = |id| {
        world.dns.remove("_mta-sts.a.test");
        world.dns.add("_mta-sts.a.test", "TXT", &format!("v=STSv1; id={id};"));
    };
    world.dns.add("mta-sts.a.test", "A", "127.0.0.1");
    assert_eq!(current(&None, 0).await, None);

    announce(1);
    let first = current(&None, 0).await;
    assert_eq!(first.as_ref().unwrap().policy(), Policy::parse("1", POLICY));
    assert_eq!(site.posts()[0].path, "/.well-known/mta-sts.txt");
    assert_eq!((current(&first, 23).await, site.posts().len()), (first.clone(), 1));
    assert_eq!(current(&first, 25).await.unwrap().fetched_at, at(25));
    announce(2);
    assert_eq!(current(&first, 1).await.unwrap().id, "2");

    site.answer_with(|_| Answer::Body(302, POLICY.to_owned()));
    assert_eq!((current(&first, 2).await, current(&first, 2).await), (first.clone(), first.clone()));
    assert_eq!(site.posts().len(), 4);
    world.dns.remove("_mta-sts.a.test");
    assert_eq!((current(&first, 167).await, current(&first, 168).await), (first, None));
}
