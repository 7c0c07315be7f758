//! An event as one line in a terminal. Strangers write parts of it, so no control character gets through.

use std::fmt;

use anyhow::Context;
use serde::Deserialize;
use serde_json::value::RawValue;
use synapsea_core::event::EventData;
use synapsea_core::id::EventId;

/// The type stays text, since a newer server may have more of them.
#[derive(Deserialize)]
pub struct EventLine {
    pub id: EventId,
    #[serde(rename = "type")]
    pub kind: String,
    data: EventData,
}

impl EventLine {
    pub fn read(body: &RawValue) -> anyhow::Result<Self> {
        serde_json::from_str(body.get()).context("the server sent an event that this version cannot read")
    }
}

impl fmt::Display for EventLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let EventData { ts, to, subject, details, .. } = &self.data;
        let (time, kind, to) = (ts.strftime("%H:%M:%SZ"), printable(&self.kind, 40), printable(&to.join(", "), 80));
        write!(f, "{time}  {}  {kind:<16}  {to}  \"{}\"", self.id, printable(subject, 50))?;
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
