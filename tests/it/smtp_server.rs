//! The SMTP server, with a handler that keeps what it is given.

use std::io::Cursor;
use std::net::IpAddr;
use std::sync::Arc;

use encodify::base64::STANDARD;
use parking_lot::Mutex;
use synapsea::net::tls::TlsAcceptor;
use synapsea::smtp::server::{Envelope, Handler, Refusal, Server};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use crate::lab::certificates::Certificate;
use crate::lab::mailer::Client;

/// The address that an in-memory client claims; nothing connects to it.
const REMOTE: [u8; 4] = [192, 0, 2, 1];
const LOCAL: [u8; 4] = [127, 0, 0, 1];
/// With the password `key`.
const LOGIN: &str = "AUTH PLAIN AGFwaQBrZXk=\r\n";
const ENVELOPE: &str = "MAIL FROM:<>\r\nRCPT TO:<a@here.test>\r\nDATA\r\n";

type Kept = Vec<(Envelope, Vec<u8>)>;

#[derive(Clone, Default)]
struct Keeper<const LOGIN: bool>(Arc<Mutex<Kept>>);

impl<const LOGIN: bool> Handler for Keeper<LOGIN> {
    type Login = ();
    const MAX_SIZE: usize = 20_000;
    const MAX_RECIPIENTS: usize = 2;
    const NEEDS_LOGIN: bool = LOGIN;

    async fn login(&self, password: &str) -> Result<(), Refusal> {
        if password == "key" { Ok(()) } else { Err(Refusal::new(535, "5.7.8", "Wrong key")) }
    }

    async fn recipient(&self, address: &str) -> Result<(), Refusal> {
        let refusal = || Refusal::new(550, "5.7.1", format!("Not here:\r\n250 {address}"));
        address.ends_with("@here.test").then_some(()).ok_or_else(refusal)
    }

    async fn message(&self, login: Option<()>, envelope: Envelope, data: Vec<u8>) -> Result<String, Refusal> {
        assert_eq!(login.is_some(), LOGIN);
        self.0.lock().push((envelope, data));
        Ok("Kept".to_owned())
    }
}

fn server<H>(handler: H, tls: Option<TlsAcceptor>, implicit_tls: bool) -> Server<H> {
    Server { hostname: "mail.shop.test".to_owned(), tls, implicit_tls, trusted: Vec::new(), handler }
}

/// Says everything at once, and gives the code of each reply after the greeting, and the messages kept.
async fn say<const LOGIN: bool>(peer: [u8; 4], input: impl Into<Vec<u8>>) -> (String, Kept) {
    let (keeper, (output, mut heard), mut text) =
        (Keeper::<LOGIN>::default(), tokio::io::duplex(1 << 20), String::new());
    server(keeper.clone(), None, false).converse(tokio::io::join(Cursor::new(input.into()), output), peer.into()).await;
    heard.read_to_string(&mut text).await.unwrap();
    assert!(text.split_inclusive('\n').all(|line| line.len() <= 512 && line.ends_with("\r\n")));
    let codes: Vec<_> = text.lines().skip(1).filter(|line| &line[3..4] == " ").map(|line| &line[..3]).collect();
    (codes.join(" "), keeper.0.lock().clone())
}

#[tokio::test]
async fn pipelined_messages_reach_the_handler_with_only_its_own_recipients() {
    let long = "x".repeat(15_000);
    let input = format!(
        "EHLO x\r\nmail from: <анна@a.test> SMTPUTF8\r\nRCPT TO:<я@else.test>\r\nRCPT TO:<a@here.test>\r\n\
         RCPT TO:<b@here.test>\r\nRCPT TO:<c@here.test>\r\nDATA\r\n..a\n{long}\r\n.\r\n{ENVELOPE}.\r\nQUIT\r\nNOOP\r\n"
    );
    let (codes, kept) = say::<false>(REMOTE, input).await;
    assert_eq!(codes, "250 250 550 250 250 452 354 250 250 250 354 250 221");
    assert_eq!(kept[0].0.sender, "анна@a.test");
    assert_eq!(kept[0].0.recipients, ["a@here.test", "b@here.test"]);
    assert!(kept[0].1 == format!(".a\n{long}\r\n").as_bytes() && kept[1].1.is_empty());
}

#[tokio::test]
async fn nothing_is_smuggled_and_a_message_cut_short_is_dropped() {
    let (_, kept) =
        say::<false>(REMOTE, format!("HELO x\r\n{ENVELOPE}a\n.\r\n{ENVELOPE}b\r\n.\r\n{ENVELOPE}c\r\n.")).await;
    assert_eq!(kept.len(), 1);
    assert_eq!(kept[0].1, format!("a\n.\r\n{ENVELOPE}b\r\n").as_bytes());
}

#[tokio::test]
async fn each_limit_has_its_refusal() {
    let message = |length: usize| format!("EHLO x\r\n{ENVELOPE}{}\r\n.\r\nNOOP\r\n", "x".repeat(length - 2));
    for (input, expected) in [
        (message(20_000), "250 250 250 354 250 250".to_owned()),
        (message(20_001), "250 250 250 354 552 250".to_owned()),
        ("EHLO x\r\nMAIL FROM:<> SIZE=20001\r\n".to_owned(), "250 552".to_owned()),
        (format!("RCPT TO:<a@here.test>\r\nDATA\r\nSTARTTLS\r\n{LOGIN}"), "503 554 502 502".to_owned()),
        (format!("NOOP {}\r\nNOOP\r\n", "x".repeat(5000)), "500".to_owned()),
        ("POST / HTTP/1.1\r\nEHLO x\r\n".to_owned(), "421".to_owned()),
        ("WHAT\r\n".repeat(100), "500 ".repeat(20) + "421"),
        ("NOOP\r\n".repeat(3000), "250 ".repeat(2000) + "421"),
    ] {
        assert_eq!(say::<false>(REMOTE, input).await.0, expected);
    }
}

