//! What a mail server said, and at which step.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The step of the SMTP dialogue that a reply answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Stage {
    /// The greeting, EHLO, STARTTLS or AUTH.
    Connect,
    Mail,
    Rcpt,
    /// The DATA command or the message itself.
    Data,
}

/// A server's answer as events quote it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SmtpReply {
    /// The three-digit code; a report may quote none.
    pub code: Option<u16>,
    /// The RFC 3463 code, such as `5.1.1`.
    pub enhanced_code: Option<String>,
    /// The reply as it came, codes included, its lines joined with `\n`.
    pub reply: String,
    /// The server that said it.
    pub host: Option<String>,
}

impl SmtpReply {
    /// The longest quotation, in bytes.
    pub const MAX_LENGTH: usize = 2048;

    /// Reads the codes off a reply's start and cuts it to [`Self::MAX_LENGTH`].
    pub fn quote(reply: &str, host: Option<&str>) -> Self {
        let mut words = reply.split([' ', '-', '\n']).filter(|word| !word.is_empty());
        let code = words.next().filter(|word| word.len() == 3).and_then(|word| word.parse().ok());
        Self {
            code,
            enhanced_code: words.next().filter(|word| is_enhanced_code(word)).map(str::to_owned),
            // PostgreSQL cannot store NUL in text.
            reply: reply[..reply.floor_char_boundary(Self::MAX_LENGTH)].replace('\0', " "),
            host: host.map(|host| host[..host.floor_char_boundary(255)].replace('\0', " ")),
        }
    }
}

impl fmt::Display for SmtpReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reply)
    }
}

pub(crate) fn is_enhanced_code(word: &str) -> bool {
    let is_number = |part: &str| (1..=3).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    matches!(word.split('.').collect::<Vec<_>>()[..], ["2" | "4" | "5", subject, detail] if is_number(subject) && is_number(detail))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_read_and_a_long_reply_is_cut_between_characters() {
        let quoted = SmtpReply::quote(&format!("550-5.1.10 {}", "я".repeat(2000)), Some("mx.a.test"));
        assert_eq!((quoted.code, quoted.enhanced_code.as_deref()), (Some(550), Some("5.1.10")));
        assert_eq!(quoted.reply.len(), 2047);
        assert_eq!(SmtpReply::quote("554 1.2.3.4 is blocked", None).enhanced_code, None);
    }
}
