//! What is sent, and the two ways to send it: `wrk` for a rate, batches for a fill.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::lab::api::{Api, email};
use crate::peers::output_of;

/// 10 KB of HTML with three links. Its words are random, so that it compresses no better than real mail.
pub fn receipt(to: &str) -> Value {
    let mut random = fastrand::Rng::with_seed(1);
    let words: Vec<String> = (0..400).map(|_| (0..random.usize(2..10)).map(|_| random.lowercase()).collect()).collect();
    let mut html: String =
        (1..=3).map(|n| format!("<a href=\"https://shop.test/orders/{n}\">Order {n}</a>\n")).collect();
    while html.len() < 10_240 {
        let line: Vec<&str> = (0..10).map(|_| words[random.usize(..words.len())].as_str()).collect();
        html += &format!("<p>{}</p>\n", line.join(" "));
    }
    email(to, json!({"html": html, "tags": ["receipt"], "metadata": {"order": 48151}}))
}

/// POSTs `body` over 20 connections and counts the answers. Each `#` in it becomes a random number.
pub async fn wrk(url: &str, key: &str, body: &str, seconds: u32) -> usize {
    let script = tempfile::NamedTempFile::new().unwrap();
    let mut lua = format!("wrk.method = 'POST'; wrk.headers.Authorization = 'Bearer {key}'\n");
    lua += &match body.split_once('#') {
        None => format!("wrk.body = [==[{body}]==]"),
        Some((start, end)) => {
            let seed = format!("math.randomseed({})", fastrand::u32(..));
            format!(
                "{seed}\nfunction request() return wrk.format(nil, nil, nil, [==[{start}]==] .. math.random(1e9) .. [==[{end}]==]) end"
            )
        }
    };
    std::fs::write(script.path(), lua).unwrap();
    let report =
        output_of("wrk", &format!("-t1 -c20 -d{seconds}s --timeout 10s -s {} {url}", script.path().display())).await;
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    report.split(" requests in").next().and_then(|start| start.split_whitespace().last()).unwrap().parse().unwrap()
}

/// Sends `count` small emails, a hundred to a request, each to an address of its own at `domain`.
pub async fn fill(api: &Api, domain: &str, count: usize) {
    let one = |_| email(format!("u{}@{domain}", fastrand::u32(..)), json!({"tags": ["fill"]}));
    let batches = stream::iter(0..count / 100).map(|_| api.post("/emails/batch", (0..100).map(one).collect()));
    batches.buffer_unordered(4).count().await;
}
