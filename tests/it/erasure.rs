//! An address can be erased, and stays so.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use synapsea::store::keys::Permission;

use crate::lab::api::{email, path_of};
use crate::lab::reporter::{dsn, report};
use crate::lab::{Lab, eventually};

const DAY: Duration = Duration::from_hours(24);

#[tokio::test]
async fn an_erased_address_is_left_only_on_the_stop_list() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let (hook, other) = (shop.hook(json!({})).await, shop.project("other", Permission::Full).await);
    let foreign = other.send("anna@a.test", json!({})).await;
    lab.mx.at_rcpt("anna@a.test", &["250 OK", "550 5.1.1 <anna@a.test> is unknown"]);
    let shared = shop.send(json!(["boris@a.test"]), json!({"cc": ["Анна <Anna@a.test>"]})).await;
    shop.deliveries(&hook, "delivered", 4).await;
    let own = shop.send("anna@a.test", json!({"tags": ["own"]})).await;
    for to in [["anna@a.test", "boris@a.test"], ["boris@a.test", "anna@a.test"]] {
        shop.send(json!(to), json!({"from": "shop@unverified.test"})).await;
    }
    shop.deliveries(&hook, "delivered", 7).await;

    let answer = shop.ok("DELETE", "/recipients/ANNA@a.test", json!({})).await;
    assert_eq!((&answer["erased"], &answer["pending"]), (&json!(4), &json!(0)));
    assert_eq!((shop.status_of(&path_of(&own)).await, other.status_of(&path_of(&foreign)).await), (404, 200));
    for list in ["/emails".into(), path_of(&shared), "/events".into(), format!("{}/deliveries", hook.path)] {
        let shown = shop.get(&list).await.to_string().to_lowercase();
        assert!(!shown.contains("anna@") && !shown.contains("анна"), "{shown}");
    }
    let events = shop.list("/events").await;
    assert!(events.len() == 4 && events.iter().all(|event| event["data"]["to"] == json!(["boris@a.test"])));
    lab.wait_for_rows(&[("bodies", 1), ("email_tags", 0), ("deliveries", 4)]).await;
    let entry = shop.get("/suppressions/anna@a.test").await;
    assert_eq!((&entry["origin"], &entry["reply"]), (&json!("bounce"), &Value::Null));

    assert_eq!(shop.ok("DELETE", "/recipients/boris@a.test", json!({})).await["erased"], 3);
    lab.wait_for_rows(&[("emails", 1), ("events", 1), ("recipients", 1), ("deliveries", 0)]).await;
    assert_eq!(shop.request("DELETE", "/recipients/nonsense", json!({})).await.status, 422);
}

#[tokio::test]
async fn erasure_waits_for_queued_mail_and_waiting_webhooks() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({"events": ["email.delivered"]})).await;
    shop.ok("PATCH", &hook.path, json!({"status": "paused"})).await;
    shop.post("/emails/batch", json!(vec![email("anna@a.test", json!({})); 25])).await;
    let later = shop.send("anna@a.test", json!({"scheduled_at": (lab.clock.now() + DAY).to_string()})).await;
    shop.deliveries(&hook, "pending", 25).await;
    assert_eq!(shop.ok("DELETE", "/recipients/anna@a.test", json!({})).await["pending"], 26);

    shop.ok("PATCH", &hook.path, json!({"status": "enabled"})).await;
    shop.deliveries(&hook, "delivered", 25).await;
    shop.post(&format!("{}/cancel", path_of(&later)), json!({})).await;
    assert_eq!(shop.ok("DELETE", "/recipients/anna@a.test", json!({})).await["erased"], 26);
    lab.wait_for_rows(&[("emails", 0), ("events", 0), ("deliveries", 0)]).await;
}

async fn assert_gone_from_the_files(lab: &Lab, words: &[String]) {
    let owed = "SELECT erasures - scrubbed_erasures FROM installation";
    eventually("the pass over the files", async || (lab.number(owed).await == 0).then_some(())).await;
    for file in std::fs::read_dir(lab.folder.path().join("data")).unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = std::fs::read(&file).unwrap();
        let kept = words.iter().find(|word| memchr::memmem::find(&bytes, word.as_bytes()).is_some());
        assert_eq!(kept, None, "in {}", file.display());
    }
}

