//! An event as one line in a terminal. Strangers write parts of it, so no control character gets through.

use std::fmt;

use anyhow::Context;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use synapsea_core::event::{EventData, StateChange};
use synapsea_core::id::EventId;

pub struct EventLine {
    pub id: EventId,
    /// It stays text, since a newer server may have more types.
    pub kind: String,
    data: Data,
}

enum Data {
    Email(Box<EventData>),
    State(StateChange),
}

#[derive(Deserialize)]
struct Envelope<'a> {
    id: EventId,
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    data: &'a RawValue,
}

impl EventLine {
    pub fn read(body: &RawValue) -> anyhow::Result<Self> {
        let read = || {
            let Envelope { id, kind, data } = serde_json::from_str(body.get())?;
            let data = if kind.starts_with("email.") {
                Data::Email(serde_json::from_str(data.get())?)
            } else {
                Data::State(serde_json::from_str(data.get())?)
            };
            serde_json::Result::Ok(Self { id, kind, data })
        };
        read().context("the server sent an event that this version cannot read")
    }
}

impl fmt::Display for EventLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start =
            |time: Timestamp| format!("{}  {}  {:<16}", time.strftime("%H:%M:%SZ"), self.id, printable(&self.kind, 40));
        let EventData { ts, to, subject, details, .. } = match &self.data {
            Data::Email(data) => &**data,
            Data::State(StateChange { name, status, .. }) => {
                return write!(
                    f,
                    "{}  {}  {}",
                    start(self.id.created_at()),
                    printable(name, 80),
                    printable(status, 40)
                );
            }
        };
        write!(f, "{}  {}  \"{}\"", start(*ts), printable(&to.join(", "), 80), printable(subject, 50))?;
        let words = details.smtp.as_ref().map(|smtp| smtp.reply.as_str()).or(details.detail.as_deref());
        let facts = [details.reason.as_deref(), words, details.url.as_deref(), details.by_machine()];
        for fact in facts.into_iter().flatten() {
            write!(f, "  {}", printable(fact, 120))?;
        }
        Ok(())
    }
}

/// One line of at most `most` characters.
pub fn printable(text: &str, most: usize) -> String {
    let words = text.split(|c: char| c.is_control() || c.is_whitespace()).filter(|word| !word.is_empty());
    let line = words.collect::<Vec<_>>().join(" ");
    line.char_indices().nth(most).map_or_else(|| line.clone(), |(end, _)| format!("{}…", &line[..end]))
}
