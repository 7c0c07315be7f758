//! Requests past a stated limit are refused, and store nothing.

use std::time::Duration;

use serde_json::json;
use synapsea::store::keys::Permission;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::lab::Lab;
use crate::lab::api::email;

#[tokio::test]
async fn each_key_has_its_own_rate_and_is_told_how_long_to_wait() {
    let lab = Lab::start().await;
    let shop = lab.node(&[("API_RATE_LIMIT", "3/h")]).await;
    let send = async || shop.request("POST", "/emails", email("delivered@simulator.test", json!({}))).await;
    for _ in 0..3 {
        assert_eq!(send().await.status, 200);
    }
    let refused = send().await;
    assert_eq!((refused.status, &refused.json()["name"]), (429, &json!("rate_limit_exceeded")));
    let wait: u64 = refused.headers["retry-after"].to_str().unwrap().parse().unwrap();
    assert!((1150..=1200).contains(&wait), "{wait}");
    assert_eq!(shop.project("default", Permission::Full).await.list("/emails").await.len(), 3);

    let mut smtp = BufReader::new(TcpStream::connect(shop.app.addresses.submission).await.unwrap());
    let login = format!("AUTH PLAIN {}", data_encoding::BASE64.encode(format!("\0\0{}", shop.key).as_bytes()));
    let (envelope, message) =
        ("MAIL FROM:<a@shop.test>\r\nRCPT TO:<delivered@simulator.test>", "From: a@shop.test\r\n\r\nHi");
    for (say, awaited) in [
        ("EHLO shop", "250 "),
        (&login, "235"),
        (&format!("{envelope}\r\nDATA"), "354"),
        (&format!("{message}\r\n."), "451 4.7.1"),
    ] {
        smtp.write_all(format!("{say}\r\n").as_bytes()).await.unwrap();
        let mut lines = (&mut smtp).lines();
        while !timeout(Duration::from_secs(20), lines.next_line()).await.unwrap().unwrap().unwrap().starts_with(awaited)
        {
        }
    }

    lab.clock.advance(Duration::from_secs(wait));
    assert_eq!((send().await.status, send().await.status), (200, 429));
    assert_eq!(shop.fetch("GET", "/readyz", &[], "").await.status, 200);
}

#[tokio::test]
async fn deep_nesting_and_large_bodies_are_refused() {
    let lab = Lab::start().await;
    let shop = lab.node(&[]).await;
    for depth in [200, 50_000] {
        let nested = format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        for field in ["metadata", "tags", "headers", "attachments", "to"] {
            let mut body = email("anna@a.test", json!({}));
            body[field] = json!({"a": "NESTED"});
            let answer = shop.call("POST", "/emails", &[], body.to_string().replace("\"NESTED\"", &nested)).await;
            assert!([400, 422].contains(&answer.status), "{field}, {depth}: {}", answer.text());
        }
    }
    assert_eq!(shop.request("POST", "/webhooks", json!({"endpoint": "x".repeat(200_000)})).await.status, 413);

    // The answer comes before any of the body.
    let mut stream = TcpStream::connect(shop.app.addresses.http).await.unwrap();
    let head =
        format!("POST /v1/emails HTTP/1.1\r\nAuthorization: Bearer {}\r\nContent-Length: 200000000\r\n\r\n", shop.key);
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
    assert!(shop.list("/emails").await.is_empty());
}

#[tokio::test]
async fn uploads_that_stall_hold_only_what_they_have_sent() {
    let lab = Lab::start().await;
    let shop = lab.node(&[]).await;
    let mut stalled = Vec::new();
    for framing in ["Transfer-Encoding: chunked\r\n\r\n30000", "Content-Length: 100000000\r\n"].repeat(4) {
        let mut stream = TcpStream::connect(shop.app.addresses.http).await.unwrap();
        let head = format!("POST /v1/emails HTTP/1.1\r\nAuthorization: Bearer {}\r\n{framing}\r\n", shop.key);
        stream.write_all((head + &" ".repeat(0x30000)).as_bytes()).await.unwrap();
        stalled.push(stream);
    }
    for _ in 0..3 {
        shop.send("delivered@simulator.test", json!({"text": "x ".repeat(200_000)})).await;
    }
}
