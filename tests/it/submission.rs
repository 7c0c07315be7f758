//! Applications that send over SMTP.

use std::process::Command;

use serde_json::json;
use synapsea::net::tls::Trust;
use synapsea::smtp::client::encrypt;
use synapsea::store::keys::Permission;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::lab::api::text;
use crate::lab::certificates::{Authority, Certificate};
use crate::lab::mailer::Client;
use crate::lab::node::Node;
use crate::lab::process::run;
use crate::lab::{Lab, PUBLIC_URL};

const NOTE: &str = "From: orders@shop.test\r\nSubject: Order\r\n\r\nThank you.";

async fn session(node: &Node, key: &str) -> Client {
    let mut client = Client::connect(node.app.addresses.submission).await;
    assert!(client.log_in(key).await.starts_with("235"));
    client
}

fn id_in(reply: &str) -> &str {
    assert!(reply.starts_with("250"), "{reply}");
    reply.split_whitespace().last().unwrap()
}

async fn shop_with(lab: &Lab, certificate: &Certificate) -> Node {
    let (cert, key, any) = (certificate.cert.to_str().unwrap(), certificate.key.to_str().unwrap(), "127.0.0.1:0");
    lab.shop(&[("TLS_CERT", cert), ("TLS_KEY", key), ("SUBMISSION_TLS_LISTEN", any), ("HTTPS_LISTEN", any)]).await
}

#[tokio::test]
async fn an_old_mailers_message_arrives_readable_tracked_and_signed_without_its_private_headers() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({})).await;
    let head = "From: Shop <orders@shop.test>\nTo: Anna <ANNA@a.test>\nBcc:\n audit@b.test\nSubject: Order\n\
                X-Synapsea-Tags: paid, eu\nX-Synapsea-Metadata: {\"order\": 7}\n\
                Content-Type: text/html; charset=windows-1251\n\n";
    let thanks = b"\xd1\xef\xe0\xf1\xe8\xe1\xee <a href=\"https://shop.test/\">";
    let raw = [head.as_bytes(), thanks, &[b'x'; 70_000]].concat();
    let reply = session(&shop, &shop.key).await.submit(&["anna@a.test", "audit@b.test"], raw).await;

    for address in ["anna@a.test", "audit@b.test"] {
        let (mail, event) = (lab.mx.wait(address).await, hook.wait("email.delivered", address).await);
        let (data, message, wire) = (&event["data"], mail.parsed(), String::from_utf8(mail.raw.clone()).unwrap());
        assert_eq!((&data["tags"], &data["metadata"]), (&json!(["paid", "eu"]), &json!({"order": 7})));
        assert_eq!(data["email_id"], id_in(&reply));
        assert!(message.body_html(0).unwrap().starts_with(&format!("Спасибо <a href=\"{PUBLIC_URL}")));
        assert!(message.date().is_some() && wire.contains(text(&data["message_id"])) && lab.dkim_passes(&mail).await);
        assert!(!wire.contains("audit@") && !wire.contains("X-Synapsea") && wire.lines().all(|line| line.len() <= 998));
    }
    let email = shop.get(&format!("/emails/{}", id_in(&reply))).await;
    assert_eq!((&email["to"], &email["bcc"]), (&json!(["Anna <ANNA@a.test>"]), &json!(["audit@b.test"])));
    assert_eq!(email["from"], "Shop <orders@shop.test>");
}

#[tokio::test]
async fn a_signed_part_arrives_as_it_was_signed() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let signed = "Content-Type: text/html\r\n\r\n<a href=\"https://shop.test/\">Pay</a> \r\n--b\r\n";
    let raw = format!(
        "From: orders@shop.test\r\nContent-Type: multipart/signed; protocol=\"application/pgp-signature\"; boundary=b\r\n\
         \r\n--b\r\n{signed}Content-Type: application/pgp-signature\r\n\r\nAAAA\r\n--b--"
    );
    session(&shop, &shop.key).await.submit(&["anna@a.test"], raw).await;
    let mail = lab.mx.wait("anna@a.test").await;
    assert!(String::from_utf8_lossy(&mail.raw).contains(signed) && lab.dkim_passes(&mail).await);
}

#[tokio::test]
async fn any_live_key_logs_in_and_a_revoked_one_stops_within_its_session() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    assert!(Client::connect(shop.app.addresses.submission).await.log_in("syn_wrong").await.starts_with("535"));
    let key = shop.project("default", Permission::SendOnly).await.key;
    let mut client = session(&shop, &key).await;
    id_in(&client.submit(&["anna@a.test"], NOTE).await);

    let store = &shop.app.service.store;
    let known = store.authenticate(&key).await.unwrap().unwrap();
    store.revoke_key(synapsea::grant::Actor::Operator, &known).await.unwrap();
    assert!(client.submit(&["anna@a.test"], NOTE).await.starts_with("535"));
    assert_eq!(shop.list("/emails").await.len(), 1);
}

