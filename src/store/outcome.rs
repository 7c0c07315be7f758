//! Facts about a recipient on their way to the database.

use std::sync::Arc;

use jiff::Timestamp;
use synapsea_core::event::{Details, EventType};
use synapsea_core::id::RecipientId;
use synapsea_core::verdict::{Judgement, Reason, Verdict};

use super::mail_queue::AttemptEnd;
use super::route_health::RouteNews;
use super::suppressions::NewEntry;

#[derive(Debug, Clone)]
pub struct Fact {
    pub kind: EventType,
    pub at: Timestamp,
    pub details: Details,
}

impl Fact {
    pub fn new(kind: EventType, at: Timestamp, details: Details) -> Self {
        Self { kind, at, details }
    }

    pub fn kind_for(judgement: Judgement) -> Option<EventType> {
        Some(match judgement.verdict {
            Verdict::Rejected if judgement.reason == Some(Reason::RelayDropped) => EventType::Failed,
            Verdict::Rejected => EventType::Rejected,
            Verdict::Bounced => EventType::Bounced,
            Verdict::Expired => EventType::Failed,
            Verdict::Complained => EventType::Complained,
            Verdict::Delivered => EventType::Delivered,
            Verdict::Deferred => EventType::Deferred,
            Verdict::None => return None,
        })
    }
}

/// A route's part in an outcome.
pub struct RouteUse {
    pub name: Arc<str>,
    /// A hosted relay's own name for the copy.
    pub relay_id: Option<String>,
    pub news: Option<RouteNews>,
}

impl RouteUse {
    pub fn of(name: &Arc<str>) -> Self {
        Self { name: name.clone(), relay_id: None, news: None }
    }
}

pub struct Outcome {
    pub recipient: RecipientId,
    pub facts: Vec<Fact>,
    /// The attempt that learned the facts, if one did.
    pub attempt: Option<AttemptEnd>,
    /// Who runs the recipient's mail, when that has just been learned.
    pub provider: Option<Arc<str>>,
    /// The route that has tried the copy, or that has shown by a report that it has it.
    pub route: Option<RouteUse>,
    /// The facts come from a bounce, a complaint or a hosted relay's event.
    pub is_report: bool,
    /// A digest of the relay's event, if that tells of a delay. Only the first with one digest counts.
    pub reported_delay: Option<u32>,
    /// An unsubscribe's entry, which is made even if the email has been purged.
    pub stop: Option<NewEntry>,
    /// All the email's addresses, when the facts are about the whole of it.
    pub everyone: Option<Vec<String>>,
    /// It counts only if it takes the recipient out of the queue in time. Without a fact, it is a cancellation.
    pub is_withdrawal: bool,
}

impl Outcome {
    pub fn new(recipient: RecipientId, facts: Vec<Fact>) -> Self {
        Self {
            recipient,
            facts,
            attempt: None,
            provider: None,
            route: None,
            is_report: false,
            reported_delay: None,
            stop: None,
            everyone: None,
            is_withdrawal: false,
        }
    }

    /// Whether it ends the recipient's wait by a server's word, which holds whoever has the queue's row by now.
    pub(super) fn is_a_servers_last_word(&self) -> bool {
        let is_final = self.attempt.as_ref().is_some_and(|end| end.again_at.is_none());
        is_final && self.facts.last().is_some_and(|fact| fact.kind != EventType::Failed)
    }
}
