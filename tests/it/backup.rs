//! Backups, the move to PostgreSQL, and the databases that a node refuses.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use serde_json::json;
use synapsea::store::projects::DEFAULT_PROJECT;

use crate::lab::api::{Api, Hook, email, text};
use crate::lab::endpoint::Answer;
use crate::lab::person::between;
use crate::lab::process::{run, synapsea};
use crate::lab::{Lab, Settings, eventually, new_postgres_database};

async fn refusal(lab: &Lab, settings: Settings<'_>, arguments: &[&str]) -> String {
    let (has_succeeded, output) = run(synapsea(&lab.settings(settings), arguments)).await;
    assert!(!has_succeeded, "{output}");
    output
}

/// A waiting webhook, a deferred email and a stop-list entry.
async fn leave_work(lab: &Lab, shop: &Api) -> Hook {
    let hook = shop.hook(json!({"events": ["email.delivered"]})).await;
    hook.answer_with(|_| Answer::Status(500));
    lab.mx.at_rcpt("busy@a.test", &["451 4.3.0 Later", "250 OK"]);
    shop.post("/suppressions", json!({"email": "gone@a.test"})).await;
    shop.send(json!(["anna@a.test", "busy@a.test"]), json!({"subject": "Счёт 🧾"})).await;
    let has_failed =
        async || shop.list(&format!("{}/deliveries", hook.path)).await.pop().filter(|one| one["attempts"] == 1);
    eventually("a failed attempt", has_failed).await;
    eventually("a deferral", async || shop.list("/events?type=email.deferred").await.pop()).await;
    hook
}

/// With the old key, the old DKIM key and the old signing secret.
async fn assert_work_is_finished(lab: &Lab, shop: &Api, hook: &Hook) {
    hook.answer_with(|_| Answer::Status(200));
    lab.clock.advance(Duration::from_mins(2));
    assert_eq!(hook.wait("email.delivered", "busy@a.test").await["data"]["subject"], "Счёт 🧾");
    shop.deliveries(hook, "delivered", 2).await;
    assert!(lab.mx.wait("busy@a.test").await.raw.starts_with(b"DKIM-Signature:"));
    assert!(shop.is_suppressed("gone@a.test").await);
    let post = hook.posts().pop().unwrap();
    let signed = [post.headers["x-synapsea-timestamp"].as_bytes(), b".", &post.body].concat();
    let key = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, hook.secret.as_bytes());
    let signature = data_encoding::HEXLOWER.encode(aws_lc_rs::hmac::sign(&key, &signed).as_ref());
    assert_eq!(post.headers["x-synapsea-signature"], format!("v1={signature}"));
}

#[tokio::test]
async fn a_backup_made_under_load_is_whole_and_carries_the_work_on() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let (hook, key) = (leave_work(&lab, &shop).await, shop.key.clone());
    let copy = Lab::on_sqlite().await;
    let folder = copy.folder.path().join("data").display().to_string();
    let load = async {
        for _ in 0..10_000 {
            shop.send("bounced@simulator.test", json!({})).await;
        }
    };
    let (is_done, output) = tokio::select! {
        outcome = run(synapsea(&lab.settings(&[]), &["backup", &folder])) => outcome,
        () = load => panic!("the backup did not end"),
    };
    assert!(is_done, "{output}");
    assert_eq!(std::fs::metadata(format!("{folder}/synapsea.db")).unwrap().mode() & 0o777, 0o600);
    shop.stop().await;
    let rows = copy.rows().await;
    assert_eq!((rows["bodies"], rows["recipients"]), (rows["emails"], rows["emails"] + 1));
    assert_eq!(rows["mail_queue"] + rows["events"], rows["emails"] + 3);
    assert!(refusal(&lab, &[], &["backup", &folder]).await.contains("already holds"));

    let restored = lab.node(&[("DATA_DIR", &folder), ("DATABASE_URL", "")]).await;
    assert_work_is_finished(&lab, &restored.with_key(&key), &hook).await;
}

#[tokio::test]
async fn a_copy_put_over_the_files_of_a_crashed_server_is_refused_until_their_log_is_gone() {
    let lab = Lab::on_sqlite().await;
    let (data, backup, cold) = ["data", "backup", "cold.db"].map(|name| lab.folder.path().join(name)).into();
    let mut server = lab.server(&[]).await;
    server.send("delivered@simulator.test", json!({})).await;
    server.process.signal(rustix::process::Signal::TERM);
    server.process.exit().await;
    std::fs::copy(data.join("synapsea.db"), &cold).unwrap();
    server.restart().await;
    assert!(run(synapsea(&server.settings, &["backup", backup.to_str().unwrap()])).await.0);

    for copy in [backup.join("synapsea.db"), cold] {
        server.post("/emails/batch", json!(vec![email("delivered@simulator.test", json!({})); 100])).await;
        server.process.kill();
        std::fs::copy(copy, data.join("synapsea.db")).unwrap();
        let log = data.join("synapsea.db-wal");
        let elsewhere = lab.folder.path().join("elsewhere").display().to_string();
        for command in [&["serve"][..], &["keys", "create"], &["backup", &elsewhere], &["reset-password", "a@a.test"]] {
            assert!(refusal(&lab, &[], command).await.contains(&format!("delete {}", log.display())));
        }
        std::fs::remove_file(log).unwrap();
        server.restart().await;
        assert_eq!(server.list("/emails").await.len(), 1);
    }
}

