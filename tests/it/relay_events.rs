//! What hosted relays post: whose it must be, which copy it counts for, and that it counts once.

use std::io::Write;
use std::time::Duration;

use aws_lc_rs::hmac;
use bytes::Bytes;
use serde_json::{Value, json};

use crate::lab::api::{Api, path_of, text};
use crate::lab::mx::{HANG_UP, Mail, Mx, Pause};
use crate::lab::node::Node;
use crate::lab::{Lab, PUBLIC_URL, eventually};

const UNKNOWN_USER: &str = "550 5.1.1 No such user";

/// A shop whose mail takes the route `hosted`.
struct Rig {
    lab: Lab,
    relay: Mx,
    shop: Node,
    admin: Api,
    path: String,
}

fn path_in(route: &Value) -> String {
    text(&route["events_url"]).strip_prefix(PUBLIC_URL).unwrap().to_owned()
}

impl Rig {
    async fn start(provider: &str, events_secret: Option<&str>) -> Self {
        let (lab, relay) = (Lab::start().await, Mx::start().await);
        let shop = lab.shop(&[("MAIL_RETRIES", "1h"), ("TRACKING_LISTEN", "127.0.0.1:0")]).await;
        let admin = shop.admin().await;
        let route = json!({"name": "hosted", "url": relay.url(), "provider": provider, "events_secret": events_secret});
        let path = path_in(&admin.post("/routes", route).await);
        admin.ok("PUT", "/routing", json!({"rules": [{"routes": ["hosted"]}]})).await;
        Self { lab, relay, shop, admin, path }
    }

    async fn send(&self, to: &str, fields: Value) -> Mail {
        let path = path_of(&self.shop.send(to, fields).await);
        eventually("the 250", async || (self.shop.get(&path).await["last_event"] == "sent").then_some(())).await;
        self.relay.wait(to).await
    }

    async fn post(&self, body: &Value) -> u16 {
        self.shop.fetch("POST", &self.path, &[], body.to_string()).await.status
    }

    /// The types of the feed's events for an address, without `email.`.
    async fn story(&self, address: &str) -> String {
        let mut events = self.shop.list("/events?limit=100").await;
        events.retain(|event| event["data"]["to"][0] == address);
        Vec::from_iter(events.iter().map(|event| text(&event["type"]).trim_start_matches("email."))).join(" ")
    }
}

/// The relay's event for a message, carrying what that relay gives back of it.
fn event(provider: &str, mail: &Mail, words: &str) -> Value {
    let (to, header) = (&mail.recipient, |name| mail.header(name).unwrap());
    let json_in = |name| serde_json::from_str::<Value>(&header(name)).unwrap();
    let echoed = || json!([{"name": "x-synapsea-copy", "value": header("X-Synapsea-Copy")}]);
    let bounce =
        json!({"bounceType": "Permanent", "bouncedRecipients": [{"emailAddress": to, "diagnosticCode": words}]});
    match provider {
        "ses" => {
            let tags = header("X-SES-MESSAGE-TAGS");
            let (name, value) = tags.split_once('=').unwrap();
            json!({"eventType": "Bounce", "bounce": bounce, "mail": {"tags": {name: [value]}}})
        }
        "postbox" => json!({"messages": [{"eventType": "Bounce", "bounce": bounce, "mail": {"headers": echoed()}}]}),
        "mailgun" => json!({"event-data": {"event": "failed", "severity": "permanent", "recipient": to,
            "delivery-status": {"message": words}, "user-variables": json_in("X-Mailgun-Variables")}}),
        "sendgrid" => {
            json!([{"event": "bounce", "email": to, "reason": words, "synapsea": json_in("X-SMTPAPI")["unique_args"]["synapsea"]}])
        }
        "postmark" => json!({"RecordType": "Bounce", "Type": "HardBounce", "Email": to, "Details": words,
            "Metadata": {"synapsea": header("X-PM-Metadata-synapsea")}}),
        "brevo" => {
            json!({"event": "hard_bounce", "email": to, "reason": words, "X-Mailin-custom": header("X-Mailin-custom")})
        }
        "mailjet" => {
            json!({"event": "bounce", "hard_bounce": true, "email": to, "comment": words, "CustomID": header("X-MJ-CustomID")})
        }
        "resend" => json!({"type": "email.bounced",
            "data": {"to": [to], "headers": echoed(), "bounce": {"type": "Permanent", "diagnosticCode": [words]}}}),
        _ => json!({"event_name": "transactional_email_status", "status": "hard_bounced", "email": to,
            "delivery_info": {"destination_response": words}, "metadata": json_in("X-UNISENDER-GO")["global_metadata"]}),
    }
}

