//! An email as it is stored, and each recipient's signed copy of it.
//!
//! [`Body::compose`] and [`submitted::read`] do once all the work that recipients share. [`Body::copy`] then adds
//! what is each recipient's own: tracking, the headers that carry tokens, and the signature. Nothing here does I/O.

mod attachment;
mod body;
mod compose;
mod copy;
pub mod dkim;
mod header;
mod html_charset;
mod links;
pub mod plain_text;
mod relayed;
pub mod submitted;
pub mod template;
#[cfg(test)]
mod testing;
mod transfer;
mod unsubscribe_link;

pub use attachment::Attachment;
pub use body::Attached;
pub use body::{Body, MAX_SIZE, Unreadable};
pub use compose::Draft;
pub use copy::Stamp;
pub use dkim::Signer;
pub use header::{decode_name, is_name as is_header_name};
pub use links::location;
pub use relayed::RelayStamp;
pub use unsubscribe_link::Placeholders;

/// Why an email cannot be accepted. `problem` continues a sentence that starts with the field, and gives the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{field}` {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
    /// The email is over [`MAX_SIZE`], which HTTP and SMTP each have a code for.
    pub too_large: bool,
}

impl Invalid {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into(), too_large: false }
    }
}
