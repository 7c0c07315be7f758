//! Searching, importing, exporting and thinning out the stop-list.

use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use synapsea::store::keys::Permission;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::lab::Lab;
use crate::lab::api::{Api, Response, text};

const HEADER: &str = "\u{feff}email,origin,list,created_at,expires_at,email_id,reason,reply\r\n";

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
async fn each_row_stops_what_it_says_and_a_dry_run_foretells_it() {
    let lab = Lab::start().await;
    let shop = lab.shop(&[]).await;
    let file = "Email,Type,Date\ngone@a.test,HardBounce,2023-05-24\nleft@a.test,Unsubscribed,\nwell@a.test,Delivered,\n\
                other@a.test,,\nGONE@a.test,HardBounce,\n";
    let foretold = import(&shop, "?dry_run=true&origin=complaint", file).await.json();
    assert!(found(&shop, "").await.is_empty());
    assert_eq!(import(&shop, "?origin=complaint", file).await.json(), foretold);
    assert_eq!(foretold["origins"], json!({"bounce": 2, "complaint": 1, "manual": 0, "unsubscribe": 1}));
    assert_eq!([&foretold["added"], &foretold["skipped"][0]["text"]], [&json!(3), &json!("well@a.test,Delivered")]);
    assert_eq!(import(&shop, "?dry_run=true", file).await.json()["already_listed"], 4);

    let gone = shop.get("/suppressions/gone@a.test").await;
    assert_eq!(
        [&gone["origin"], &gone["created_at"], &gone["reply"]],
        ["bounce", "2023-05-24T00:00:00Z", "HardBounce"]
    );
    assert_eq!(found(&shop, "?until=2024-01-01T00:00:00Z").await, ["gone@a.test"]);
    assert_eq!(found(&shop, "?since=2024-01-01T00:00:00Z").await, ["other@a.test"]);
    assert_eq!(shop.send("left@a.test", json!({})).await["status"], "queued");
    shop.send(["left@a.test", "well@a.test"], json!({"list": "news"})).await;
    assert_eq!(shop.wait_for_events("email.suppressed", 1).await[0]["reason"], "unsubscribed");

    import(&shop, "?list=digest", "ivan@a.test").await;
    assert_eq!(shop.list("/unsubscribes?email=ivan@a.test").await[0]["list"], "digest");
}

/// Each file is a name and its content.
fn zipped(files: Vec<(String, String)>) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A workbook with these sheets, each a name and its cells by their places.
fn workbook(sheets: &[(&str, &[(&str, &str)])]) -> Vec<u8> {
    let mut files = Vec::new();
    let mut add = |name: &str, xml: String| files.push((name.to_owned(), xml));
    let kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let (mut names, mut links) = (String::new(), String::new());
    for (number, (name, cells)) in sheets.iter().enumerate() {
        names += &format!(r#"<sheet name="{name}" sheetId="{number}" r:id="r{number}"/>"#);
        links += &format!(r#"<Relationship Id="r{number}" Type="{kind}/worksheet" Target="worksheets/{number}.xml"/>"#);
        let cell =
            |(at, text): &(&str, &str)| format!(r#"<row><c r="{at}" t="inlineStr"><is><t>{text}</t></is></c></row>"#);
        let rows: String = cells.iter().map(cell).collect();
        add(&format!("xl/worksheets/{number}.xml"), format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"));
    }
    let root = format!(r#"<Relationship Id="r" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>"#);
    add("_rels/.rels", format!("<Relationships>{root}</Relationships>"));
    add("xl/workbook.xml", format!(r#"<workbook xmlns:r="{kind}"><sheets>{names}</sheets></workbook>"#));
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>"));
    zipped(files)
}

#[tokio::test]
async fn a_workbook_is_read_by_its_own_rows_and_a_doubtful_one_is_refused() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let cells = [("B3", "Почта"), ("B4", "анна@пример.рф"), ("C4", "a\nb"), ("B7", "ivan"), ("XFD1048576", "stray")];
    let result = import(&node, "", workbook(&[("Notes", &[("A1", "Nothing")]), ("List", &cells)])).await.json();
    assert_eq!([&result["added"], &result["skipped_count"], &result["skipped"][0]["line"]], [1, 1, 7], "{result}");

    let two = workbook(&[("Gone", &[("A1", "gone@a.test")]), ("Alive", &[("A1", "alive@a.test")])]);
    let old_and_damaged = b"\xd0\xcf\x11\xe0\nalive@a.test\n".to_vec();
    for (file, cause) in [(two.clone(), r#""Gone", "Alive""#), (old_and_damaged, "no workbook that can be read")] {
        let refusal = import(&node, "", file).await;
        assert!(refusal.status == 422 && text(&refusal.json()["message"]).contains(cause), "{refusal:?}");
    }
    import(&node, "?sheet=gone", two).await;
    assert_eq!(found(&node, "").await, ["gone@a.test", "анна@пример.рф"]);
}

#[tokio::test]
async fn a_small_workbook_that_stands_for_billions_of_letters_is_refused() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let open_document = |text: &str, repeats: u32| {
        let row = format!(
            r#"<table:table-row table:number-rows-repeated="{repeats}"><table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell></table:table-row>"#
        );
        zipped(vec![
            ("mimetype".into(), "application/vnd.oasis.opendocument.spreadsheet".into()),
            ("META-INF/manifest.xml".into(), "<manifest:manifest/>".into()),
            ("content.xml".into(), format!(r#"<table:table table:name="List">{row}</table:table>"#)),
        ])
    };
    let refusal = import(&node, "", open_document(&"a".repeat(1_000_000), 1_000_000)).await;
    assert!(refusal.status == 422 && text(&refusal.json()["message"]).contains("too many cells"), "{refusal:?}");
    assert_eq!(import(&node, "", open_document("gone@a.test", 1)).await.json()["added"], 1);
}

#[tokio::test]
async fn an_ambiguous_unreadable_or_oversized_file_stores_nothing() {
    let lab = Lab::start().await;
    let node = lab.node(&[]).await;
    let two_columns = "Work,Home\nanna@a.test,anna@b.test\n";
    let sound_rows: String = (0..600).map(|number| format!("user{number}@a.test\n")).collect();
    for (file, cause) in [
        (two_columns.to_owned(), r#"column 1 ("Work"), column 2 ("Home")"#),
        (format!("{sound_rows}\"{}", "x".repeat(2 << 20)), "row 601"),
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
    assert_eq!(result["skipped"].as_array().unwrap().len(), 2100);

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
            entry["id"] = Value::Null;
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