#[tokio::test]
async fn a_mistyped_data_directory_is_not_backed_up_as_empty() {
    let lab = Lab::on_sqlite().await;
    let folder = lab.folder.path().join("copy");
    assert!(refusal(&lab, &[], &["backup", folder.to_str().unwrap()]).await.contains("there is no database in"));
    assert_eq!(std::fs::read_dir(lab.folder.path()).unwrap().count(), 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_installation_moves_to_postgres_once_its_server_has_stopped() {
    let mut lab = Lab::on_sqlite().await;
    let shop = lab.shop(&[]).await;
    let (hook, key) = (leave_work(&lab, &shop).await, shop.key.clone());
    let far = json!({"scheduled_at": (lab.clock.now() + Duration::from_hours(1)).to_string()});
    let fifty = Vec::from_iter((0..50).map(|number| format!("u{number}@a.test")));
    let batch = shop.post("/emails/batch", json!(vec![email(fifty, far); 30])).await;
    let url = new_postgres_database().await.unwrap();
    let to_postgres = [("DATABASE_URL", url.as_str())];
    assert!(refusal(&lab, &to_postgres, &["move-to-postgres"]).await.contains("stop the server first"));
    let path = format!("/emails/{}", text(&batch["data"][29]["id"]));
    let shown = shop.get(&path).await;
    shop.stop().await;

    let (is_done, output) = run(synapsea(&lab.settings(&to_postgres), &["move-to-postgres"])).await;
    assert!(is_done && output.contains("1502  recipients"), "{output}");
    let mark = lab.folder.path().join("data/moved-to-postgres");
    for (settings, command) in
        [(&[][..], &["serve"][..]), (&[], &["keys", "create"]), (&to_postgres, &["move-to-postgres"])]
    {
        let output = refusal(&lab, settings, command).await;
        assert!(output.contains("was moved to PostgreSQL") && output.contains(mark.to_str().unwrap()), "{output}");
    }
    std::fs::remove_file(mark).unwrap();
    assert!(refusal(&lab, &to_postgres, &["move-to-postgres"]).await.contains("already holds an installation"));
    let rows = lab.rows().await;
    lab.database_url = Some(url);
    assert_eq!(lab.rows().await, rows);

    let secret = std::fs::read_to_string(lab.folder.path().join("data/secret.key")).unwrap();
    let moved = lab.node(&[("SECRET_KEY", &secret)]).await;
    assert_eq!(moved.get(&path).await, shown);
    assert_eq!(moved.app.service.store.database.projects().await.unwrap()[0].name, DEFAULT_PROJECT);
    assert_work_is_finished(&lab, &moved.with_key(&key), &hook).await;
}

#[tokio::test]
async fn a_wrong_key_and_a_newer_database_are_refused_in_plain_words() {
    let lab = Lab::start().await;
    lab.node(&[]).await.stop().await;
    let output = refusal(&lab, &[("SECRET_KEY", &"07".repeat(32))], &["serve"]).await;
    assert!(output.contains("SYNAPSEA_SECRET_KEY") && output.contains("is not the key"), "{output}");

    lab.sql(
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        SELECT 999, 'future', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1",
    )
    .await;
    for command in [&["serve"][..], &["keys", "create"]] {
        assert!(refusal(&lab, &[], command).await.contains("the database is newer than this binary"));
    }
}

#[tokio::test]
async fn a_restore_says_what_is_waiting_keeps_the_old_data_and_refuses_what_it_cannot_use() {
    let lab = Lab::on_sqlite().await;
    let shop = lab.shop(&[]).await;
    let _hook = leave_work(&lab, &shop).await;
    let (kept, folder) = (shop.list("/emails").await.len(), lab.folder.path().join("data/backups/first"));
    let backup = folder.display().to_string();
    assert!(run(synapsea(&lab.settings(&[]), &["backup", &backup])).await.0);
    shop.send("later@a.test", json!({})).await;
    assert!(refusal(&lab, &[], &["restore", &backup]).await.contains("stop the server"));
    shop.stop().await;

    assert!(run(synapsea(&lab.settings(&[]), &["rotate-key"])).await.0);
    assert!(refusal(&lab, &[("SECRET_KEY", &"6b".repeat(32))], &["restore", &backup]).await.contains("is not the key"));
    let damaged = tempfile::TempDir::new().unwrap();
    let whole = std::fs::read(folder.join("synapsea.db")).unwrap();
    std::fs::write(damaged.path().join("synapsea.db"), &whole[..whole.len() / 2]).unwrap();
    assert!(refusal(&lab, &[], &["restore", damaged.path().to_str().unwrap()]).await.contains("cannot be used"));

    let (is_done, output) = run(synapsea(&lab.settings(&[]), &["restore", &backup])).await;
    assert!(is_done && output.contains(" 1  emails") && output.contains(" 1  webhooks"), "{output}");
    assert!(output.contains("brought its own secret key back"), "{output}");
    let aside = between(&output, "is now in ", ".\n");
    for (settings, emails) in [(vec![], kept), (vec![("DATA_DIR", aside)], kept + 1)] {
        let node = lab.node(&settings).await;
        assert_eq!(node.list("/emails").await.len(), emails);
        node.stop().await;
    }
}
