//! The two databases have one schema, and the statements of an email's way use its indexes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::lab::api::{Api, email};
use crate::lab::endpoint::Answer;
use crate::lab::{Lab, eventually};

/// The tables that grow with the mail.
const LARGE: [&str; 10] = [
    "emails",
    "bodies",
    "recipients",
    "email_tags",
    "mail_queue",
    "events",
    "deliveries",
    "suppressions",
    "idempotency_keys",
    "stats",
];

async fn texts(lab: &Lab, query: &str) -> BTreeSet<String> {
    lab.sql(query).await.iter().map(|row| row.get(row.0.len() - 1)).collect()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn both_databases_have_the_same_columns_and_indexes() {
    let (sqlite, postgres) = (Lab::on_sqlite().await, Lab::on_postgres().await);
    let _nodes = (sqlite.node(&[]).await, postgres.node(&[]).await);
    let columns = "SELECT t.name || '.' || c.name || ' ' || c.type || IIF(c.\"notnull\" OR c.pk, ' NOT NULL', '')
        FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND t.name <> '_sqlx_migrations'";
    let postgres_columns = "SELECT table_name || '.' || column_name || ' ' || CASE
            WHEN data_type = 'bigint' THEN 'INTEGER' WHEN data_type = 'bytea' THEN 'BLOB'
            WHEN data_type = 'text' AND collation_name = 'C' THEN 'TEXT' ELSE 'of an unfit type'
        END || CASE is_nullable WHEN 'NO' THEN ' NOT NULL' ELSE '' END
        FROM information_schema.columns WHERE table_schema = 'public' AND table_name <> '_sqlx_migrations'";
    assert_eq!(texts(&sqlite, columns).await, texts(&postgres, postgres_columns).await);

    let indexes = "SELECT i.name || ' ' || c.seqno || ' ' || c.name FROM sqlite_master i, pragma_index_info(i.name) c
        WHERE i.type = 'index' AND i.sql IS NOT NULL";
    let postgres_indexes = "SELECT i.relname || ' ' || (c.attnum - 1) || ' ' || c.attname
        FROM pg_class i JOIN pg_attribute c ON c.attrelid = i.oid
        WHERE i.relkind = 'i' AND i.relnamespace = 'public'::regnamespace
            AND i.oid NOT IN (SELECT conindid FROM pg_constraint)";
    assert_eq!(texts(&sqlite, indexes).await, texts(&postgres, postgres_indexes).await);
}

/// Mail that is delivered, bounced and retried, with webhooks that fail once.
async fn send_every_kind(lab: &Lab, shop: &Api) {
    let hook = shop.hook(json!({})).await;
    let seen = parking_lot::Mutex::new(BTreeSet::new());
    hook.answer_with(move |post| {
        let is_first = seen.lock().insert(post.header("webhook-id").to_owned());
        Answer::Status(if is_first { 500 } else { 200 })
    });
    lab.mx.at_rcpt("gone@a.test", &["550 5.1.1 User unknown"]);
    lab.mx.at_rcpt("busy@a.test", &["451 4.3.0 Try later", "250 OK"]);
    let body = email(["anna@a.test", "gone@a.test", "busy@a.test"], json!({"tags": ["receipt"]}));
    assert_eq!(shop.call("POST", "/emails", &[("idempotency-key", "1")], body.to_string()).await.status, 200);
    eventually("the webhooks", async || (hook.posts().len() == 10).then_some(())).await;
}

const QUICK_RETRIES: [(&str, &str); 2] = [("MAIL_RETRIES", "50ms"), ("WEBHOOK_RETRIES", "50ms")];

#[tokio::test]
async fn on_sqlite_no_statement_of_an_emails_way_scans_a_large_table() {
    let lab = Lab::on_sqlite().await;
    let server = lab.server(&[&QUICK_RETRIES[..], &[("LOG_LEVEL", "trace"), ("LOG_FORMAT", "json")]].concat()).await;
    server.add_domain(&lab.dns, "shop.test").await;
    send_every_kind(&lab, &server).await;

    let log = server.process.output();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let statements: BTreeSet<String> = lines.filter_map(|line| Some(line["statement"].as_str()?.to_owned())).collect();
    let mut steps = BTreeSet::new();
    for statement in statements.iter().filter(|statement| !statement.starts_with("PRAGMA")) {
        let words: Vec<&str> = statement.split_whitespace().filter(|word| *word != "AS").collect();
        let is_large = |name: &str| {
            LARGE.contains(&name) || words.windows(2).any(|pair| LARGE.contains(&pair[0]) && pair[1] == name)
        };
        for step in texts(&lab, &format!("EXPLAIN QUERY PLAN {statement}")).await {
            let [verb, table, ..] = step.split(' ').collect::<Vec<_>>()[..] else { continue };
            // Nearly all rows of a queue have no owner, so that alone narrows nothing.
            let is_of_waiting_rows = step.ends_with("INDEX recipients_to_resend");
            let reads_it_all =
                (verb == "SCAN" && !is_of_waiting_rows) || step.contains("AUTOMATIC") || step.ends_with("(owner=?)");
            assert!(!(reads_it_all && is_large(table)), "{step} in {statement}");
            steps.insert(step);
        }
    }
    for search in [
        "mail_queue_by_backlog (owner=? AND lane=? AND project_id=? AND class=?)",
        "deliveries_queue (owner=? AND endpoint_id=? AND class=? AND due_at<?)",
        "PRIMARY KEY (email_id=? AND position=?)",
        "events USING INTEGER PRIMARY KEY (rowid=?)",
    ] {
        assert!(steps.iter().any(|step| step.ends_with(search)), "no step has {search}: {steps:#?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_an_emails_way_reads_neither_the_history_nor_the_backlog() {
    const ROWS: usize = 3000;
    let lab = Lab::on_postgres().await;
    let shop = lab.shop(&QUICK_RETRIES).await;
    let paused = shop.hook(json!({"status": "paused"})).await;
    for number in 0..ROWS / 50 {
        let to = |kind| (0..50).map(|n| format!("{kind}+{number}.{n}@simulator.test")).collect::<Vec<_>>();
        shop.send(to("delivered"), json!({})).await;
        shop.send(
            to("later"),
            json!({"scheduled_at": (lab.clock.now() + jiff::SignedDuration::from_hours(24)).to_string()}),
        )
        .await;
    }
    eventually("the backlog", async || (shop.get(&paused.path).await["health"]["backlog"] == 2 * ROWS).then_some(()))
        .await;
    let key = shop.key.clone();
    shop.stop().await;
    let others_are_gone = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database()";
    let until_counted =
        || eventually("the statistics", async || (lab.number(others_are_gone).await == 1).then_some(()));
    // The first pass over the index clears away the entries of the rows that have left the queue.
    lab.sql("VACUUM").await;
    until_counted().await;
    lab.sql("SELECT pg_stat_reset()").await;

    let node = lab.node(&QUICK_RETRIES).await;
    send_every_kind(&lab, &node.with_key(&key)).await;
    node.stop().await;
    until_counted().await;
    let read = format!(
        "SELECT relname || ': ' || seq_tup_read || ' and ' || idx_tup_fetch FROM pg_stat_user_tables
        WHERE seq_tup_read + idx_tup_fetch >= {ROWS}"
    );
    assert_eq!(texts(&lab, &read).await, BTreeSet::new());
}
