//! Resend, which sends through Amazon SES and keeps its names for bounces.

use serde_json::Value;

use super::dialect::{Dialect, Post, Proof, Rewriting, TOKEN_HEADER, are_equal, is_under};
use super::report::{Fields, RelayReport, header_in};
use crate::json::Lenient;
use crate::report::claim::{Claim, Evidence};
use crate::report::{Finding, amazon};
use crate::signature::Secret;

/// Of one message.
const MAX_RECIPIENTS: usize = 50;

pub(super) static DIALECT: Dialect = Dialect {
    title: "Resend",
    runs: |host| is_under(host, "resend.com"),
    spf_include: "amazonses.com",
    rewriting: Rewriting::Headers,
    reads_recipients_from_headers: false,
    // With the key, a message that got no answer can be sent again without a second copy.
    headers: |token| vec![(TOKEN_HEADER, token.into()), ("Resend-Idempotency-Key", token.into())],
    answers_with_an_id: true,
    read,
    proof: Proof::Signature {
        key_form: "the webhook's signing secret, which starts with whsec_",
        is_key: |key| key.parse::<Secret>().is_ok(),
        verify,
    },
};

/// Standard Webhooks, under Svix's names.
fn verify(post: &Post<'_>, key: &str) -> Option<()> {
    let (id, timestamp) = ((post.header)("svix-id")?, (post.header)("svix-timestamp")?.parse().ok()?);
    let expected = key.parse::<Secret>().ok()?.sign_standard(id, timestamp, post.body);
    (post.header)("svix-signature")?.split(' ').find_map(|given| are_equal(given.as_bytes(), expected.as_bytes()))
}

fn read(event: &Value) -> Vec<RelayReport> {
    let data = &event["data"];
    let Some(finding) = finding(event["type"].text(), data) else { return Vec::new() };
    let fields = Fields {
        token: header_in(&data["headers"], TOKEN_HEADER),
        relay_id: data["email_id"].text(),
        recipient: "",
        time: &event["created_at"],
        event_id: &Value::Null,
    };
    // Older events list all of `To`, of whom the copy went to one.
    let named = ["to", "cc", "bcc"].into_iter().flat_map(|field| data[field].items());
    let recipients = named.take(MAX_RECIPIENTS).filter_map(Value::as_str);
    recipients.filter_map(|recipient| Fields { recipient, ..fields }.report(finding.clone())).collect()
}

fn finding(kind: &str, data: &Value) -> Option<Finding> {
    let (claim, words) = match kind {
        "email.delivered" => (Claim::Delivered, ""),
        "email.delivery_delayed" => (Claim::Delayed, ""),
        "email.complained" => (Claim::Complained, ""),
        "email.failed" => (Claim::Dropped, data["failed"]["reason"].text()),
        "email.suppressed" => (Claim::Dropped, data["suppressed"]["message"].text()),
        "email.bounced" => {
            // Its `message` is canned advice.
            let bounce = &data["bounce"];
            let reply = bounce["diagnosticCode"].items().iter().find_map(Value::as_str).unwrap_or_default();
            (amazon::claim_of(bounce["type"].text(), bounce["subType"].text(), &Evidence::of(reply))?, reply)
        }
        _ => return None,
    };
    Some(claim.judge(Evidence::of(words)))
}
