//! Data that a release stored opens whole, and its work is finished.
//!
//! `tests/releases/` has a data directory for each released format. To add one, run these tests with
//! `SYNAPSEA_KEEP_RELEASE` naming its folder. Never change one that is there.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use mail_parser::MessageParser;
use rusqlite::types::Value as Cell;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use synapsea::store::endpoints::Endpoint;
use synapsea_core::signature::Secret;

use crate::lab::api::{email, text};
use crate::lab::endpoint::Receiver;
use crate::lab::process::{Running, run, synapsea};
use crate::lab::tables::run_on_sqlite;
use crate::lab::{Lab, PUBLIC_URL, eventually};

const RELEASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases");
const TARGET: &str = "https://shop.test/orders/48151";

/// What the application and the recipients held when the data was stored.
#[derive(Serialize, Deserialize)]
struct Outside {
    stored_at: Timestamp,
    key: String,
    webhook: Value,
    link: String,
}

async fn leave_work_in(folder: &Path) {
    let lab = Lab::on_sqlite().await;
    let shop = lab.shop(&[("WEBHOOK_RETRIES", "1h,1h,1h")]).await;
    // No DNS has this name, so every delivery waits for a retry.
    let webhook = json!({"endpoint": "https://hooks.shop.test/", "headers": {"Authorization": "Bearer 7"}});
    let webhook = shop.post("/webhooks", webhook).await;
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 User unknown"]);
    lab.mx.at_rcpt("busy@a.test", &["451 4.3.0 Try later"]);
    let attachments = json!([{"filename": "Счёт.txt", "content": "NDgxNTE="}]);
    let fields = json!({"html": format!("<a href=\"{TARGET}\">Заказ</a>"), "attachments": attachments, "metadata": {"order": 7}});
    shop.send(["anna@a.test", "gone@a.test", "busy@a.test"].as_slice(), fields).await;
    let attempted = "SELECT COUNT(*) FROM deliveries WHERE attempts = 1";
    eventually("the attempts", async || (lab.number(attempted).await == 3).then_some(())).await;
    shop.wait_for_events("email.deferred", 1).await;

    let mail = lab.mx.wait("anna@a.test").await;
    let html = MessageParser::new().parse(&mail.raw).unwrap().body_html(0).unwrap().into_owned();
    let link = html.split('"').find(|piece| piece.starts_with(PUBLIC_URL)).unwrap().to_owned();
    let outside = Outside { stored_at: lab.clock.now(), key: shop.key.clone(), webhook, link };
    shop.stop().await;
    let (is_copied, output) = run(synapsea(&lab.settings(&[]), &["backup", folder.to_str().unwrap()])).await;
    assert!(is_copied, "{output}");
    fs::write(folder.join("outside.json"), serde_json::to_string_pretty(&outside).unwrap()).unwrap();
}

/// A release's data in a lab's database, in the format of that release.
struct Release {
    outside: Outside,
    secret_key: String,
}

impl Release {
    async fn first(lab: &Lab) -> Self {
        Self::install(lab, &Path::new(RELEASES).join("0001")).await
    }

    async fn install(lab: &Lab, folder: &Path) -> Self {
        let data = lab.folder.path().join("data");
        fs::create_dir(&data).unwrap();
        fs::copy(folder.join("synapsea.db"), data.join("synapsea.db")).unwrap();
        if lab.database_url.is_some() {
            lab.sql(&dump_for_postgres(&data.join("synapsea.db"))).await;
        }
        let outside: Outside = serde_json::from_slice(&fs::read(folder.join("outside.json")).unwrap()).unwrap();
        lab.clock.advance(outside.stored_at.duration_since(lab.clock.now()).try_into().unwrap_or_default());
        Self { outside, secret_key: fs::read_to_string(folder.join("secret.key")).unwrap().trim().into() }
    }

    fn settings(&self) -> [(&str, &str); 2] {
        [("RETENTION", "36000d"), ("SECRET_KEY", &self.secret_key)]
    }
}

