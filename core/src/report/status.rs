//! Delivery status notifications (RFC 3464), also when their fields are pasted into the text or out of order.

use super::explanation::Explanation;
use super::fields::{self, Field};
use super::parts::Parts;
use super::{Finding, MAX_FINDINGS, notice};
use crate::verdict::{Judgement, Verdict};

const NAMES: [&str; 6] = ["final-recipient", "original-recipient", "action", "status", "diagnostic-code", "remote-mta"];

/// The fields about one recipient.
#[derive(Default)]
struct Record(Vec<Field>);

pub(super) fn read(parts: &Parts) -> Vec<Finding> {
    let text = match parts.fields.trim() {
        "" if notice::is_bounce(parts) => &parts.notice,
        _ => &parts.fields,
    };
    let mut records = Vec::new();
    let mut record = Record::default();
    for field in fields::all(text).filter(|field| NAMES.contains(&field.name.as_str())) {
        // The blank lines between records are not reliable; a repeated field is.
        if record.get(&field.name).is_some() {
            records.push(std::mem::take(&mut record));
        }
        record.0.push(field);
    }
    records.push(record);
    records.retain(Record::is_complete);
    records.truncate(MAX_FINDINGS);
    let sections = notice::Sections::of(parts);
    records.iter().map(|record| record.finding(parts, &sections)).collect()
}

impl Record {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|field| field.name == name).map(|field| fields::untyped(&field.value))
    }

    fn is_complete(&self) -> bool {
        self.get("final-recipient").or(self.get("original-recipient")).is_some()
            && self.get("action").or(self.get("status")).or(self.get("diagnostic-code")).is_some()
    }

    fn recipient(&self, name: &str) -> Option<String> {
        let value = self.get(name).filter(|value| !value.is_empty())?;
        Some(fields::address(value).unwrap_or(value).to_owned())
    }

    fn finding(&self, parts: &Parts, sections: &notice::Sections) -> Finding {
        let original_recipient = self.recipient("original-recipient");
        let recipient = self.recipient("final-recipient").or_else(|| original_recipient.clone());
        let status = self.get("status").unwrap_or_default();
        let explanation = Explanation {
            diagnostic: self.get("diagnostic-code").unwrap_or_default(),
            prose: sections.about(recipient.as_deref()),
            status,
            host: self.get("remote-mta").and_then(|value| value.split_whitespace().next()),
        };
        // The action comes first: a delay may carry a permanent status, and a failure a temporary one.
        let action = self.get("action").unwrap_or_default().to_ascii_lowercase();
        let judgement = match action.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default() {
            "delivered" | "relayed" | "expanded" => Judgement::plain(Verdict::Delivered, "success-report"),
            "deliverable" => Judgement::plain(Verdict::None, "address-probe"),
            "delayed" => explanation.delay(),
            "expired" => Explanation::EXPIRED,
            "" if status.starts_with('2') => Judgement::plain(Verdict::Delivered, "success-report"),
            "" if notice::is_delay(parts) => explanation.delay(),
            _ => explanation.failure(),
        };
        Finding { judgement, recipient, original_recipient, smtp: explanation.quote() }
    }
}
