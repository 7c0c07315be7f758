//! Spam complaints: the Abuse Reporting Format (RFC 5965) and Microsoft's older form.

use super::parts::Parts;
use super::{Finding, fields};
use crate::verdict::{Judgement, Verdict};

pub(super) fn read(parts: &Parts) -> Vec<Finding> {
    let report = if parts.fields.is_empty() { &parts.notice } else { &parts.fields };
    let microsoft_recipient = fields::first(&parts.original, "x-hmxmroriginalrecipient");
    let is_microsoft = parts.subject.to_lowercase().starts_with("complaint about message from")
        || (microsoft_recipient.is_some() && parts.author.contains("staff@hotmail.com"));

    let judgement = match fields::first(report, "feedback-type").map(|kind| kind.to_ascii_lowercase()).as_deref() {
        Some("abuse" | "fraud" | "virus" | "other" | "opt-out") => Judgement::plain(Verdict::Complained, "feedback"),
        // RFC 6430's not-spam, RFC 6591's auth-failure, and whatever is registered next.
        Some(_) => Judgement::plain(Verdict::None, "feedback-without-complaint"),
        None if is_microsoft => Judgement::plain(Verdict::Complained, "microsoft-feedback"),
        None => return Vec::new(),
    };
    let address = |value: String| fields::address(&value).map(str::to_owned);
    let stated =
        [fields::first(report, "original-rcpt-to"), microsoft_recipient].into_iter().flatten().find_map(address);
    let recipient = stated.clone().or_else(|| fields::first(&parts.original, "to").and_then(address));
    vec![Finding { recipient, original_recipient: stated, ..Finding::bare(judgement) }]
}