#[tokio::test]
async fn the_from_domain_must_be_the_projects_own_unless_nothing_leaves() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let other = shop.project("other", Permission::Full).await;
    let mut client = session(&shop, &other.key).await;
    let refusal = client.submit(&["anna@a.test", "delivered@simulator.test"], NOTE).await;
    assert!(refusal.starts_with("550 5.7.1 shop.test") && refusal.contains("POST /v1/domains"), "{refusal}");
    assert!(other.list("/emails").await.is_empty());
    assert!(client.submit(&["delivered@simulator.test"], NOTE).await.starts_with("250 2.0.0 Ok: queued as em_"));

    other.post("/domains", json!({"name": "shop.test"})).await;
    let reply = client.submit(&["anna@a.test"], NOTE).await;
    assert!(reply.contains("domain_not_verified"), "{reply}");
    assert_eq!(other.get(&format!("/emails/{}", id_in(&reply))).await["last_event"], "failed");

    let lab = Lab::start().await;
    let dev = lab.node(&[("DEV", "true")]).await;
    assert!(session(&dev, &dev.key).await.submit(&["anna@a.test"], NOTE).await.starts_with("250 2.0.0 Ok: queued"));
}

#[tokio::test]
async fn bad_input_is_refused_for_good_and_our_own_fault_for_now() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let mut client = session(&shop, &shop.key).await;
    client.expect(&[("MAIL FROM:<>\r\n", "250"), ("RCPT TO:<anna>\r\n", "553 5.1.3"), ("RSET\r\n", "250")]).await;
    for (header, named) in [
        ("From: second@bank.test".to_owned(), "`From`"),
        ("X-Synapsea-Metadata: [7]".to_owned(), "`metadata`"),
        (format!("X-Synapsea-Tags: {}", "я".repeat(1025)), "`tags`"),
        ("X-Synapsea-List: *".to_owned(), "`list`"),
    ] {
        let reply = client.submit(&["anna@a.test"], format!("{header}\r\n{NOTE}")).await;
        assert!(reply.starts_with("554 5.6.0") && reply.contains(named), "{reply}");
    }
    assert!(shop.list("/emails").await.is_empty());

    shop.app.service.store.database.close().await;
    let reply = client.submit(&["anna@a.test"], NOTE).await;
    assert!(reply.starts_with("451 4.3.0"), "{reply}");
}

#[tokio::test]
async fn a_message_that_is_built_again_under_one_idempotency_key_is_sent_once() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let mut client = session(&shop, &shop.key).await;
    let mut submit = async |run: u8, file: &str| {
        let raw = format!(
            "From: orders@shop.test\r\nResend-Idempotency-Key: order/7\r\nMessage-ID: <{run}@app.test>\r\n\
             Date: Thu, 1 Jan 2026 03:00:0{run} +0300\r\nContent-Type: multipart/mixed; boundary=b{run}\r\n\r\n\
             --b{run}\r\n\r\nHello\r\n--b{run}\r\nContent-Type: a/b; name=f\r\n\r\n{file}\r\n--b{run}--"
        );
        client.submit(&["anna@a.test"], raw).await
    };
    assert_eq!(id_in(&submit(1, "paid").await), id_in(&submit(2, "paid").await));
    assert!(submit(3, "owed").await.starts_with("554 5.5.0 this idempotency key"));
    assert_eq!(shop.list("/emails").await.len(), 1);
}

#[tokio::test]
async fn one_idempotency_key_covers_every_transaction_of_a_message_to_many() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let mut client = session(&shop, &shop.key).await;
    let addresses: Vec<String> = (0..102).map(|number| format!("u{number}@simulator.test")).collect();
    let addresses: Vec<&str> = addresses.iter().map(String::as_str).collect();
    for part in addresses.chunks(50).cycle().take(6) {
        let reply = client.submit(part, format!("X-Synapsea-Idempotency-Key: news/7\r\n{NOTE}")).await;
        assert!(reply.starts_with("250"), "{reply}");
    }
    assert_eq!(shop.list("/emails").await.len(), 3);
}

#[tokio::test]
async fn a_stop_listed_recipients_failure_carries_the_tags_of_the_headers() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({})).await;
    shop.post("/suppressions", json!({"email": "gone@a.test"})).await;
    let raw = format!("X-Synapsea-Tags: заказы\r\nX-Synapsea-Metadata: {{\"чек\": 7}}\r\n{NOTE}");
    assert!(session(&shop, &shop.key).await.submit(&["gone@a.test"], raw).await.contains("all_recipients_suppressed"));
    let data = &hook.wait("email.failed", "gone@a.test").await["data"];
    assert_eq!((&data["tags"], &data["metadata"]), (&json!(["заказы"]), &json!({"чек": 7})));
}

