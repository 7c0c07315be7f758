//! The receivers in `examples/`, each against a real node.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use synapsea_core::signature::Secret;

use crate::lab::api::{Api, text};
use crate::lab::process::{Running, free_port};
use crate::lab::{Lab, eventually};

async fn verifies_drops_repeats_and_sees_late_events(mut command: Command, port: u16) {
    let lab = Lab::start().await;
    let node = lab.node(&[("WEBHOOK_RETRIES", "1h,1h")]).await;
    let outsider = Api::new(format!("http://127.0.0.1:{port}"), String::new());
    let hook = node.hook(json!({"endpoint": format!("{}/webhooks/mail", outsider.url)})).await;
    // Nothing listens yet, so the test can have the events come in any order.
    node.send("opened@simulator.test", json!({"tags": ["чек №7 🧾/ё"]})).await;
    let body = text(&node.attempted(&hook, 1).await["request"]["body"]).to_owned();
    let deliveries = node.deliveries(&hook, "pending", 3).await;

    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).env("TMPDIR", lab.folder.path());
    let receiver = Running::spawn(command.env("SYNAPSEA_WEBHOOK_SECRET", &hook.secret).env("PORT", port.to_string()));
    let unsigned = eventually("the receiver", async || outsider.try_fetch("POST", "/", &[], body.clone().into()).await);
    assert_eq!(unsigned.await.status, 401, "{}", receiver.output());

    let (secret, now) = (hook.secret.parse::<Secret>().unwrap(), lab.clock.now().as_second());
    let signed_at = |time: i64| (time.to_string(), secret.sign(time, body.as_bytes()));
    for (timestamp, signature) in [
        signed_at(now - 310),
        signed_at(now + 400),
        (now.to_string(), secret.sign(now, b"{}")),
        (now.to_string(), "v1=".into()),
        ("soon".into(), signed_at(now).1),
    ] {
        let headers = [("x-synapsea-timestamp", &*timestamp), ("x-synapsea-signature", &signature)];
        assert_eq!(outsider.fetch("POST", "/", &headers, body.clone()).await.status, 401, "{timestamp} {signature}");
    }

    // The list is newest first: opened, delivered, sent.
    for (index, attempts, outcome) in [(2, 2, "applied"), (0, 2, "applied"), (1, 2, "late"), (0, 3, "repeat")] {
        let path = format!("{}/deliveries/{}", hook.path, text(&deliveries[index]["id"]));
        node.post(&format!("{path}/retry"), json!({})).await;
        let attempt = eventually(outcome, async || node.get(&path).await["history"].get(attempts - 1).cloned()).await;
        assert_eq!(
            (&attempt["status_code"], &attempt["response"]),
            (&json!(200), &json!(outcome)),
            "{}",
            receiver.output()
        );
    }
}

fn program(name: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(name);
    command.args(arguments);
    command
}

#[tokio::test]
#[ignore = "needs Node"]
async fn node() {
    verifies_drops_repeats_and_sees_late_events(program("node", &["receiver.mjs"]), free_port()).await;
}

#[tokio::test]
#[ignore = "needs Python"]
async fn python() {
    verifies_drops_repeats_and_sees_late_events(program("python3", &["receiver.py"]), free_port()).await;
}

#[tokio::test]
#[ignore = "needs PHP"]
async fn php() {
    let port = free_port();
    let server = program("php", &["-S", &format!("127.0.0.1:{port}"), "receiver.php"]);
    verifies_drops_repeats_and_sees_late_events(server, port).await;
}

#[tokio::test]
#[ignore = "needs the example built, as a plain `cargo test --workspace` does"]
async fn rust() {
    let receiver = Path::new(env!("CARGO_BIN_EXE_synapsea")).with_file_name("examples/receiver");
    assert!(receiver.exists(), "run `cargo build --workspace --examples` first");
    verifies_drops_repeats_and_sees_late_events(Command::new(receiver), free_port()).await;
}
