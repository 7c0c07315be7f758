//! One event of a hosted relay, about one recipient.

use jiff::Timestamp;
use serde_json::Value;

use crate::address::{Address, Mailbox};
use crate::json::Lenient;
use crate::report::Finding;
use crate::verdict::{Judgement, Verdict};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RelayReport {
    /// Ours, as the relay gives it back.
    pub token: Option<String>,
    /// The relay's own name for the message, as in its 250.
    pub relay_id: Option<String>,
    /// The [`Address::key`] of the recipient, if the event names one.
    pub address_key: Option<String>,
    pub at: Option<Timestamp>,
    /// The same in a repeat of the event, and different in the message's next one.
    pub occasion: String,
    finding: Finding,
}

/// Where an event has each of these. What it lacks is null or empty.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a> {
    pub token: &'a str,
    pub relay_id: &'a str,
    pub recipient: &'a str,
    pub time: &'a Value,
    pub event_id: &'a Value,
}

impl Fields<'_> {
    /// `None` if it tells nothing, or is about something that is no address.
    pub fn report(self, finding: Finding) -> Option<RelayReport> {
        let if_any = |text: &str| (1..=255).contains(&text.len()).then(|| text.to_owned());
        let address_key = match self.recipient {
            _ if finding.judgement.verdict == Verdict::None => return None,
            "" => None,
            named => Some(Mailbox::parse(named).ok()?.address.key()),
        };
        let words = finding.smtp.as_ref().map_or("", |smtp| &smtp.reply);
        Some(RelayReport {
            token: if_any(self.token),
            relay_id: if_any(self.relay_id.trim_matches(['<', '>'])),
            address_key,
            at: self.time.time(),
            occasion: format!("{} {} {words}", self.event_id, self.time),
            finding,
        })
    }
}

impl RelayReport {
    pub fn judgement(&self) -> Judgement {
        self.finding.judgement
    }

    /// What it means for the address that we sent to. `None` if it is about another.
    pub fn about(&self, address: &Address) -> Option<Finding> {
        if self.address_key.as_ref().is_some_and(|key| *key != address.key()) {
            return None;
        }
        let mut finding = self.finding.clone();
        if finding.is_anothers_bounce(address) {
            finding.judgement = Judgement::ANOTHER_ADDRESS;
        }
        Some(finding)
    }
}

/// The value of a header among `[{"name": …, "value": …}]`.
pub(super) fn header_in<'a>(headers: &'a Value, name: &str) -> &'a str {
    let found = headers.items().iter().find(|header| header["name"].text().eq_ignore_ascii_case(name));
    found.map_or("", |header| header["value"].text())
}
