//! Old and odd programs, and the hosts that Synapsea shares with others.

use std::process::Command;

use encodify::base64::STANDARD;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::lab::Lab;
use crate::lab::api::text;
use crate::lab::mailer::Client;
use crate::lab::node::Node;
use crate::lab::process::{Running, free_port, run, synapsea};

/// A client that has said `hello` and come as far as DATA, with `end` after every line.
async fn at_data(shop: &Node, hello: &[u8], recipient: &str, end: &str) -> Client {
    let mut client = Client::connect(shop.app.addresses.submission).await;
    client.ask("").await;
    if !hello.is_empty() {
        assert!(client.ask([hello, end.as_bytes()].concat()).await.starts_with("250"));
    }
    let login = STANDARD.encode(format!("\0app\0{}", shop.key));
    for (line, code) in [
        (&*format!("AUTH PLAIN {login}"), "235"),
        ("MAIL FROM: Shop <orders@shop.test>", "250"),
        (&format!("RCPT TO:{recipient}"), "250"),
        ("DATA", "354"),
    ] {
        client.expect(&[(&format!("{line}{end}"), code)]).await;
    }
    client
}

#[tokio::test]
async fn any_greeting_line_end_and_envelope_with_one_meaning_sends_the_mail() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    for (hello, recipient, end, address) in [
        (&b"EHLO \xcf\xca-1"[..], "<Anna I. <anna@a.test>>", "\r\n", "anna@a.test"),
        (b"HELO", "bob@a.test", "\n", "bob@a.test"),
        (b"", "<olga.@a.test.>", "\r\n", "\"olga.\"@a.test"),
    ] {
        let mut client = at_data(&shop, hello, recipient, end).await;
        let reply =
            client.ask(["X-Synapsea-Track: off", "Content-Type: text/html", "", "..<p>Hi", ".", ""].join(end)).await;
        assert!(reply.starts_with("250 2.0.0 Ok: queued as em_"), "{reply}");
        let mail = lab.mx.wait(address).await;
        assert_eq!(mail.header("From").unwrap(), "Shop <orders@shop.test>");
        assert_eq!(mail.parsed().body_html(0).unwrap().trim_end(), ".<p>Hi");
        client.expect(&[(&format!("RSET{end}"), "250")]).await;
    }
}

#[tokio::test]
async fn a_wrong_final_dot_gets_an_answer_and_nothing_after_it_is_a_command() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let mut client = at_data(&shop, b"EHLO app", "<anna@a.test>", "\r\n").await;
    client.expect(&[("Subject: Hi\n\nText\n.\r\n", "250"), ("MAIL FROM:<orders@shop.test>\r\n", "421")]).await;
    assert_eq!(lab.mx.wait("anna@a.test").await.parsed().body_text(0).unwrap(), "Text\r\n");
}

#[tokio::test]
async fn a_refusal_shows_the_address_as_it_was_typed() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let mut client = Client::connect(shop.app.addresses.submission).await;
    client.log_in(&shop.key).await;
    let refusal = "553 5.1.3 The address \"डाक्टर@почта\" has an invalid domain name";
    client.expect(&[("MAIL FROM:<>\r\n", "250"), ("RCPT TO:<डाक्टर@почта>\r\n", refusal)]).await;
    let answer = shop.request("POST", "/emails", crate::lab::api::email("डाक्टर@почта", json!({}))).await;
    assert!(text(&answer.json()["message"]).contains("डाक्टर@почта"));
}

#[tokio::test]
async fn a_letter_to_the_postmaster_is_kept_for_the_operator() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let mut client = Client::connect(node.app.addresses.inbound).await;
    client.expect(&[("", "220")]).await;
    let in_full = format!("postmaster@{}", node.app.service.network.hostname);
    for address in ["PostMaster", &in_full] {
        assert!(client.submit(&[address], "Subject: Your host is listed\r\n\r\nHello").await.starts_with("250"));
    }
    assert_eq!(node.list("/reports/unmatched").await.len(), 2);
    client.expect(&[("MAIL FROM:<>\r\n", "250"), ("RCPT TO:<postmaster@a.test>\r\n", "550")]).await;
}

#[tokio::test]
async fn a_receivers_2xx_counts_though_its_body_stalls_or_breaks_off() {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_TIMEOUT", "1s")]).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let hook = node.hook(json!({"endpoint": format!("http://{}/", listener.local_addr().unwrap())})).await;
    for (count, hangs_up) in [(1, false), (2, true)] {
        node.post(&format!("{}/test", hook.path), json!({})).await;
        let (mut stream, _) = listener.accept().await.unwrap();
        assert!(stream.read(&mut [0; 8192]).await.unwrap() > 0);
        stream.write_all(b"HTTP/1.1 202 Accepted\r\nContent-Length: 10\r\n\r\nok").await.unwrap();
        if hangs_up {
            stream.shutdown().await.unwrap();
        }
        assert_eq!(node.deliveries(&hook, "delivered", count).await[0]["attempts"], 1);
    }
}

#[tokio::test]
async fn keys_create_says_what_it_has_made_and_takes_the_only_project() {
    let lab = Lab::start().await;
    let create = async |more: &[&str]| run(synapsea(&lab.settings(&[]), &[&["keys", "create"], more].concat())).await;
    let (_, first) = create(&["--project", "shop"]).await;
    assert!(first.contains("Made a new database") && first.contains("Made the new project \"shop\""), "{first}");
    let (is_made, second) = create(&[]).await;
    assert!(is_made && !second.contains("Made"), "{second}");
    assert!(create(&["--project", "shpo"]).await.1.contains("beside shop"));
    let (is_made, refusal) = create(&[]).await;
    assert!(!is_made && refusal.contains("--project: shop, shpo"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn pgbouncer_in_session_mode_needs_no_setting() {
    let (mut lab, cluster) = Lab::with_own_cluster().await;
    let (folder, port) = (lab.folder.path().to_owned(), free_port());
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = session\nserver_tls_sslmode = require\n",
        cluster.port
    );
    std::fs::write(folder.join("pgbouncer.ini"), settings).unwrap();
    let mut command = Command::new("/usr/sbin/pgbouncer");
    if rustix::process::geteuid().is_root() {
        command.args(["--user", "postgres"]);
    }
    let pooler = Running::spawn(command.arg(folder.join("pgbouncer.ini")));
    crate::lab::eventually("PgBouncer", async || pooler.output().contains("listening on").then_some(())).await;

    lab.database_url = Some(format!("postgres://postgres@127.0.0.1:{port}/postgres"));
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({})).await;
    shop.send("anna@a.test", json!({})).await;
    hook.wait("email.delivered", "anna@a.test").await;
}
