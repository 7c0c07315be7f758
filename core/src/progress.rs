//! What has become of one recipient's copy, and which further facts deserve an event.
//!
//! Facts arrive late, twice and out of order. This is the one place that decides which of them count.

use serde::{Deserialize, Serialize};

use crate::event::{EventType, EventTypes};

/// The most opens, and the most clicks, that are recorded for one recipient of one email.
pub const VISIT_CAP: u32 = 100;
/// Machines stop counting earlier, so that they cannot use up what a person needs.
pub const MACHINE_VISIT_CAP: u32 = VISIT_CAP / 2;

/// Resend's words, and `rejected`.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    Scheduled,
    Queued,
    Sent,
    /// Its event is `email.deferred`, so it is also read under that name.
    #[serde(alias = "deferred")]
    DeliveryDelayed,
    Delivered,
    Opened,
    Clicked,
    Bounced,
    Rejected,
    Failed,
    Suppressed,
    Canceled,
    Complained,
}

impl Status {
    /// A status never gives way to one of a lower rank: a late `delivered` does not undo `opened`.
    fn rank(self) -> u8 {
        match self {
            Self::Scheduled | Self::Queued => 0,
            Self::Sent | Self::DeliveryDelayed => 1,
            Self::Delivered => 2,
            Self::Opened => 3,
            Self::Clicked => 4,
            Self::Bounced | Self::Rejected | Self::Failed | Self::Suppressed | Self::Canceled => 5,
            Self::Complained => 6,
        }
    }

    fn after(kind: EventType) -> Option<Self> {
        Some(match kind {
            EventType::Sent => Self::Sent,
            EventType::Delivered => Self::Delivered,
            EventType::Bounced => Self::Bounced,
            EventType::Rejected => Self::Rejected,
            EventType::Complained => Self::Complained,
            EventType::Opened => Self::Opened,
            EventType::Clicked => Self::Clicked,
            EventType::Failed => Self::Failed,
            EventType::Deferred => Self::DeliveryDelayed,
            EventType::Suppressed => Self::Suppressed,
            EventType::Unsubscribed | EventType::ProjectUpdated | EventType::DomainUpdated => return None,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    pub status: Status,
    /// The `sequence` of the latest event.
    pub sequence: u32,
    pub seen: EventTypes,
    pub opens: u32,
    pub clicks: u32,
}

impl Progress {
    pub fn new(status: Status) -> Self {
        Self { status, sequence: 0, seen: EventTypes::default(), opens: 0, clicks: 0 }
    }

    pub fn has_failed(&self) -> bool {
        let failures = [EventType::Bounced, EventType::Rejected, EventType::Failed, EventType::Suppressed];
        failures.into_iter().any(|kind| self.seen.contains(kind))
    }

    /// Whether there is nothing left to send.
    pub fn is_settled(&self) -> bool {
        self.has_failed() || self.seen.contains(EventType::Delivered)
    }

    /// Takes in a fact. If it is news, `sequence` has grown and the answer is `true`.
    #[must_use]
    pub fn admit(&mut self, kind: EventType, by_machine: bool) -> bool {
        let cap = if by_machine { MACHINE_VISIT_CAP } else { VISIT_CAP };
        let is_news = match kind {
            EventType::Sent => !self.seen.contains(kind) && !self.is_settled(),
            EventType::Delivered | EventType::Deferred => !self.is_settled(),
            EventType::Bounced | EventType::Rejected | EventType::Failed | EventType::Suppressed => !self.has_failed(),
            EventType::Complained | EventType::Unsubscribed => !self.seen.contains(kind),
            EventType::Opened => self.opens < cap,
            EventType::Clicked => self.clicks < cap,
            EventType::ProjectUpdated | EventType::DomainUpdated => false,
        };
        if is_news {
            self.seen.insert(kind);
            self.sequence += 1;
            self.opens += u32::from(kind == EventType::Opened);
            self.clicks += u32::from(kind == EventType::Clicked);
            // A cancellation can come too late on another node.
            let has_left = self.status == Status::Canceled && kind != EventType::Deferred;
            let moves_on = |next: &Status| !by_machine && (has_left || next.rank() >= self.status.rank());
            if let Some(status) = Status::after(kind).filter(moves_on) {
                self.status = status;
            }
        }
        is_news
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use EventType::*;

    fn walk(facts: &[EventType]) -> (Vec<EventType>, Status) {
        let mut progress = Progress::new(Status::Queued);
        (facts.iter().copied().filter(|&kind| progress.admit(kind, false)).collect(), progress.status)
    }

    #[test]
    fn repeats_and_stragglers_are_not_news() {
        assert_eq!(walk(&[Sent, Deferred, Sent, Delivered]), (vec![Sent, Deferred, Delivered], Status::Delivered));
        assert_eq!(walk(&[Delivered, Bounced, Bounced, Rejected]), (vec![Delivered, Bounced], Status::Bounced));
        assert_eq!(walk(&[Sent, Bounced, Delivered, Deferred]), (vec![Sent, Bounced], Status::Bounced));
        assert_eq!(walk(&[Sent, Opened, Delivered]), (vec![Sent, Opened, Delivered], Status::Opened));
    }

    #[test]
    fn machines_leave_room_for_a_person_and_change_no_status() {
        let mut progress = Progress::new(Status::Delivered);
        assert_eq!((0..500).filter(|_| progress.admit(Opened, true)).count(), 50);
        assert_eq!(progress.status, Status::Delivered);
        assert_eq!((0..500).filter(|_| progress.admit(Opened, false)).count(), 50);
        assert_eq!((progress.status, progress.sequence), (Status::Opened, 100));
    }
}