fn brevo(kind: &str, mail: &Mail, second: i64) -> Value {
    json!({"event": kind, "email": mail.recipient, "X-Mailin-custom": mail.header("X-Mailin-custom"), "ts_event": second})
}

#[tokio::test]
async fn every_relay_brings_our_token_back_and_only_a_servers_words_list_an_address() {
    let rig = Rig::start("ses", None).await;
    for provider in ["ses", "mailgun", "sendgrid", "postmark", "brevo", "mailjet", "resend", "postbox", "unisender"] {
        rig.admin.ok("PATCH", "/routes/hosted", json!({"provider": provider})).await;
        for (name, words, story) in [("gone", UNKNOWN_USER, "sent bounced"), ("live", "", "sent rejected")] {
            let address = format!("{name}.{provider}@a.test");
            let mail = rig.send(&address, json!({})).await;
            let post = event(provider, &mail, words);
            assert_eq!([rig.post(&post).await, rig.post(&post).await], [200, 200]);
            assert_eq!(rig.story(&address).await, story, "{post}");
            assert_eq!(rig.shop.is_suppressed(&address).await, name == "gone");

            // What the relay would replace is not signed, and what it would rewrite is not signed at all.
            let raw = String::from_utf8(mail.raw.clone()).unwrap().replace("\r\nDate: ", "\r\nDate: x").into_bytes();
            let outlasts_a_new_date = ["ses", "mailjet", "resend", "postbox"].contains(&provider);
            if ["brevo", "unisender"].contains(&provider) {
                assert_eq!(mail.header("DKIM-Signature"), None);
            } else {
                assert!(rig.lab.dkim_passes(&mail).await, "{provider}");
                assert_eq!(rig.lab.dkim_passes(&Mail { raw, ..mail }).await, outlasts_a_new_date, "{provider}");
            }
        }
    }
    assert!(rig.shop.events("email.bounced").await.iter().all(|event| event["route"] == "hosted"));
}

#[tokio::test]
async fn a_delay_counts_once_and_a_drop_fails_the_email_without_listing_it() {
    let rig = Rig::start("brevo", None).await;
    let (anna, boris) = (rig.send("anna@a.test", json!({})).await, rig.send("boris@a.test", json!({})).await);
    for (kind, second) in
        [("deferred", 1), ("deferred", 2), ("deferred", 1), ("opened", 3), ("delivered", 4), ("deferred", 5)]
    {
        assert_eq!(rig.post(&brevo(kind, &anna, second)).await, 200);
    }
    assert_eq!(rig.story("anna@a.test").await, "sent deferred deferred delivered");

    rig.post(&brevo("blocked", &boris, 1)).await;
    assert_eq!(rig.shop.events("email.failed").await[0]["reason"], "relay_dropped");
    assert!(rig.shop.list("/suppressions").await.is_empty());
    let health = &rig.admin.get("/routes/hosted").await["health"];
    assert!(health["last_event_at"].is_string() && health["sent_today"] == 2 && health["silent"] == false, "{health}");

    rig.send("vera@a.test", json!({})).await;
    rig.lab.clock.advance(Duration::from_hours(1));
    assert_eq!(rig.admin.get("/routes/hosted").await["health"]["silent"], true);
}