#[tokio::test]
async fn a_login_comes_in_any_form_but_in_the_clear_only_from_loopback() {
    let (user, key) = (STANDARD.encode("api"), STANDARD.encode("key"));
    for (peer, login, expected) in [
        (LOCAL, LOGIN.to_owned(), "250 235 250"),
        (LOCAL, LOGIN.replace("PLAIN ", "plain\r\n"), "250 334 235 250"),
        (LOCAL, format!("AUTH LOGIN\r\n{user}\r\n{key}\r\n"), "250 334 334 235 250"),
        (LOCAL, format!("AUTH LOGIN =\r\n{key}\r\n"), "250 334 235 250"),
        (LOCAL, format!("AUTH LOGIN {key}\r\n{user}\r\n"), "250 334 535 530"),
        (LOCAL, "AUTH LOGIN\r\n*\r\n".to_owned(), "250 334 501 530"),
        (LOCAL, "AUTH CRAM-MD5\r\n".to_owned(), "250 504 530"),
        (REMOTE, LOGIN.to_owned(), "250 538 530"),
    ] {
        assert_eq!(say::<true>(peer, format!("EHLO x\r\n{login}MAIL FROM:<>\r\n")).await.0, expected, "{login}");
    }
}

#[tokio::test]
async fn starttls_forgets_what_came_before_it_and_unlocks_the_login() {
    let (keeper, (ours, theirs)) = (Keeper::<true>::default(), tokio::io::duplex(1 << 16));
    let acceptor = Certificate::self_signed("mail.shop.test").acceptor();
    tokio::spawn(server(keeper.clone(), Some(acceptor), false).converse(theirs, IpAddr::from(REMOTE)));
    let mut client = Client::over(ours);
    client.expect(&[("", "220")]).await;
    let offers = client.ask("EHLO x\r\n").await;
    assert!(offers.contains("STARTTLS") && !offers.contains("AUTH"));
    client.expect(&[("STARTTLS\r\nEHLO injected\r\n", "220")]).await;

    let mut client = client.encrypted().await;
    client.expect(&[("MAIL FROM:<>\r\n", "530")]).await;
    let offers = client.ask("EHLO x\r\n").await;
    assert!(!offers.contains("STARTTLS") && offers.contains("AUTH PLAIN LOGIN"));
    client.expect(&[(LOGIN, "235"), (ENVELOPE, "250"), ("", "250"), ("", "354"), (".\r\n", "250 2.0.0 Kept")]).await;
}

#[tokio::test]
async fn shutdown_dismisses_the_idle_and_finishes_the_message_in_flight() {
    let (keeper, shutdown) = (Keeper::<false>::default(), CancellationToken::new());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, acceptor) = (listener.local_addr().unwrap(), Certificate::self_signed("mail.shop.test").acceptor());
    let serving = tokio::spawn(server(keeper.clone(), Some(acceptor), true).serve(listener, shutdown.clone()));
    let connect = async || Client::over(TcpStream::connect(address).await.unwrap()).encrypted().await;
    let (mut idle, mut busy) = (connect().await, connect().await);
    idle.expect(&[("", "220")]).await;
    busy.expect(&[("", "220"), ("EHLO x\r\n", "250"), (ENVELOPE, "250"), ("", "250"), ("", "354")]).await;

    shutdown.cancel();
    idle.expect(&[("", "421")]).await;
    busy.expect(&[("late\r\n.\r\n", "250"), ("", "421")]).await;
    drop((idle, busy));
    serving.await.unwrap();
    assert_eq!(keeper.0.lock()[0].1, b"late\r\n");
}

#[tokio::test]
async fn no_bytes_make_the_server_panic_hang_or_take_foreign_mail() {
    let phrases = "EHLO x\r\n|MAIL FROM:|RCPT TO:|<a@here.test>\r\n|<b@else.test>\r\n|DATA\r\n|\r\n.\r\n|RSET\r\n|\
                   STARTTLS|AUTH |\r\n|\r|\n|.|<|>|\"|\\|@|:| SIZE=|99999999999999999999|я|\0";
    let phrases: Vec<_> = phrases.split('|').chain([ENVELOPE, LOGIN]).collect();
    let (mut random, mut messages) = (fastrand::Rng::with_seed(2525), 0);
    for _ in 0..3000 {
        let mut input = b"EHLO x\r\n".to_vec();
        for _ in 0..random.usize(..60) {
            input.extend(random.choice(&phrases).unwrap().bytes().chain((random.u8(..10) == 0).then(|| random.u8(..))));
        }
        let (_, kept) = say::<false>(REMOTE, input).await;
        assert!(kept.iter().flat_map(|(envelope, _)| &envelope.recipients).all(|to| to.ends_with("@here.test")));
        messages += kept.len();
    }
    assert!(messages > 50, "only {messages} inputs got as far as a message");
}
