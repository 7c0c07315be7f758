//! Postmark. It takes every message over SMTP, and tells of its refusals as bounces.

use serde_json::Value;

use super::dialect::{Dialect, Proof, Rewriting, TOKEN_KEY, is_under};
use super::report::{Fields, RelayReport};
use crate::json::Lenient;
use crate::report::claim::{Claim, Evidence};
use crate::verdict::Reason;

pub(super) static DIALECT: Dialect = Dialect {
    title: "Postmark",
    runs: |host| is_under(host, "postmarkapp.com"),
    spf_include: "spf.mtasv.net",
    rewriting: Rewriting::Nothing,
    reads_recipients_from_headers: false,
    headers,
    answers_with_an_id: false,
    read: |post| post.items().iter().filter_map(read).collect(),
    proof: Proof::Password,
};

fn headers(token: &str) -> Vec<(&'static str, String)> {
    vec![
        ("X-PM-Metadata-synapsea", token.into()),
        ("X-PM-KeepID", "true".into()),
        ("X-PM-TrackLinks", "None".into()),
        ("X-PM-TrackOpens", "false".into()),
    ]
}

fn read(event: &Value) -> Option<RelayReport> {
    let claim = match (event["RecordType"].text(), event["Type"].text()) {
        ("Delivery", _) => Claim::Delivered,
        ("SpamComplaint", _) | ("Bounce", "SpamComplaint") => Claim::Complained,
        ("Bounce", kind) => bounce(kind)?,
        _ => return None,
    };
    let metadata = event["Metadata"].as_object()?;
    let fields = Fields {
        token: metadata.iter().find(|(key, _)| key.eq_ignore_ascii_case(TOKEN_KEY))?.1.text(),
        relay_id: "",
        recipient: event["Email"].or(&event["Recipient"]).as_str()?,
        time: event["BouncedAt"].or(&event["DeliveredAt"]),
        event_id: &event["ID"],
    };
    // `Description` is one text for a whole type, and that of a hard bounce speaks of an unknown user.
    fields.report(claim.judge(Evidence::of(event["Details"].text())))
}

fn bounce(kind: &str) -> Option<Claim> {
    Some(match kind {
        "HardBounce" | "SoftBounce" | "Unknown" => Claim::Failed,
        "Blocked" => Claim::FailedFor(Reason::Policy),
        "DMARCPolicy" => Claim::FailedFor(Reason::Authentication),
        // A filter's act, and no person's complaint.
        "SpamNotification" | "VirusNotification" => Claim::FailedFor(Reason::Spam),
        "Transient" | "DnsError" => Claim::DelayedOrExpired,
        "SMTPApiError" | "BadEmailAddress" | "ManuallyDeactivated" | "TemplateRenderingFailed" => Claim::Dropped,
        _ => return None,
    })
}
