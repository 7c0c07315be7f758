//! Delivery status notifications (RFC 3464), also when their fields are pasted into the text or out of order.

use super::explanation::{self, Action, Explanation};
use super::fields::{self, Field};
use super::parts::Parts;
use super::sections::Sections;
use super::{Finding, MAX_FINDINGS, kind};

const NAMES: [&str; 6] = ["final-recipient", "original-recipient", "action", "status", "diagnostic-code", "remote-mta"];

const MAX_FIELDS: usize = 16;
/// In the name of a field that holds no cause. One that quotes the sender's own text could be made to look like one.
const NO_CAUSE: [&str; 10] =
    ["sender", "from", "subject", "original", "recipient", "mta", "date", "until", "-id", "name"];

/// The fields about one recipient.
#[derive(Default)]
struct Record(Vec<Field>);

pub(super) fn read(parts: &Parts) -> Vec<Finding> {
    let text = match parts.fields.trim() {
        "" if kind::is_bounce(parts) => &parts.notice,
        _ => &parts.fields,
    };
    let mut records = Vec::new();
    let mut record = Record::default();
    let has_only_fields = !parts.fields.trim().is_empty();
    for field in fields::all(text) {
        let is_standard = NAMES.contains(&field.name.as_str());
        if !is_standard && (!has_only_fields || NO_CAUSE.iter().any(|word| field.name.contains(word))) {
            continue;
        }
        // The blank lines between records are not reliable; a repeated field is.
        if is_standard && record.get(&field.name).is_some() {
            records.push(std::mem::take(&mut record));
        }
        if is_standard || record.0.len() < MAX_FIELDS {
            record.0.push(field);
        }
    }
    records.push(record);
    records.retain(Record::is_complete);
    if records.is_empty() {
        return Vec::new();
    }
    records.truncate(MAX_FINDINGS);
    let sections = Sections::of(parts);
    let default_action = if kind::is_delay(parts) { Action::Delayed } else { Action::Failed };
    // The notice is evidence only where it is clear whom it is about.
    let is_alone = records.len() == 1;
    records.iter().map(|record| record.finding(parts, &sections, is_alone, default_action)).collect()
}

impl Record {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|field| field.name == name).map(|field| fields::untyped(&field.value))
    }

    fn is_complete(&self) -> bool {
        self.get("final-recipient").or(self.get("original-recipient")).is_some()
            && self.get("action").or(self.get("status")).or(self.get("diagnostic-code")).is_some()
    }

    /// Some servers keep the cause in a field of their own, or in a comment after the action.
    fn diagnostic(&self) -> &str {
        let standard = self.get("diagnostic-code");
        let others = self.0.iter().filter(|field| field.name == "action" || !NAMES.contains(&field.name.as_str()));
        let mut texts = standard.into_iter().chain(others.map(|field| fields::untyped(&field.value)));
        texts.find(|text| explanation::gives_a_cause(text)).or(standard).unwrap_or_default()
    }

    /// Exim may give a mailbox file or a pipe, which is no other recipient.
    fn recipient(&self, name: &str) -> Option<&str> {
        let value = self.get(name).filter(|value| !value.is_empty() && !value.starts_with(['/', '|']))?;
        Some(fields::address(value).unwrap_or(value))
    }

    fn finding(&self, parts: &Parts, sections: &Sections, is_alone: bool, default_action: Action) -> Finding {
        let original_recipient = self.recipient("original-recipient");
        let recipient = self.recipient("final-recipient").or(original_recipient).or(parts.failed_recipient.as_deref());
        let explanation = Explanation {
            diagnostic: self.diagnostic(),
            status: self.get("status").unwrap_or_default(),
            host: self.get("remote-mta").and_then(|value| value.split_whitespace().next()),
            ..sections.explanation(recipient, is_alone)
        };
        // The action comes first: a delay may carry a permanent status, and a failure a temporary one.
        let action = self.get("action").unwrap_or_default().to_ascii_lowercase();
        let action = match action.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default() {
            "delivered" | "relayed" | "expanded" | "deliverable" => Action::Delivered,
            "delayed" => Action::Delayed,
            "failed" => Action::Failed,
            "expired" => Action::Expired,
            _ if explanation.status.starts_with('2') => Action::Delivered,
            _ => default_action,
        };
        explanation.finding(action, recipient, original_recipient)
    }
}