#[tokio::test]
async fn a_renewed_certificate_serves_starttls_implicit_tls_and_https_without_a_restart() {
    let (lab, authority, files) = (Lab::start().await, Authority::create(), Certificate::self_signed("mail.shop.test"));
    let shop = shop_with(&lab, &files).await;
    let (addresses, trust) = (shop.app.addresses, Trust::load(Some(&authority.root())).unwrap());
    let connect = async |address| TcpStream::connect(address).await.unwrap();
    let verified = async |stream| encrypt(stream, &trust.verified, "mail.shop.test").await;
    assert!(verified(connect(addresses.https.unwrap()).await).await.is_err());

    let renewed = authority.issue("mail.shop.test");
    std::fs::copy(&renewed.cert, &files.cert).unwrap();
    std::fs::copy(&renewed.key, &files.key).unwrap();
    let (mut https, mut status) = (verified(connect(addresses.https.unwrap()).await).await.unwrap(), [0; 12]);
    https.write_all(b"GET /healthz HTTP/1.1\r\nHost: mail.shop.test\r\n\r\n").await.unwrap();
    https.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");

    let mut implicit = Client::over(verified(connect(addresses.submission_tls.unwrap()).await).await.unwrap());
    assert!(implicit.log_in(&shop.key).await.starts_with("235"));
    id_in(&implicit.submit(&["anna@a.test"], NOTE).await);
    let mut upgraded = Client::connect(addresses.submission).await;
    upgraded.expect(&[("", "220"), ("EHLO app\r\n", "250"), ("STARTTLS\r\n", "220")]).await;
    assert!(upgraded.encrypted().await.ask("EHLO app\r\n").await.contains("AUTH PLAIN LOGIN"));
}

#[tokio::test]
#[ignore = "needs swaks"]
async fn swaks_submits_with_each_login_and_each_kind_of_tls() {
    let (lab, authority) = (Lab::start().await, Authority::create());
    let shop = shop_with(&lab, &authority.issue("mail.shop.test")).await;
    let (plain, implicit) = (shop.app.addresses.submission, shop.app.addresses.submission_tls.unwrap());
    for (to, server, way) in [
        ("clear@a.test", plain, "--auth PLAIN --pipeline"),
        ("starttls@a.test", plain, "--auth LOGIN --tls"),
        ("implicit@a.test", implicit, "--auth PLAIN --tls-on-connect"),
    ] {
        let mut swaks = Command::new("swaks");
        let line = format!("--server {server} --helo app.shop.test --from orders@shop.test --to {to} {way}");
        swaks.args(line.split(' ')).args(["--auth-user", "app", "--auth-password", &shop.key, "--body", "Hi\n.\nAnna"]);
        let (is_sent, transcript) = run(swaks).await;
        assert!(is_sent && transcript.contains("Ok: queued as em_"), "{transcript}");
        let mail = lab.mx.wait(to).await;
        assert!(mail.parsed().body_text(0).unwrap().starts_with("Hi\r\n.\r\nAnna") && lab.dkim_passes(&mail).await);
    }
}

#[tokio::test]
#[ignore = "needs Node, and `npm ci` in .ci"]
async fn nodemailer_submits_over_verified_tls() {
    const SCRIPT: &str = r#"
        import nodemailer from "nodemailer";
        const [port, secure, pass, to] = process.argv.slice(1);
        const mailer = nodemailer.createTransport({
          host: "127.0.0.1", port, secure: secure === "true", requireTLS: true, auth: { user: "app", pass },
        });
        const { response } = await mailer.sendMail({
          from: { name: "ООО «Ёлка», заказы", address: "orders@shop.test" }, to, subject: "Ваш заказ № 48151 🚚",
          html: '<a href="https://shop.test/">Спасибо</a>', headers: { "X-Synapsea-Tags": "заказы, чек" },
          attachments: [{ filename: "Счёт № 7.pdf", content: Buffer.from([0, 1, 255]) }],
        });
        console.log(response);
    "#;
    let (lab, authority) = (Lab::start().await, Authority::create());
    let shop = shop_with(&lab, &authority.issue("127.0.0.1")).await;
    let (hook, addresses) = (shop.hook(json!({})).await, shop.app.addresses);
    for (to, server, secure) in [
        ("starttls@a.test", addresses.submission, "false"),
        ("implicit@a.test", addresses.submission_tls.unwrap(), "true"),
    ] {
        let mut node = Command::new("node");
        node.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.ci")).env("NODE_EXTRA_CA_CERTS", authority.root());
        node.args(["--input-type=module", "-e", SCRIPT, &server.port().to_string(), secure, &shop.key, to]);
        let (_, reply) = run(node).await;
        let data = &hook.wait("email.delivered", to).await["data"];
        assert_eq!((text(&data["email_id"]), &data["tags"]), (id_in(&reply), &json!(["заказы", "чек"])));

        let mail = lab.mx.wait(to).await;
        let (message, name) = (mail.parsed(), Some("ООО «Ёлка», заказы"));
        assert_eq!(
            (message.from().unwrap().first().unwrap().name(), message.subject()),
            (name, Some("Ваш заказ № 48151 🚚"))
        );
        let file = message.attachment(0).unwrap();
        assert_eq!(
            (mail_parser::MimeHeaders::attachment_name(file), file.contents()),
            (Some("Счёт № 7.pdf"), &[0, 1, 255][..])
        );
        assert!(message.body_html(0).unwrap().contains(PUBLIC_URL) && lab.dkim_passes(&mail).await);
    }
}