#[tokio::test]
async fn an_event_counts_only_for_its_own_route_and_recipient() {
    let rig = Rig::start("brevo", None).await;
    let other = rig.admin.post("/routes", json!({"name": "other", "url": rig.relay.url(), "provider": "brevo"})).await;
    rig.relay.at_data("anna@a.test", &["250 2.0.0 OK: queued as <12345678.9@relay.test>"]);
    let mail = rig.send("anna@a.test", json!({})).await;
    let by_id = |to, id| json!({"event": "hard_bounce", "email": to, "reason": UNKNOWN_USER, "message-id": id});
    let of_another = event("brevo", &Mail { recipient: "boris@a.test".into(), ..mail.clone() }, UNKNOWN_USER);
    for post in
        [of_another, by_id("boris@a.test", "<12345678.9@relay.test>"), by_id("anna@a.test", "<other@relay.test>")]
    {
        assert_eq!(rig.post(&post).await, 200);
    }
    let own = by_id("Anna@A.test", "<12345678.9@relay.test>");
    for post in [&event("brevo", &mail, UNKNOWN_USER), &own] {
        assert_eq!(rig.shop.fetch("POST", &path_in(&other), &[], post.to_string()).await.status, 200);
    }
    assert_eq!(rig.story("anna@a.test").await, "sent");
    rig.post(&own).await;
    assert_eq!(rig.story("anna@a.test").await, "sent bounced");
}

#[tokio::test]
async fn an_event_that_overtakes_the_250_waits_for_it_or_is_asked_for_again() {
    let rig = Rig::start("brevo", None).await;
    rig.relay.at_data("boris@a.test", &["250 OK: queued as 1234567890"]);
    rig.relay.pause(Pause::BeforeAnswering);
    rig.shop.send(["anna@a.test", "boris@a.test"], json!({})).await;
    rig.relay.wait_for_paused(2).await;
    let with_token = brevo("delivered", &rig.relay.wait("anna@a.test").await, 1);
    let without = json!({"event": "delivered", "email": "boris@a.test", "message-id": "1234567890"});
    assert_eq!(tokio::join!(rig.post(&with_token), rig.post(&without)), (200, 429));

    let answer = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        rig.relay.resume();
    };
    assert_eq!(tokio::join!(rig.post(&without), answer).0, 200);
    assert_eq!([rig.story("anna@a.test").await, rig.story("boris@a.test").await], ["sent delivered"; 2]);
}

#[tokio::test]
async fn an_event_shows_that_an_unanswered_message_was_taken_so_it_is_not_sent_again() {
    let rig = Rig::start("brevo", None).await;
    rig.relay.pause(Pause::BeforeAnswering);
    rig.relay.at_data("anna@a.test", &[HANG_UP]);
    rig.shop.send("anna@a.test", json!({})).await;
    rig.relay.resume();
    rig.shop.wait_for_events("email.deferred", 1).await;
    let commands = rig.relay.commands().concat();
    let token = crate::lab::person::between(&commands, "ENVID=", "RCPT");
    rig.post(&json!({"event": "deferred", "email": "anna@a.test", "X-Mailin-custom": token})).await;
    assert_eq!(rig.story("anna@a.test").await, "deferred sent deferred");
    assert!(rig.lab.queued_mail().await.is_empty());
}

#[tokio::test]
async fn a_post_needs_the_urls_secret_and_the_signature_and_an_old_url_lasts_a_day() {
    let rig = Rig::start("mailgun", Some("signing key")).await;
    let mut post = event("mailgun", &rig.send("anna@a.test", json!({})).await, UNKNOWN_USER);
    let mut sign = |key: &str| {
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), b"1700000000abc");
        let signature = data_encoding::HEXLOWER.encode(signature.as_ref());
        post["signature"] = json!({"timestamp": "1700000000", "token": "abc", "signature": signature});
        post.clone()
    };
    let (forged, sound) = (sign("another key"), sign("signing key"));
    let public = Api::new(format!("http://{}", rig.shop.app.addresses.tracking.unwrap()), String::new());
    let status = async |path: &str, body: Bytes| public.fetch("POST", path, &[], body).await.status;
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    bomb.write_all(&vec![b' '; 11 << 20]).unwrap();
    for (body, expected) in [
        (forged.to_string().into_bytes(), 403),
        (b"{".to_vec(), 400),
        (b"[".repeat(100_000), 400),
        (vec![b' '; 11 << 20], 413),
        (bomb.finish().unwrap(), 413),
    ] {
        assert_eq!(status(&rig.path, body.into()).await, expected);
    }
    assert_eq!(status(&format!("{}x", rig.path), sound.to_string().into()).await, 404);
    assert_eq!(rig.story("anna@a.test").await, "sent");

    let new = path_in(&rig.admin.post("/routes/hosted/rotate", json!({})).await);
    assert_eq!([rig.post(&sound).await, public.fetch("GET", &new, &[], "").await.status], [200, 200]);
    assert_eq!(rig.story("anna@a.test").await, "sent bounced");
    rig.lab.clock.advance(Duration::from_hours(25));
    assert_eq!([rig.post(&sound).await, status(&new, sound.to_string().into()).await], [404, 200]);
    rig.admin.post("/routes/hosted/rotate", json!({"immediate": true})).await;
    assert_eq!(status(&new, sound.to_string().into()).await, 404);
}

