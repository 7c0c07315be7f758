//! Reads what comes back to a return path: status notifications, plain-text bounces and feedback reports.
//!
//! Any bytes give a report, perhaps an empty one. The returned original is searched for our token and never judged.

pub(crate) mod amazon;
pub(crate) mod claim;
mod explanation;
mod feedback;
mod fields;
mod kind;
mod notice;
mod parts;
mod sections;
mod status;
#[cfg(test)]
mod tests;

use self::parts::Parts;
use crate::address::Address;
use crate::reply::SmtpReply;
use crate::verdict::{Judgement, Verdict};

/// How many bytes of a message are read. The rest can only be the returned original.
pub const MAX_MESSAGE: usize = 512 * 1024;
/// We send to one recipient at a time, so only an alias for a whole team yields more than a few.
const MAX_FINDINGS: usize = 50;
const MAX_REFERENCES: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report {
    pub subject: String,
    /// One for each recipient that the report speaks of.
    pub findings: Vec<Finding>,
    /// Raw header values that may hold our token.
    pub references: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub judgement: Judgement,
    /// Where delivery ended, as the report spells it.
    pub recipient: Option<String>,
    /// The address before any forwarding.
    pub original_recipient: Option<String>,
    pub smtp: Option<SmtpReply>,
}

impl Finding {
    fn bare(judgement: Judgement) -> Self {
        Self { judgement, recipient: None, original_recipient: None, smtp: None }
    }

    fn is_about(&self, address: &Address) -> bool {
        let named = self.recipient.iter().chain(&self.original_recipient).find(|text| !is_redacted(text));
        // Some forwarders report under the address that we used; only the quoted reply shows where the mail went.
        named.is_none_or(|text| is_same(text, address)) && !self.is_anothers_bounce(address)
    }

    pub(crate) fn is_anothers_bounce(&self, address: &Address) -> bool {
        self.judgement.verdict == Verdict::Bounced
            && self.smtp.as_ref().is_some_and(|smtp| names_only_others(smtp, address))
    }
}

/// Whether a reply quotes addresses in angle brackets, and this one is neither among them nor named before them.
pub fn names_only_others(smtp: &SmtpReply, address: &Address) -> bool {
    let is_contact = |text: &str| ["postmaster@", "abuse@"].iter().any(|role| text.to_lowercase().starts_with(role));
    let quoted = || smtp.reply.split('<').skip(1).filter_map(|rest| fields::address(rest.split('>').next()?));
    quoted().any(|text| !is_redacted(text) && !is_contact(text))
        && !fields::address(&smtp.reply).into_iter().chain(quoted()).any(|text| is_same(text, address))
}

fn is_same(text: &str, address: &Address) -> bool {
    Address::parse(text).is_ok_and(|named| named.key() == address.key())
}

fn is_redacted(recipient: &str) -> bool {
    let local = recipient.split('@').next().unwrap_or_default().to_ascii_lowercase();
    local.contains("redacted") || local.contains("**") || (local.len() > 2 && local.bytes().all(|byte| byte == b'x'))
}

/// Everything in the text that reads as an address.
pub fn addresses_in(text: &str) -> impl Iterator<Item = Address> {
    fields::addresses(text).filter_map(|word| Address::parse(word).ok())
}

/// Reads one message. Only [`MAX_MESSAGE`] bytes and 64 MIME parts, four levels deep, are looked at.
pub fn parse(message: &[u8]) -> Report {
    let Some(parts) = Parts::of(message) else { return Report::default() };
    let readers = [feedback::read, status::read, amazon::read, notice::read];
    let findings = readers.iter().map(|read| read(&parts)).find(|findings| !findings.is_empty());
    Report { findings: findings.unwrap_or_default(), references: references(&parts), subject: parts.subject }
}

fn references(parts: &Parts) -> Vec<String> {
    let own = ["original-envelope-id", "original-mail-from", "x-original-message-id", "message-id", "cfbl-feedback-id"];
    let returned = ["message-id", "cfbl-feedback-id", "cfbl-address", "return-path"];
    let mut values = Vec::new();
    for (text, names) in [(&parts.original, &returned[..]), (&parts.fields, &own), (&parts.notice, &own)] {
        for field in fields::all(text).filter(|field| names.contains(&field.name.as_str())) {
            if values.len() < MAX_REFERENCES && !field.value.is_empty() && !values.contains(&field.value) {
                values.push(field.value);
            }
        }
    }
    values
}

impl Report {
    /// The finding that matters most: the first failure, else the first of any kind.
    pub fn summary(&self) -> Finding {
        weightiest(self.findings.iter()).unwrap_or(Finding::bare(Judgement::plain(Verdict::None, "not-a-report")))
    }

    /// Whether the report says that someone else got the message. A quoted `To` says nothing of who did.
    pub fn names_another_than(&self, address: &Address) -> bool {
        let mut named = self.findings.iter().filter_map(|finding| match finding.judgement.verdict {
            Verdict::Complained => finding.original_recipient.as_ref(),
            _ => finding.original_recipient.as_ref().or(finding.recipient.as_ref()),
        });
        named.any(|text| !is_redacted(text) && !is_same(text, address))
    }

    /// What the report means for the address that we sent to, if anything.
    pub fn about(&self, address: &Address) -> Option<Finding> {
        let telling = || self.findings.iter().filter(|finding| finding.judgement.verdict != Verdict::None);
        weightiest(telling().filter(|finding| finding.is_about(address))).or_else(|| {
            let mut finding = weightiest(telling())?;
            if is_failure(&finding) {
                finding.judgement = Judgement::ANOTHER_ADDRESS;
            }
            Some(finding)
        })
    }
}

fn is_failure(finding: &Finding) -> bool {
    matches!(finding.judgement.verdict, Verdict::Bounced | Verdict::Rejected | Verdict::Expired)
}

fn weightiest<'a>(findings: impl Iterator<Item = &'a Finding>) -> Option<Finding> {
    findings.min_by_key(|finding| (!is_failure(finding), finding.judgement.verdict == Verdict::None)).cloned()
}
