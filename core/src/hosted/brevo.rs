//! Brevo, formerly Sendinblue. No header turns its tracking off.

use serde_json::Value;

use super::dialect::{Dialect, Proof, Rewriting, is_under};
use super::report::{Fields, RelayReport};
use crate::json::Lenient;
use crate::report::claim::{Claim, Evidence};

const CUSTOM: &str = "X-Mailin-custom";

pub(super) static DIALECT: Dialect = Dialect {
    title: "Brevo",
    runs: |host| is_under(host, "brevo.com") || is_under(host, "sendinblue.com"),
    spf_include: "spf.brevo.com",
    rewriting: Rewriting::Body,
    reads_recipients_from_headers: false,
    headers: |token| vec![(CUSTOM, token.into())],
    answers_with_an_id: true,
    read: |post| post.items().iter().filter_map(read).collect(),
    proof: Proof::Password,
};

fn read(event: &Value) -> Option<RelayReport> {
    let claim = match event["event"].text() {
        "delivered" => Claim::Delivered,
        "deferred" => Claim::Delayed,
        "hard_bounce" | "soft_bounce" => Claim::Failed,
        "blocked" | "invalid_email" | "error" => Claim::Dropped,
        "spam" | "complaint" => Claim::Complained,
        _ => return None,
    };
    // Its events have no id, and only `ts_epoch` is sure to be in UTC. The other time still tells two delays apart.
    let fields = Fields {
        token: event[CUSTOM].text(),
        relay_id: event["message-id"].text(),
        recipient: event["email"].as_str()?,
        time: &event["ts_epoch"],
        event_id: &event["ts_event"],
    };
    let reason = event["reason"].text().trim_start_matches("RecipientError:").trim_start_matches("undefined");
    fields.report(claim.judge(Evidence::of(reason)))
}
