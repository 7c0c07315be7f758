//! Forms that change something which others may change too.
//!
//! Such a form carries a digest of each value that it was shown with. A field that the visitor has left alone then takes
//! the value that is stored now, and one that both have changed is refused.

use super::problem::{Problem, Result};
use super::visitor::Visitor;
use crate::keyring::sha256;

/// Each field with its stored value, as the form would send it.
pub struct Stored(pub Vec<(&'static str, String)>);

#[derive(PartialEq)]
pub enum Merged {
    Alone,
    /// The fields now hold changes that the visitor has not seen.
    WithOthers,
}

/// A browser sends every line break as CRLF.
fn digest(value: &str) -> String {
    data_encoding::HEXLOWER.encode(&sha256(value.replace("\r\n", "\n").trim().as_bytes())[..8])
}

pub fn checkbox(is_ticked: bool) -> String {
    if is_ticked { "on".to_owned() } else { String::new() }
}

pub fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl Stored {
    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(field, _)| *field == name).map_or("", |(_, value)| value)
    }

    /// For the form's field `shown`.
    pub fn digests(&self) -> String {
        self.0.iter().map(|(_, value)| digest(value)).collect::<Vec<_>>().join(" ")
    }
}

impl Visitor {
    /// Afterwards the fields hold the visitor's changes on top of what is stored now.
    pub fn merge(&mut self, stored: Stored) -> Result<Merged> {
        let (shown, mut merged) = (self.field("shown").to_owned(), Merged::Alone);
        for ((name, now), shown) in stored.0.into_iter().zip(shown.split_whitespace()) {
            let sent = digest(self.raw_field(name));
            if sent == shown {
                merged = if digest(&now) == shown { merged } else { Merged::WithOthers };
                self.fields.insert(0, (name.to_owned(), now));
            } else if digest(&now) != shown && digest(&now) != sent {
                return Err(Problem::OVERTAKEN.in_field(name));
            }
        }
        Ok(merged)
    }
}