#[tokio::test]
async fn sns_is_believed_only_from_its_topic_and_nothing_is_fetched_elsewhere() {
    let topic = "arn:aws:sns:eu-west-1:1:mail";
    let (rig, trap) = (Rig::start("ses", None).await, crate::lab::endpoint::Receiver::start().await);
    let confirmation = json!({"Type": "SubscriptionConfirmation", "TopicArn": topic, "SubscribeURL": trap.url()});
    let sentence =
        json!({"Type": "Notification", "TopicArn": topic, "Message": "Validated.", "SigningCertURL": trap.url()});
    assert_eq!([rig.post(&confirmation).await, rig.post(&sentence).await], [403, 200]);

    rig.admin.ok("PATCH", "/routes/hosted", json!({"events_secret": topic})).await;
    let bare = event("ses", &rig.send("anna@a.test", json!({})).await, UNKNOWN_USER);
    let signed = |topic| {
        json!({"Type": "Notification", "TopicArn": topic, "Message": bare.to_string(),
            "SigningCertURL": "https://sns.eu-west-1.amazonaws.com/key.pem"})
    };
    // The lab's DNS does not know Amazon, so the last one is to be posted again.
    for (post, status) in
        [(&bare, 403), (&sentence, 403), (&signed("arn:aws:sns:eu-west-1:2:mail"), 403), (&signed(topic), 429)]
    {
        assert_eq!(rig.post(post).await, status, "{post}");
    }
    assert!(trap.posts().is_empty() && rig.story("anna@a.test").await == "sent");
}

#[tokio::test]
async fn a_relay_that_reads_the_headers_sees_only_the_copys_own_recipient() {
    let rig = Rig::start("unisender", None).await;
    let headers = json!({"X-UNISENDER-GO": r#"{"strict": false}"#, "Resent-To": "eve@b.test"});
    rig.shop
        .send(
            ["Анна <anna@a.test>", "boris@a.test"],
            json!({"cc": "vera@b.test", "bcc": "log@b.test", "headers": headers}),
        )
        .await;
    for (address, name) in [("anna@a.test", Some("Анна")), ("vera@b.test", None), ("log@b.test", None)] {
        let mail = rig.relay.wait(address).await;
        let parsed = mail.parsed();
        let to = Vec::from_iter(parsed.to().unwrap().iter().map(|one| (one.name(), one.address().unwrap())));
        assert_eq!((to, mail.header("Cc"), mail.header("Resent-To")), (vec![(name, address)], None, None));
        assert!(mail.header("X-UNISENDER-GO").unwrap().contains(r#""strict":true"#));
    }
}

#[tokio::test]
#[ignore = "needs Python"]
async fn the_function_for_postbox_passes_events_on_and_raises_if_they_are_refused() {
    let rig = Rig::start("postbox", Some("s3cret")).await;
    let post = event("postbox", &rig.send("anna@a.test", json!({})).await, UNKNOWN_USER);
    let call = "import json, sys, postbox; postbox.PAUSES_SECONDS = (); postbox.handler(json.loads(sys.argv[1]), None)";
    for (secret, story) in [("wrong", "sent"), ("s3cret", "sent bounced")] {
        let mut python = std::process::Command::new("python3");
        python
            .args(["-B", "-c", call, &post.to_string()])
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples"));
        python
            .env("SYNAPSEA_EVENTS_URL", format!("{}{}", rig.shop.url, rig.path))
            .env("SYNAPSEA_EVENTS_SECRET", secret);
        python.env("no_proxy", "*");
        let (is_fine, output) = crate::lab::process::run(python).await;
        assert_eq!((is_fine, &*rig.story("anna@a.test").await), (secret == "s3cret", story), "{output}");
    }
}