#[tokio::test]
async fn no_page_keeps_a_copy_of_a_row_that_it_once_held() {
    let lab = Lab::on_sqlite().await;
    let (shop, mut random) = (lab.server(&[]).await, fastrand::Rng::with_seed(1));
    let names = Vec::from_iter((0..2000).map(|_| format!("n{:x}", random.u64(1 << 40..) >> random.u8(..20))));
    for batch in names.chunks(100) {
        let emails = batch.iter().map(|name| email(format!("{name}@simulator.test"), json!({})));
        shop.post("/emails/batch", emails.collect()).await;
    }
    lab.wait_for_rows(&[("mail_queue", 0)]).await;
    let erasures = names.iter().step_by(2).map(|name| format!("/recipients/{name}@simulator.test"));
    let erase = async |path: String| shop.ok("DELETE", &path, json!({})).await;
    stream::iter(erasures).map(erase).buffer_unordered(32).count().await;

    assert_gone_from_the_files(&lab, &Vec::from_iter(names.iter().step_by(2).cloned())).await;
    assert_eq!(lab.number("SELECT COUNT(*) FROM pragma_integrity_check WHERE integrity_check = 'ok'").await, 1);
    assert_eq!(lab.rows().await["emails"], 1000);
}

#[tokio::test]
async fn no_file_keeps_an_erased_address_or_its_own_domain() {
    let lab = Lab::on_sqlite().await;
    let shop = lab.server(&[]).await;
    shop.add_domain(&lab.dns, "shop.test").await;
    lab.dns.add("petrova.test", "A", "127.0.0.1");
    shop.post("/suppressions", json!({"email": "anna@petrova.test"})).await;
    let body = email(["anna@petrova.test", "boris@a.test"], json!({})).to_string();
    let send = async || {
        shop.call("POST", "/emails", &[("idempotency-key", "hi-Anna@petrova.test")], body.clone()).await.json()
    };
    let first = send().await;
    shop.ok("DELETE", "/suppressions/anna@petrova.test", json!({})).await;
    shop.send("anna@petrova.test", json!({})).await;
    shop.wait_for_events("email.delivered", 2).await;

    assert_eq!(shop.ok("DELETE", "/recipients/anna@petrova.test", json!({})).await["erased"], 2);
    assert_gone_from_the_files(&lab, &["petrova".into()]).await;
    let repeat = send().await;
    assert_eq!([&repeat["id"], &repeat["suppressed"]], [&first["id"], &json!([])]);
    let providers = shop.list("/stats?group_by=provider").await;
    let counted: Vec<_> = providers.iter().map(|row| (row["key"].as_str(), row["recipients"].as_i64())).collect();
    assert_eq!(counted, [(Some("lab.test"), Some(1)), (Some("(other)"), Some(2))]);
}

#[tokio::test]
async fn no_late_report_brings_an_erased_address_back() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    shop.send("anna@a.test", json!({})).await;
    shop.send(["anna@a.test", "boris@a.test"], json!({})).await;
    shop.wait_for_events("email.delivered", 3).await;
    shop.ok("DELETE", "/recipients/anna@a.test", json!({})).await;

    let take = async |to: &str, message: &str| {
        assert!(report(shop.app.addresses.inbound, to, message).await.starts_with("250"));
    };
    let bounce = dsn("Anna@a.test", "failed", "550 5.1.1 No such user", "");
    for _ in 0..2 {
        for mail in lab.mx.inbox().iter().filter(|mail| mail.recipient == "anna@a.test") {
            take(&mail.return_path, &bounce).await;
            take("abuse@bounces.shop.test", &format!("Subject: Why?\n\n{}", String::from_utf8_lossy(&mail.raw))).await;
        }
        take("fbl@bounces.shop.test", &bounce).await;
        assert!(shop.list("/reports/unmatched").await.is_empty());
        lab.clock.advance(40 * DAY);
        lab.wait_for_rows(&[("emails", 0)]).await;
    }
    take("fbl@bounces.shop.test", &bounce.replace("Anna", "Carl")).await;
    assert_eq!(shop.list("/reports/unmatched").await.len(), 1);
}
