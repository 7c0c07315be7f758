//! Mailgun.

use aws_lc_rs::hmac;
use data_encoding::HEXLOWER_PERMISSIVE;
use serde_json::{Value, json};

use super::dialect::{Dialect, Post, Proof, Rewriting, TOKEN_KEY, is_under};
use super::report::{Fields, RelayReport};
use crate::json::Lenient;
use crate::report::claim::{Claim, Evidence};

/// The code of a "delivery" in test mode, in which nothing is sent.
const TEST_MODE: i64 = 650;

pub(super) static DIALECT: Dialect = Dialect {
    title: "Mailgun",
    runs: |host| is_under(host, "mailgun.org"),
    spf_include: "mailgun.org",
    rewriting: Rewriting::Nothing,
    reads_recipients_from_headers: false,
    headers,
    answers_with_an_id: false,
    read: |post| read(&post["event-data"]).into_iter().collect(),
    proof: Proof::Signature { key_form: "the HTTP webhook signing key", is_key: |_| true, verify },
};

fn headers(token: &str) -> Vec<(&'static str, String)> {
    vec![
        ("X-Mailgun-Variables", json!({TOKEN_KEY: token}).to_string()),
        ("X-Mailgun-Track", "no".into()),
        ("X-Mailgun-Track-Clicks", "no".into()),
        ("X-Mailgun-Track-Opens", "no".into()),
    ]
}

/// The signature does not cover the event, and a retry may bear an old time. The secret in the URL makes up for that.
fn verify(post: &Post<'_>, key: &str) -> Option<()> {
    let (proof, key) = (&post.json["signature"], hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()));
    let signed = format!("{}{}", proof["timestamp"].number()?, proof["token"].text());
    // A subaccount's events are also signed with its parent's key.
    ["signature", "parent-signature"].into_iter().find_map(|name| {
        let signature = HEXLOWER_PERMISSIVE.decode(proof[name].text().as_bytes()).ok()?;
        hmac::verify(&key, signed.as_bytes(), &signature).ok()
    })
}

fn read(event: &Value) -> Option<RelayReport> {
    let status = &event["delivery-status"];
    let code = status["code"].number().unwrap_or_default();
    let claim = match (event["event"].text(), event["severity"].text(), event["reason"].text()) {
        ("delivered", ..) if code != TEST_MODE => Claim::Delivered,
        ("complained", ..) => Claim::Complained,
        ("rejected", ..) => Claim::Dropped,
        ("failed", "temporary", _) => Claim::Delayed,
        ("failed", _, "old") => Claim::Expired,
        ("failed", _, reason) if reason.starts_with("suppress") || matches!(code, 605..=607 | 625) => Claim::Dropped,
        ("failed", ..) => Claim::Failed,
        _ => return None,
    };
    let message = status["message"].or(&status["description"]).or(&event["reject"]["reason"]).text().trim();
    // 498, 499 and all from 600 on are Mailgun's own. A server's code is usually cut off its reply.
    let is_a_servers_code = matches!(code, 200..498 | 500..600);
    let words = if is_a_servers_code && !message.starts_with(&code.to_string()) {
        let enhanced = Some(status["enhanced-code"].text()).filter(|enhanced| !message.contains(enhanced));
        let code = code.to_string();
        [Some(code.as_str()), enhanced, Some(message)].into_iter().flatten().collect::<Vec<_>>().join(" ")
    } else {
        message.to_owned()
    };
    let fields = Fields {
        token: event["user-variables"][TOKEN_KEY].text(),
        relay_id: "",
        recipient: event["recipient"].text(),
        time: &event["timestamp"],
        event_id: &event["id"],
    };
    fields.report(claim.judge(Evidence { host: status["mx-host"].as_str(), ..Evidence::of(&words) }))
}
