//! Searching, importing, exporting and thinning out the stop-list.

use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use synapsea::store::projects::Permission;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::lab::Lab;
use crate::lab::api::{Api, Response, text};

const HEADER: &str = "email,origin,list,created_at,expires_at,email_id,reason,reply\r\n";

async fn import(api: &Api, query: &str, file: impl Into<Bytes>) -> Response {
    api.call("POST", &format!("/suppressions/import{query}"), &[], file).await
}

async fn export(api: &Api, query: &str) -> String {
    api.call("GET", &format!("/suppressions/export{query}"), &[], "").await.text()
}

async fn found(api: &Api, query: &str) -> Vec<String> {
    api.list(&format!("/suppressions{query}")).await.iter().map(|entry| text(&entry["email"]).to_owned()).collect()
}

#[tokio::test]
async fn an_import_accounts_for_every_row_and_stops_the_mail() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let file =
        "\u{feff}Стоп-лист\r\n\r\nДата;E-mail\r\n1; Anna@A.test \r\n2;bob\r\n3;anna@a.test\r\n4;x@simulator.test\r\n";
    let result = import(&shop, "", file).await.json();

    assert_eq!([&result["added"], &result["already_listed"], &result["skipped_count"]], [1, 1, 2]);
    assert_eq!([&result["skipped"][0]["line"], &result["skipped"][1]["line"]], [5, 7]);
    assert!(text(&result["skipped"][0]["reason"]).contains("has no @"));
    assert_eq!(shop.send("anna@a.test", json!({})).await["status"], "failed");
    assert_eq!(import(&shop, "", file).await.json()["added"], 0);
    assert!(!shop.project("other", Permission::Full).await.is_suppressed("anna@a.test").await);
}

#[tokio::test]
async fn an_ambiguous_unreadable_or_oversized_file_stores_nothing() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let two_columns = "Work,Home\nanna@a.test,anna@b.test\n";
    let sound_rows: String = (0..600).map(|number| format!("user{number}@a.test\n")).collect();
    for (file, cause) in [
        (two_columns.to_owned(), r#"column 1 ("Work"), column 2 ("Home")"#),
        (format!("{sound_rows}\"{}", "x".repeat(2 << 20)), "line 601"),
        (String::new(), "no email address"),
    ] {
        let refusal = import(&node, "", file).await;
        assert!(refusal.status == 422 && text(&refusal.json()["message"]).contains(cause), "{refusal:?}");
    }
    let mut stream = tokio::net::TcpStream::connect(node.app.addresses.http).await.unwrap();
    let head = format!("Host: a\r\nAuthorization: Bearer {}\r\nContent-Length: 300000000\r\n\r\n", node.key);
    stream.write_all(format!("POST /v1/suppressions/import HTTP/1.1\r\n{head}").as_bytes()).await.unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
    assert_eq!(export(&node, "").await, HEADER);

    import(&node, "?column=home", two_columns).await;
    assert_eq!(found(&node, "").await, ["anna@b.test"]);
}

#[tokio::test]
async fn a_long_file_goes_in_out_and_away_in_steps() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let file: String = (0..2100).map(|number| format!("user{number}@a.test\nuser{number}\n")).collect();
    let result = import(&node, "", file).await.json();
    assert_eq!([&result["added"], &result["skipped_count"]], [2100, 2100]);
    assert_eq!(result["skipped"].as_array().unwrap().len(), 1000);

    let exported = export(&node, "").await;
    let addresses = exported.lines().skip(1).map(|row| row.split(',').next().unwrap());
    assert!(addresses.eq((0..2100).map(|number| format!("user{number}@a.test"))));
    assert_eq!(node.ok("DELETE", "/suppressions?domain=a.test&origin=manual", json!({})).await["removed"], 2100);
}

#[tokio::test]
async fn an_export_runs_no_formula_and_imports_back_with_its_evidence_and_lists() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let hook = shop.hook(json!({})).await;
    lab.mx.at_rcpt("=gone@a.test", &["550 5.1.1 No such user, \"sorry\";=1+1"]);
    shop.send(["=gone@a.test", "anna@nowhere.test"], json!({})).await;
    hook.wait("email.bounced", "=gone@a.test").await;
    hook.wait("email.bounced", "anna@nowhere.test").await;
    let lists = "ёж@пример.рф,complaint,*,,,,,\nbob@b.test,unsubscribe,'-новости,,,,,\n";
    import(&shop, "", format!("{HEADER}{lists}")).await;

    let file = export(&shop, "").await;
    assert!(file.starts_with(HEADER) && file.contains("\n'=gone@a.test,bounce,") && file.contains(";'=1+1"), "{file}");
    let other = shop.project("other", Permission::Full).await;
    assert_eq!(import(&other, "", file).await.json()["added"], 4);
    let entries = async |api: &Api| {
        let mut entries = [api.list("/suppressions").await, api.list("/unsubscribes").await].concat();
        for entry in &mut entries {
            (entry["id"], entry["created_at"]) = (Value::Null, Value::Null);
        }
        entries
    };
    let copied = entries(&other).await;
    assert_eq!(copied, entries(&shop).await);
    assert_eq!([&copied[0]["list"], &copied[3]["list"]], ["*", "-новости"]);
    assert!(other.get("/suppressions/anna@nowhere.test").await["expires_at"].is_string());
}

#[tokio::test]
async fn a_providers_bad_day_is_found_and_undone_by_domain_and_time() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let add = async |rows: &str| import(&node, "", format!("{HEADER}{rows}")).await;
    add("old@пример.рф,bounce").await;
    lab.clock.advance(Duration::from_secs(2));
    let since = lab.clock.now();
    add("anna@пример.рф,bounce\nangry@пример.рф,complaint\nAnna@b.test,bounce").await;

    assert_eq!(found(&node, "?search=ANN").await, ["Anna@b.test", "anna@пример.рф"]);
    assert!(found(&node, "?search=anna@%D0%BF%D1%80").await.contains(&"anna@пример.рф".to_owned()));
    assert_eq!(found(&node, "?search=@B.test").await, ["Anna@b.test"]);
    assert_eq!(found(&node, "?search=%25").await, [""; 0]);
    assert_eq!(found(&node, "?origin=complaint").await, ["angry@пример.рф"]);
    assert_eq!(found(&node, &format!("?until={since}")).await, ["old@пример.рф"]);
    assert_eq!(export(&node, "?domain=b.test").await.lines().count(), 2);

    for query in ["", "?domain=", "?origin=bounce", &format!("?domian=b.test&since={since}"), "?since=yesterday"] {
        assert_eq!(node.request("DELETE", &format!("/suppressions{query}"), json!({})).await.status, 422, "{query}");
    }
    let path = format!("/suppressions?domain=xn--e1afmkfd.xn--p1ai&since={since}");
    assert_eq!(node.ok("DELETE", &path, json!({})).await["removed"], 1);
    assert_eq!(found(&node, "").await, ["Anna@b.test", "angry@пример.рф", "old@пример.рф"]);
}
