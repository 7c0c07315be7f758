//! Mailjet.

use serde_json::Value;

use super::dialect::{Dialect, Proof, Rewriting, is_under};
use super::report::{Fields, RelayReport};
use crate::json::Lenient;
use crate::report::claim::{Claim, Evidence};
use crate::verdict::Reason;

pub(super) static DIALECT: Dialect = Dialect {
    title: "Mailjet",
    runs: |host| is_under(host, "mailjet.com"),
    spf_include: "spf.mailjet.com",
    rewriting: Rewriting::Headers,
    reads_recipients_from_headers: false,
    headers: |token| {
        vec![("X-MJ-CustomID", token.into()), ("X-Mailjet-TrackOpen", "0".into()), ("X-Mailjet-TrackClick", "0".into())]
    },
    answers_with_an_id: true,
    read: |post| post.items().iter().filter_map(read).collect(),
    proof: Proof::Password,
};

fn read(event: &Value) -> Option<RelayReport> {
    let (claim, words) = match event["event"].text() {
        // The receiving server has taken it.
        "sent" => {
            let reply = event["smtp_reply"].text();
            (Claim::Delivered, reply.strip_prefix("sent (").and_then(|rest| rest.strip_suffix(')')).unwrap_or(reply))
        }
        "bounce" => (bounce(event), event["comment"].or(&event["error"]).text()),
        "blocked" => (Claim::Dropped, event["error"].text()),
        "spam" => (Claim::Complained, ""),
        _ => return None,
    };
    let fields = Fields {
        token: event["CustomID"].text(),
        relay_id: event["Message_GUID"].text(),
        recipient: event["email"].as_str()?,
        time: &event["time"],
        event_id: &Value::Null,
    };
    fields.report(claim.judge(Evidence::of(words)))
}

fn bounce(event: &Value) -> Claim {
    let is_soft = event["hard_bounce"] != true;
    match event["error"].text() {
        "greylisted" if is_soft => Claim::Delayed,
        _ if is_soft && event["comment"].text().starts_with('4') => Claim::DelayedOrExpired,
        "invalid domain" | "no mail host" => Claim::FailedFor(Reason::NoSuchDomain),
        "quota exceeded" => Claim::FailedFor(Reason::MailboxFull),
        "sender blocked" => Claim::FailedFor(Reason::Blocklist),
        "content blocked" => Claim::FailedFor(Reason::Spam),
        _ => Claim::Failed,
    }
}