/// PostgreSQL's migrations up to the file's format, and the file's rows.
fn dump_for_postgres(file: &Path) -> String {
    let query = |query: &str| run_on_sqlite(file, query).unwrap();
    let mut dump =
        "CREATE TABLE _sqlx_migrations (version BIGINT PRIMARY KEY, description TEXT, installed_on TIMESTAMPTZ,
        success BOOLEAN, checksum BYTEA, execution_time BIGINT);"
            .to_owned();
    for step in query("SELECT version, description FROM _sqlx_migrations ORDER BY version") {
        let (version, name): (i64, String) = (step.get(0), step.get(1));
        dump +=
            &fs::read_to_string(format!("{}/migrations/postgres/{version:04}_{name}.sql", env!("CARGO_MANIFEST_DIR")))
                .unwrap();
        dump += &format!("INSERT INTO _sqlx_migrations (version) VALUES ({version});");
    }
    let literal = |value: &Cell| match value {
        Cell::Integer(number) => number.to_string(),
        Cell::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Cell::Blob(bytes) => format!("'\\x{}'", data_encoding::HEXLOWER.encode(bytes)),
        Cell::Null | Cell::Real(_) => "NULL".to_owned(),
    };
    for table in query("SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> '_sqlx_migrations'") {
        let table: String = table.get(0);
        dump += &format!("DELETE FROM {table};");
        for row in query(&format!("SELECT * FROM {table}")) {
            dump += &format!("INSERT INTO {table} VALUES ({});", Vec::from_iter(row.0.iter().map(literal)).join(", "));
        }
    }
    dump
}

async fn finish_the_work_in(folder: &Path) {
    let (lab, receiver) = (Lab::start().await, Receiver::start().await);
    let release = Release::install(&lab, folder).await;
    let (node, outside) = (lab.node(&release.settings()).await, &release.outside);
    let shop = node.with_key(&outside.key);
    let webhook = format!("/webhooks/{}", text(&outside.webhook["id"]));
    // The API would not let the stored header follow to another host.
    let redirect = |endpoint: &mut Endpoint| {
        endpoint.url = receiver.url().parse().unwrap();
        synapsea::store::Result::Ok(())
    };
    node.app
        .service
        .store
        .change_endpoint(synapsea::grant::Actor::Operator, text(&outside.webhook["id"]).parse().unwrap(), redirect)
        .await
        .unwrap();

    assert_eq!(shop.visit("GET", &outside.link, &[]).await.headers["location"], TARGET);
    eventually("the six webhooks", async || {
        lab.clock.advance(Duration::from_mins(5));
        (receiver.posts().len() == 6).then_some(())
    })
    .await;
    for (kind, to) in [("bounced", "gone"), ("delivered", "anna"), ("clicked", "anna"), ("delivered", "busy")] {
        let event = receiver.wait(&format!("email.{kind}"), &format!("{to}@a.test")).await;
        assert_eq!(event["data"]["metadata"], json!({"order": 7}));
    }
    let secret: Secret = text(&outside.webhook["signing_secret"]).parse().unwrap();
    for post in receiver.posts() {
        let timestamp = post.headers["x-synapsea-timestamp"].to_str().unwrap().parse().unwrap();
        assert_eq!(post.headers["x-synapsea-signature"], secret.sign(timestamp, &post.body));
        assert_eq!(post.headers["authorization"], "Bearer 7");
    }
    let oldest = shop.list(&format!("{webhook}/deliveries")).await.pop().unwrap();
    let history = &shop.get(&format!("{webhook}/deliveries/{}", text(&oldest["id"]))).await["history"];
    assert_eq!(history[0]["url"], "https://hooks.shop.test/");
    let mail = lab.mx.wait("busy@a.test").await;
    assert!(mail.raw.starts_with(b"DKIM-Signature:"));
    assert_eq!(MessageParser::new().parse(&mail.raw).unwrap().attachment(0).unwrap().contents(), b"48151");
    let total = shop.get("/stats?since=2020-01-01T00:00:00Z").await["total"].clone();
    assert_eq!(["recipients", "delivered", "bounced", "pending"].map(|name| total[name].clone()), [3, 2, 1, 0]);
    assert_eq!(shop.post("/emails", email("gone@a.test", json!({}))).await["reason"], "all_recipients_suppressed");
}

#[tokio::test]
async fn what_this_version_leaves_it_finishes() {
    let scratch = tempfile::TempDir::new().unwrap();
    let folder = std::env::var_os("SYNAPSEA_KEEP_RELEASE").map_or(scratch.path().join("release"), PathBuf::from);
    leave_work_in(&folder).await;
    finish_the_work_in(&folder).await;
}

#[tokio::test]
async fn what_each_release_left_is_finished() {
    let releases = fs::read_dir(RELEASES).unwrap();
    let releases: Vec<PathBuf> = releases.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        finish_the_work_in(&release).await;
    }
}

