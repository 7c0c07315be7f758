//! Amazon SES's notifications. SNS posts them, or mails them to a subscribed address, and Postbox copies their form.

use serde_json::Value;

use super::claim::{Claim, Evidence};
use super::parts::Parts;
use super::{Finding, MAX_FINDINGS, fields};
use crate::json::Lenient;
use crate::verdict::{Judgement, Reason, Verdict};

pub(super) fn read(parts: &Parts) -> Vec<Finding> {
    // Sendmail breaks an overlong line with an exclamation mark.
    let text = parts.notice.replace('\r', "").replace("!\n ", "");
    let outer = leading_json(&text);
    // With the "email-json" protocol, the notification is a string inside SNS's envelope.
    findings(&outer["Message"].as_str().map(leading_json).unwrap_or(outer))
}

/// The value that a text starts with, or null. A footer follows it.
fn leading_json(text: &str) -> Value {
    serde_json::Deserializer::from_str(text).into_iter().next().and_then(Result::ok).unwrap_or_default()
}

/// A notification has one of these parts, named after its type. Old ones have the others too, as null.
fn kind_of(event: &Value) -> &'static str {
    let kinds = ["bounce", "complaint", "delivery", "deliveryDelay", "reject", "failure"];
    kinds.into_iter().find(|kind| event[kind].as_object().is_some_and(|part| !part.is_empty())).unwrap_or_default()
}

pub(crate) fn details(event: &Value) -> &Value {
    &event[kind_of(event)]
}

/// One for each recipient that the notification is about.
pub(crate) fn findings(event: &Value) -> Vec<Finding> {
    let details = details(event);
    let (recipients, judge): (&Value, fn(&Value, &Value) -> Finding) = match kind_of(event) {
        "delivery" => (&details["recipients"], delivery),
        "deliveryDelay" => (&details["delayedRecipients"], |_, entry| Claim::Delayed.judge(evidence(entry))),
        "bounce" => (&details["bouncedRecipients"], bounce),
        "complaint" => (&details["complainedRecipients"], complaint),
        "reject" | "failure" => (&event["mail"]["destination"], refusal),
        _ => return Vec::new(),
    };
    let finding = |entry: &Value| {
        let recipient = fields::address(entry["emailAddress"].or(entry).text())?;
        Some(Finding { recipient: Some(recipient.to_owned()), ..judge(details, entry) })
    };
    recipients.items().iter().take(MAX_FINDINGS).filter_map(finding).collect()
}

fn evidence(entry: &Value) -> Evidence<'_> {
    Evidence { words: entry["diagnosticCode"].text(), status: entry["status"].text(), host: None }
}

fn delivery(delivery: &Value, _: &Value) -> Finding {
    Claim::Delivered.judge(Evidence::of(delivery["smtpResponse"].text()))
}

fn refusal(refusal: &Value, _: &Value) -> Finding {
    Claim::Dropped.judge(Evidence::of(refusal["reason"].or(&refusal["errorMessage"]).text()))
}

fn bounce(bounce: &Value, entry: &Value) -> Finding {
    let mut evidence = evidence(entry);
    let Some(mut claim) = claim_of(bounce["bounceType"].text(), bounce["bounceSubType"].text(), &evidence) else {
        return Finding::bare(Judgement::plain(Verdict::None, "auto-reply"));
    };
    if claim == Claim::Dropped {
        return claim.judge(evidence);
    }
    // Postbox lists the hosts that it has tried, and may give a fixed phrase in place of the last one's reply.
    let mut tried = bounce["dialAttempts"].items().iter().rev().take(MAX_FINDINGS).map(|attempt| Evidence {
        host: attempt["mxHost"].as_str().map(|host| host.trim_end_matches('.')),
        ..Evidence::of(attempt["error"].text())
    });
    let last_reply = tried.find(Evidence::quotes_a_reply);
    match evidence.words {
        "Too many attempts" => claim = Claim::Expired,
        "Host or MX not found" => claim = Claim::FailedFor(Reason::NoSuchDomain),
        _ => {}
    }
    match last_reply {
        Some(reply) if evidence.quotes_a_reply() => evidence.host = reply.host,
        Some(reply) => evidence = reply,
        None => {}
    }
    claim.judge(evidence)
}

/// What a bounce's type and subtype claim. `None` for what looks like an out-of-office answer.
pub(crate) fn claim_of(kind: &str, subtype: &str, evidence: &Evidence<'_>) -> Option<Claim> {
    let is_suppressed = !evidence.quotes_a_reply() && evidence.words.to_lowercase().contains("suppress");
    Some(match subtype {
        _ if is_suppressed || subtype.contains("Suppress") => Claim::Dropped,
        "UnsubscribedRecipient" => Claim::Dropped,
        "General" if kind == "Transient" && evidence.words.is_empty() => return None,
        "MailboxFull" => Claim::FailedFor(Reason::MailboxFull),
        "MessageTooLarge" => Claim::FailedFor(Reason::MessageTooLarge),
        "ContentRejected" | "AttachmentRejected" | "Spam" => Claim::FailedFor(Reason::Spam),
        _ if subtype.contains("Tls") => Claim::FailedFor(Reason::Tls),
        _ => Claim::Failed,
    })
}

fn complaint(complaint: &Value, _: &Value) -> Finding {
    let subtype = complaint["complaintSubType"].text();
    if subtype.contains("Suppress") {
        return Claim::Dropped.judge(Evidence::of(subtype));
    }
    match complaint["complaintFeedbackType"].text() {
        "not-spam" | "auth-failure" => Finding::bare(Judgement::plain(Verdict::None, "feedback-without-complaint")),
        _ => Claim::Complained.judge(Evidence::default()),
    }
}
