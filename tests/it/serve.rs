//! The binary as a process: starting, refusing to start, stopping and being killed.

use std::collections::HashSet;
use std::net::TcpListener;

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use crate::lab::api::{Api, text};
use crate::lab::endpoint::Answer;
use crate::lab::process::{Running, free_port, run, synapsea};
use crate::lab::{Lab, eventually};

#[tokio::test]
async fn what_prevents_a_start_is_told_in_one_line() {
    let lab = Lab::on_sqlite().await;
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let file = lab.folder.path().join("file");
    std::fs::write(&file, "").unwrap();
    let faults = [
        ("WEBHOOK_RETRIES", "soon", "SYNAPSEA_WEBHOOK_RETRIES"),
        ("ALLOW_NETWORKS", "everything", "SYNAPSEA_ALLOW_NETWORKS"),
        ("RELAY_DELIVERED", "never", "on-accept"),
        ("RELAY_URL", "ftp://shop:hunter2@relay.test", "SYNAPSEA_RELAY_URL"),
        ("SECRET_KEY", "hunter2", "64 hex digits"),
        ("TLS_CERT", "cert.pem", "SYNAPSEA_TLS_KEY"),
        ("HTTP_LISTEN", &*busy.local_addr().unwrap().to_string(), "SYNAPSEA_HTTP_LISTEN"),
        ("DATA_DIR", &*file.join("data").display().to_string(), "cannot write to the data directory"),
        ("EXTRA_CA", "missing.pem", "missing.pem"),
    ]
    .map(|(name, value, words)| (name, value.to_owned(), words));
    for (name, value, words) in faults {
        let (succeeded, output) = run(synapsea(&lab.settings(&[(name, &value)]), &["serve"])).await;
        assert!(!succeeded && output.lines().count() == 1 && output.contains(words), "{name}: {output}");
        assert!(!output.contains("hunter2"), "{output}");
    }

    let mut server = lab.server(&[]).await;
    assert!(run(synapsea(&lab.settings(&[]), &["serve"])).await.1.contains("another `synapsea serve`"));
    server.process.kill();
    assert!(run(synapsea(&lab.settings(&[]), &["serve", "--dev"])).await.1.contains("holds real mail"));
}

#[tokio::test]
async fn dev_mode_prints_a_working_key_and_sends_nothing_out() {
    let lab = Lab::start().await;
    let address = format!("127.0.0.1:{}", free_port());
    let settings = lab.settings(&[("HTTP_LISTEN", &address), ("ALLOW_NETWORKS", "")]);
    let server = Running::spawn(&mut synapsea(&settings, &["serve", "--dev"]));
    let key = async || Some(server.output().split_once("SYNAPSEA_API_KEY=")?.1.split_once('\n')?.0.to_owned());
    let api = Api::new(format!("http://{address}"), eventually("the key", key).await);

    let hook = api.hook(json!({})).await;
    api.send("anna@a.test", json!({})).await;
    hook.wait("email.delivered", "anna@a.test").await;
    assert_eq!(lab.mx.connections(), 0);
}

#[tokio::test]
async fn sigterm_ends_with_zero_and_the_log_holds_no_secret() {
    let lab = Lab::start().await;
    let mut server = lab.server(&[("LOG_LEVEL", "debug"), ("LOG_FORMAT", "json")]).await;
    server.add_domain(&lab.dns, "shop.test").await;
    let hook = server.hook(json!({})).await;
    server.send("anna@a.test", json!({"text": "Your code is 481516"})).await;
    hook.wait("email.delivered", "anna@a.test").await;
    server.process.signal(Signal::TERM);
    assert!(server.process.exit().await.success());

    let log = server.process.output();
    assert!(
        log.contains("attempt") && ![&server.key, &hook.secret, "code is"].iter().any(|secret| log.contains(secret))
    );
    server.restart().await;
    server.deliveries(&hook, "delivered", 2).await;
    assert_eq!(hook.posts().len(), 2);
}

#[tokio::test]
async fn what_was_accepted_survives_kill_9() {
    let lab = Lab::start().await;
    let mut server = lab.server(&[]).await;
    server.add_domain(&lab.dns, "shop.test").await;
    let hook = server.hook(json!({"events": ["email.delivered"]})).await;
    hook.answer_with(|_| Answer::Hang);
    let answers = join_all((0..60).map(|n| server.send(format!("u{n}@a.test"), json!({})))).await;
    server.process.kill();
    hook.answer_with(|_| Answer::Status(200));
    server.restart().await;

    let told: HashSet<_> =
        (server.deliveries(&hook, "delivered", 60).await.iter()).map(|one| text(&one["email_id"]).to_owned()).collect();
    assert_eq!(told, answers.iter().map(|answer| text(&answer["id"]).to_owned()).collect());
    assert_eq!(lab.mx.inbox().iter().map(|mail| &mail.recipient).collect::<HashSet<_>>().len(), 60);
}
