//! `synapsea listen` and `synapsea trigger`, as processes.

use std::process::Command;

use serde_json::json;
use synapsea::store::keys::Permission;
use synapsea_core::event::EventTypes;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::lab::api::{Api, text};
use crate::lab::endpoint::{Answer, Receiver};
use crate::lab::process::{Running, free_port, run, synapsea};
use crate::lab::{Lab, eventually};

fn command(lab: &Lab, api: &Api, arguments: &[&str]) -> Command {
    let settings =
        [("URL", api.url.clone()), ("API_KEY", api.key.clone()), ("DNS_SERVERS", lab.dns.address().to_string())];
    synapsea(&settings.map(|(name, value)| (name.to_owned(), value)).into(), arguments)
}

async fn shows(process: &Running, words: &str) -> String {
    eventually(words, async || Some(process.output()).filter(|output| output.contains(words))).await
}

/// Starts `listen`, and gives its secret once it is ready.
async fn listen(lab: &Lab, api: &Api, arguments: &[&str]) -> (Running, String) {
    let process = Running::spawn(&mut command(lab, api, &[&["listen"], arguments].concat()));
    let output = shows(&process, "=\n").await;
    (process, output.split_whitespace().find(|word| word.starts_with("whsec_")).unwrap().to_owned())
}

#[tokio::test]
async fn all_eight_triggered_events_are_forwarded_signed_and_the_local_answer_is_shown() {
    let (lab, local) = (Lab::start().await, Receiver::start().await);
    let node = lab.node(&[("ALLOW_NETWORKS", "")]).await;
    local.answer_with(|_| Answer::Body(500, "no table\n\x1b[2J\"orders\"".into()));
    let url = format!("localhost:{}/hook", local.port());
    let (process, secret) = listen(&lab, &node, &["--forward-to", &url, "--header", "X-Shop: 7"]).await;

    for kind in EventTypes::DEFAULT.iter() {
        let arguments = ["trigger", kind.name(), "--tag", "чек", "--metadata", r#"{"order": 7}"#];
        let (is_done, output) = run(command(&lab, &node, &arguments)).await;
        let event = local.wait(kind.name(), &format!("{}@simulator.test", kind.word())).await;
        assert!(is_done && output.contains(text(&event["id"])), "{output}");
        assert_eq!((&event["data"]["tags"], &event["data"]["metadata"]), (&json!(["чек"]), &json!({"order": 7})));
    }
    for post in local.posts() {
        assert!(post.is_signed_with(&secret) && post.has_standard_signature(&secret) && post.header("x-shop") == "7");
    }
    assert!(run(command(&lab, &node, &["trigger", "deferred"])).await.0);
    let output = shows(&process, "is not forwarded").await;
    for words in ["550 5.1.1 No such user", "answered 500 Internal Server Error", "no table [2J\"orders\""] {
        assert!(output.contains(words), "{output}");
    }
    assert!(!local.types().contains(&"email.deferred".into()));
}

#[tokio::test]
async fn nothing_is_lost_while_the_server_or_the_local_application_is_away() {
    let (lab, local) = (Lab::start().await, Receiver::start().await);
    let (address, door) = (format!("127.0.0.1:{}", free_port()), format!("127.0.0.1:{}", free_port()));
    let node = lab.node(&[("HTTP_LISTEN", &address)]).await;
    let (process, _) = listen(&lab, &node, &["--forward-to", &door]).await;
    node.send("delivered@simulator.test", json!({})).await;
    shows(&process, "Nothing listens").await;
    node.stop().await;
    shows(&process, "reconnecting").await;

    let elsewhere = lab.node(&[]).await;
    elsewhere.send("bounced@simulator.test", json!({})).await;
    elsewhere.stop().await;
    let _node = lab.node(&[("HTTP_LISTEN", &address)]).await;
    shows(&process, "email.bounced").await;
    let (door, port) = (TcpListener::bind(door).await.unwrap(), local.port());
    let _application = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((mut outer, _)) = door.accept().await {
            let mut inner = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            let _ = tokio::io::copy_bidirectional(&mut outer, &mut inner).await;
        }
    }));
    local.wait_for_posts(3).await;
    assert_eq!(local.types(), ["email.sent", "email.delivered", "email.bounced"]);
}

#[tokio::test]
async fn the_secret_stays_the_same_and_a_later_run_can_replay() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let (first, secret) = listen(&lab, &node, &[]).await;
    node.send("opened@simulator.test", json!({})).await;
    shows(&first, "email.opened").await;

    let events = node.list("/events").await;
    let arguments = ["--json", "--events", "sent,opened", "--after", text(&events[0]["id"])];
    let (second, again) = listen(&lab, &node, &arguments).await;
    let output = shows(&second, "}\n").await;
    let printed = output.lines().filter_map(|line| serde_json::from_str(line).ok());
    assert_eq!((printed.collect::<Vec<serde_json::Value>>(), &again), (vec![events[2].clone()], &secret));

    let secret_of = async |api: &Api| run(command(&lab, api, &["listen", "--print-secret"])).await.1;
    assert_eq!(secret_of(&node).await.trim(), secret);
    assert_ne!(secret_of(&node.project("other", Permission::Full).await).await.trim(), secret);
}

#[tokio::test]
async fn a_mistake_ends_in_one_line_that_names_it() {
    let (lab, stranger) = (Lab::start().await, Receiver::start().await);
    let node = lab.node(&[]).await;
    let sender = node.project("default", Permission::SendOnly).await;
    let at = |port: u16| Api::new(format!("http://127.0.0.1:{port}"), node.key.clone());
    for (api, arguments, words) in [
        (&node.with_key(""), "listen", "set SYNAPSEA_API_KEY"),
        (&node.with_key("syn_wrong"), "listen", "not known"),
        (&sender, "listen", "can only send"),
        (&at(free_port()), "trigger sent", "connection refused"),
        (&at(stranger.port()), "listen", "something else answers"),
        (&node.api, "listen --forward-to ftp://localhost", "--forward-to"),
        (&node.api, "trigger email.read", "email.bounced"),
        (&node.api, "trigger unsubscribed", "/test"),
        (&node.api, "trigger sent --metadata [1]", "metadata"),
    ] {
        let (is_done, output) = run(command(&lab, api, &arguments.split(' ').collect::<Vec<_>>())).await;
        assert!(!is_done && output.contains(words) && output.lines().count() == 1, "{arguments}: {output}");
    }
    assert!(run(command(&lab, &sender, &["trigger", "sent"])).await.0);
}
