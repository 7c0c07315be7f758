//! The events that webhooks and the feed carry.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use strum::IntoEnumIterator;

use crate::id::{EmailId, EventId, ProjectId};
#[doc(inline)]
pub use crate::reply::SmtpReply;
#[doc(inline)]
pub use crate::verdict::Reason;

/// The numbers are stored in the database: add to them, never change them.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::FromRepr,
    strum::IntoStaticStr,
)]
#[serde(into = "&'static str", try_from = "String")]
#[repr(u8)]
#[non_exhaustive]
pub enum EventType {
    #[strum(serialize = "email.sent")]
    Sent = 0,
    #[strum(serialize = "email.delivered")]
    Delivered = 1,
    #[strum(serialize = "email.bounced")]
    Bounced = 2,
    #[strum(serialize = "email.rejected")]
    Rejected = 3,
    #[strum(serialize = "email.complained")]
    Complained = 4,
    #[strum(serialize = "email.opened")]
    Opened = 5,
    #[strum(serialize = "email.clicked")]
    Clicked = 6,
    #[strum(serialize = "email.failed")]
    Failed = 7,
    #[strum(serialize = "email.deferred")]
    Deferred = 8,
    #[strum(serialize = "email.suppressed")]
    Suppressed = 9,
    #[strum(serialize = "email.unsubscribed")]
    Unsubscribed = 10,
    /// Its `data` is a [`StateChange`], like that of the next.
    #[strum(serialize = "project.updated")]
    ProjectUpdated = 11,
    #[strum(serialize = "domain.updated")]
    DomainUpdated = 12,
}

impl EventType {
    /// `email.delivered`
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// `delivered`, or for a change of state what it is of: `domain`.
    pub fn word(self) -> &'static str {
        self.name().trim_start_matches("email.").trim_end_matches(".updated")
    }

    pub fn is_about_an_email(self) -> bool {
        self.name().starts_with("email.")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("is not an event type; use one of {}", EventTypes::ALL.iter().map(EventType::name).collect::<Vec<_>>().join(", "))]
pub struct UnknownEventType;

impl std::str::FromStr for EventType {
    type Err = UnknownEventType;

    fn from_str(name: &str) -> Result<Self, UnknownEventType> {
        // Resend's name, in which a program that was written for it subscribes.
        let name = if name == "email.delivery_delayed" { Self::Deferred.name() } else { name };
        Self::iter().find(|kind| kind.name() == name).ok_or(UnknownEventType)
    }
}

impl TryFrom<String> for EventType {
    type Error = UnknownEventType;

    fn try_from(name: String) -> Result<Self, UnknownEventType> {
        name.parse()
    }
}

/// A set of event types.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct EventTypes(pub u32);

impl EventTypes {
    /// What an endpoint gets unless it names its types: `Sent` to `Failed`.
    pub const DEFAULT: Self = Self(0xff);
    pub const ALL: Self = Self(u32::MAX);

    pub fn contains(self, kind: EventType) -> bool {
        self.0 & (1 << kind as u8) != 0
    }

    pub fn insert(&mut self, kind: EventType) {
        self.0 |= 1 << kind as u8;
    }

    pub fn remove(&mut self, kind: EventType) {
        self.0 &= !(1 << kind as u8);
    }

    pub fn iter(self) -> impl Iterator<Item = EventType> {
        EventType::iter().filter(move |&kind| self.contains(kind))
    }
}

impl FromIterator<EventType> for EventTypes {
    fn from_iter<I: IntoIterator<Item = EventType>>(kinds: I) -> Self {
        let mut set = Self::default();
        for kind in kinds {
            set.insert(kind);
        }
        set
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Event<Data = EventData> {
    /// The same on every attempt: the key for dropping repeats.
    pub id: EventId,
    #[serde(rename = "type")]
    pub kind: EventType,
    #[serde(with = "whole_seconds")]
    pub created_at: Timestamp,
    pub data: Data,
}

/// A project or a domain that has a new status.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StateChange {
    pub project_id: ProjectId,
    /// The project's or the domain's, like `name`.
    pub id: String,
    pub name: String,
    /// `active`, `paused` or `deleted` for a project; `verified` or `pending` for a domain.
    pub status: String,
    /// Why a project is paused: `manual`, `bounce_rate` or `complaint_rate`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// A made-up event, sent to try an endpoint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub test: bool,
}

impl StateChange {
    #[doc(hidden)]
    pub fn new(project_id: ProjectId, id: impl ToString, name: &str, status: &str) -> Self {
        Self { project_id, id: id.to_string(), name: name.into(), status: status.into(), reason: None, test: false }
    }
}

/// Later versions add fields, so other crates get one by deserializing or from [`EventData::new`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EventData {
    pub email_id: EmailId,
    pub message_id: String,
    /// One address, except when the whole email failed.
    pub to: Vec<String>,
    pub tags: Vec<String>,
    /// When it happened.
    #[serde(with = "whole_seconds")]
    pub ts: Timestamp,
    pub from: String,
    pub subject: String,
    /// The sender's own JSON object, as it was given.
    pub metadata: Box<RawValue>,
    /// Grows with each event of this email and recipient.
    pub sequence: u32,
    /// Only the events that version 0.1 made are without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project_id: Option<ProjectId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub list: Option<String>,
    #[serde(flatten)]
    pub details: Details,
}