#[tokio::test]
async fn lists_that_differ_in_case_are_merged() {
    let lab = Lab::start().await;
    let release = Release::first(&lab).await;
    let entries = [(1, "anna", "Акции"), (2, "anna", "АКЦИИ"), (3, "anna", "акции"), (4, "busy", "АКЦИИ")];
    for (id, name, list) in entries {
        lab.sql(&format!(
            "INSERT INTO suppressions (id, project_id, address_key, scope, address, domain, origin)
            SELECT {id}, id, '{name}@a.test', '{list}', '{name}@a.test', 'a.test', 'unsubscribe' FROM projects"
        ))
        .await;
    }
    lab.sql("UPDATE emails SET list = 'Акции'; UPDATE mail_queue SET due_at = 0").await;
    let node = lab.node(&release.settings()).await;
    let shop = node.with_key(&release.outside.key);
    assert_eq!(shop.list("/unsubscribes").await.len(), 2);
    assert_eq!(shop.list("/unsubscribes?list=%D0%90%D0%BA%D1%86%D0%B8%D0%B8").await.len(), 2);
    assert_eq!(shop.wait_for_events("email.failed", 1).await[0]["list"], "Акции");
}

#[tokio::test]
async fn a_body_that_retention_took_is_no_erasure_and_what_was_deleted_leaves_the_file() {
    let lab = Lab::start().await;
    let release = Release::first(&lab).await;
    lab.sql("DELETE FROM bodies; DELETE FROM mail_queue").await;
    let file = lab.folder.path().join("data/synapsea.db");
    let has_the_address = || fs::read(&file).unwrap().windows(11).any(|bytes| bytes == b"past@a.test");
    if lab.database_url.is_none() {
        let old = rusqlite::Connection::open(&file).unwrap();
        let fill = format!("CREATE TABLE old AS SELECT '{}' AS text", "past@a.test ".repeat(100_000));
        old.execute_batch(&format!("PRAGMA secure_delete = OFF; {fill}; DROP TABLE old")).unwrap();
        drop(old);
        assert!(has_the_address());
    }
    lab.node(&release.settings()).await.stop().await;
    assert_eq!(lab.number("SELECT COUNT(*) FROM emails WHERE is_partly_erased = 0").await, 1);
    assert!(!has_the_address());
}

#[tokio::test]
async fn an_upgrade_that_breaks_off_leaves_the_old_format_and_can_be_made_again() {
    let lab = Lab::start().await;
    let release = Release::first(&lab).await;
    // One of the last steps makes this table.
    lab.sql("CREATE TABLE sent_forms (hash BIGINT)").await;
    let (before, command) = (lab.rows().await, || synapsea(&lab.settings(&release.settings()), &["keys", "create"]));
    let (has_worked, output) = run(command()).await;
    assert!(!has_worked && output.contains("sent_forms"), "{output}");
    assert_eq!(lab.rows().await, before);

    lab.sql("DROP TABLE sent_forms").await;
    let (has_worked, output) = run(command()).await;
    assert!(has_worked && output.contains("has been upgraded to format"), "{output}");
}

#[tokio::test]
async fn no_upgrade_is_made_under_an_older_server() {
    let lab = Lab::start().await;
    let release = Release::first(&lab).await;
    let lock = fs::File::create(lab.folder.path().join("data/serve.lock")).unwrap();
    lock.lock().unwrap();
    lab.sql(&format!("INSERT INTO nodes VALUES (1, 1, 'older', {})", Timestamp::now().as_millisecond() + 60_000)).await;
    let command = Running::spawn(&mut synapsea(&lab.settings(&release.settings()), &["keys", "create"]));
    eventually("the refusal or the wait", async || command.output().contains("older").then_some(())).await;
    assert_eq!(lab.number("SELECT MAX(version) FROM _sqlx_migrations").await, 1);
}

#[tokio::test]
async fn a_password_is_reset_before_the_first_start() {
    let lab = Lab::start().await;
    let release = Release::first(&lab).await;
    lab.sql("INSERT INTO members (id, email, role) VALUES (1, 'owner@shop.test', 'owner')").await;
    let command = synapsea(&lab.settings(&release.settings()), &["reset-password", "owner@shop.test"]);
    let (has_worked, output) = run(command).await;
    assert!(has_worked, "{output}");
}
