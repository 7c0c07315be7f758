//! Twilio SendGrid.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, ParsedPublicKey};
use encodify::base64::STANDARD as BASE64;
use serde_json::{Value, json};

use super::dialect::{Dialect, Post, Proof, Rewriting, TOKEN_KEY, is_under};
use super::report::{Fields, RelayReport};
use crate::json::Lenient;
use crate::report::claim::{Claim, Evidence};

pub(super) static DIALECT: Dialect = Dialect {
    title: "SendGrid",
    runs: |host| is_under(host, "sendgrid.net"),
    spf_include: "sendgrid.net",
    rewriting: Rewriting::Nothing,
    reads_recipients_from_headers: false,
    headers,
    answers_with_an_id: true,
    read: |post| post.items().iter().filter_map(read).collect(),
    proof: Proof::Signature {
        key_form: "the verification key of the signed Event Webhook, in base64",
        is_key: |key| public_key(key).is_some(),
        verify,
    },
};

fn headers(token: &str) -> Vec<(&'static str, String)> {
    let off = json!({"settings": {"enable": 0}});
    let filters = json!({"clicktrack": off, "opentrack": off, "subscriptiontrack": off, "ganalytics": off});
    vec![("X-SMTPAPI", json!({"unique_args": {TOKEN_KEY: token}, "filters": filters}).to_string())]
}

fn public_key(base64: &str) -> Option<ParsedPublicKey> {
    ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, BASE64.decode(base64).ok()?).ok()
}

fn verify(post: &Post<'_>, key: &str) -> Option<()> {
    let timestamp = (post.header)("x-twilio-email-event-webhook-timestamp")?;
    let signature = BASE64.decode((post.header)("x-twilio-email-event-webhook-signature")?).ok()?;
    public_key(key)?.verify_sig(&[timestamp.as_bytes(), post.body].concat(), &signature).ok()
}

fn read(event: &Value) -> Option<RelayReport> {
    let claim = match (event["event"].text(), event["type"].text()) {
        ("delivered", _) => Claim::Delivered,
        ("deferred", _) => Claim::Delayed,
        ("bounce", "expired") => Claim::Expired,
        ("bounce" | "blocked", _) => Claim::Failed,
        ("dropped", _) => Claim::Dropped,
        ("spamreport", _) => Claim::Complained,
        _ => return None,
    };
    let fields = Fields {
        token: event[TOKEN_KEY].text(),
        relay_id: event["sg_message_id"].text().split('.').next()?,
        recipient: event["email"].as_str()?,
        time: &event["timestamp"],
        event_id: &event["sg_event_id"],
    };
    let words = event["response"].or(&event["reason"]).text();
    fields.report(claim.judge(Evidence { words, status: event["status"].text(), host: None }))
}