/// The email that an event is about.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct Subject {
    pub project_id: ProjectId,
    pub email_id: EmailId,
    pub message_id: String,
    pub from: String,
    pub subject: String,
    pub tags: Vec<String>,
    pub metadata: Box<RawValue>,
    pub list: Option<String>,
}

impl EventData {
    #[doc(hidden)]
    pub fn new(email: Subject, to: Vec<String>, sequence: u32, ts: Timestamp, details: Details) -> Self {
        let Subject { project_id, email_id, message_id, from, subject, tags, metadata, list } = email;
        Self {
            email_id,
            message_id,
            to,
            tags,
            ts,
            from,
            subject,
            metadata,
            sequence,
            project_id: Some(project_id),
            list,
            details,
        }
    }
}

/// The fields that only some types have. Words are strings, so that a receiver can read a newer server's events.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub smtp: Option<SmtpReply>,
    /// Our own words, where no server answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The name of the way out that has the copy, or last tried it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// On opens and clicks: `Some(None)` for a person, else why it looks automatic.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub machine: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip: Option<String>,
    /// A made-up event, sent to try an endpoint.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub test: bool,
}

impl Details {
    #[doc(hidden)]
    pub fn answer(reason: Option<Reason>, smtp: Option<SmtpReply>, detail: Option<String>) -> Self {
        Self { reason: reason.map(|reason| reason.to_string()), smtp, detail, ..Self::default() }
    }

    #[doc(hidden)]
    pub fn because(reason: Reason) -> Self {
        Self::answer(Some(reason), None, None)
    }

    /// An open, or with `url` a click.
    #[doc(hidden)]
    pub fn visit(url: Option<String>, machine: Option<String>, user_agent: Option<String>, ip: Option<String>) -> Self {
        Self { url, machine: Some(machine), user_agent, ip, ..Self::default() }
    }

    /// The `reason`, if this version knows it.
    pub fn known_reason(&self) -> Option<Reason> {
        self.reason.as_deref()?.parse().ok()
    }

    /// Why an open or click looks automatic.
    pub fn by_machine(&self) -> Option<&str> {
        self.machine.as_ref()?.as_deref()
    }
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

impl<Data: Serialize> Event<Data> {
    /// The body of a webhook. It is ASCII, so a receiver that decodes it carelessly still finds the signature right.
    pub fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string(self).map(escape_non_ascii)
    }
}

/// In JSON, a non-ASCII character can only stand inside a string, where its escape means the same.
#[doc(hidden)]
pub fn escape_non_ascii(json: String) -> String {
    if json.is_ascii() {
        return json;
    }
    let mut ascii = String::with_capacity(json.len() * 2);
    for c in json.chars() {
        if c.is_ascii() {
            ascii.push(c);
        } else {
            ascii.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    ascii
}

/// Times in events and in the API: UTC, whole seconds, with `Z`.
#[doc(hidden)]
pub mod whole_seconds {
    use jiff::Timestamp;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{time:.0}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
        Timestamp::deserialize(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_ascii_keeps_metadata_as_given_and_reads_back() {
        let at = "2026-04-24T10:15:32.987Z".parse().unwrap();
        let subject = Subject {
            project_id: ProjectId(3),
            email_id: EmailId(1),
            message_id: "<a@shop.test>".into(),
            from: "orders@shop.test".into(),
            subject: "Заказ".into(),
            tags: vec!["чек №7 🧾".into()],
            metadata: RawValue::from_string(r#"{"z":12345678901234567890123,"a":1.10}"#.into()).unwrap(),
            list: None,
        };
        let data = EventData::new(subject, vec!["anna@a.test".into()], 3, at, Details::visit(None, None, None, None));
        let json = Event { id: EventId(2), kind: EventType::Opened, created_at: at, data }.to_json().unwrap();

        assert!(json.is_ascii());
        for part in [r#""type":"email.opened""#, r#""ts":"2026-04-24T10:15:32Z""#, r#""machine":null"#] {
            assert!(json.contains(part), "{json}");
        }
        assert!(json.contains(r#"{"z":12345678901234567890123,"a":1.10}"#));
        let read: Event = serde_json::from_str(&json).unwrap();
        assert_eq!(read.data.tags, ["чек №7 🧾"]);
        assert_eq!(read.to_json().unwrap(), json);
    }

    #[test]
    fn the_default_types_are_the_eight() {
        assert_eq!(EventTypes::DEFAULT.iter().count(), 8);
        assert!(!EventTypes::DEFAULT.contains(EventType::Deferred));
        assert_eq!("email.failed".parse(), Ok(EventType::Failed));
    }
}
