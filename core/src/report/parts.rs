//! Separates what a report says from the original that it returns, whether that is attached or pasted in.

use mail_parser::decoders::html::html_to_text;
use mail_parser::{Message, MessageParser, MessagePart, MimeHeaders, PartType};

use super::{MAX_MESSAGE, fields};
use crate::verdict::wording::{Phrases, Wording};

const MAX_PARTS: usize = 64;
/// For each of the three texts.
const MAX_TEXT: usize = 64 * 1024;

static ORIGINAL_FOLLOWS: Phrases = Phrases::new(
    "copy of your|original? message; original|returned|unsent|undelivered message|mail $|header*|info|follows|as
     message|header|headers|text|body follows|follow $; header* of original|your message; ^ исходное сообщение|письмо $",
);

#[derive(Default)]
pub(super) struct Parts {
    /// The name and address in From.
    pub author: String,
    pub subject: String,
    /// Exim's X-Failed-Recipients.
    pub failed_recipient: Option<String>,
    /// The text for people.
    pub notice: String,
    /// The parts for machines.
    pub fields: String,
    /// The start of the returned message.
    pub original: String,
}

impl Parts {
    pub fn of(raw: &[u8]) -> Option<Self> {
        let message = MessageParser::new().parse(within_limits(raw))?;
        let mut parts = Self {
            author: message.header_raw("From").unwrap_or_default().trim().to_lowercase(),
            subject: message.subject().unwrap_or_default().to_owned(),
            failed_recipient: message.header_raw("X-Failed-Recipients").and_then(fields::address).map(str::to_owned),
            ..Self::default()
        };
        for part in &message.parts {
            parts.add(&message, part);
        }
        Some(parts)
    }

    fn add(&mut self, message: &Message<'_>, part: &MessagePart<'_>) {
        let subtype = part.content_type().and_then(|kind| kind.subtype()).unwrap_or_default().to_ascii_lowercase();
        let text = || String::from_utf8_lossy(part.contents());
        match &part.body {
            _ if subtype.ends_with("delivery-status") || subtype == "feedback-report" => {
                append(&mut self.fields, &text());
            }
            PartType::Message(_) if !part.is_encoding_problem && part.encoding == mail_parser::Encoding::None => {
                let body = message.raw_message.get(part.offset_body as usize..).unwrap_or_default();
                append(&mut self.original, &String::from_utf8_lossy(body));
            }
            _ if subtype.starts_with("rfc822") || subtype.starts_with("global") => append(&mut self.original, &text()),
            // Whatever follows a pasted original is more of it.
            _ if !self.original.is_empty() => {}
            PartType::Html(html) if self.notice.trim().is_empty() => self.add_text(&html_to_text(html)),
            PartType::Text(plain) => self.add_text(plain),
            // A multipart whose boundary never comes.
            PartType::Binary(_) | PartType::InlineBinary(_) if part.is_encoding_problem => self.add_text(&text()),
            _ => {}
        }
    }

    fn add_text(&mut self, text: &str) {
        let text = &text[..text.floor_char_boundary(MAX_TEXT)];
        let mut offset = 0;
        for line in text.split_inclusive('\n') {
            // A notice may open by announcing the copy, long before it gives the cause.
            if starts_headers(line) || (announces_original(line) && text[..offset].contains('@')) {
                break;
            }
            offset += line.len();
        }
        append(&mut self.notice, &text[..offset]);
        append(&mut self.original, &text[offset..]);
    }
}

/// The parser nests as deep as the input does, and every level takes a Content-Type.
fn within_limits(raw: &[u8]) -> &[u8] {
    const NAME: &[u8] = b"content-type";
    let raw = &raw[..raw.len().min(MAX_MESSAGE)];
    let mut types = raw.windows(NAME.len()).enumerate().filter(|(_, window)| window.eq_ignore_ascii_case(NAME));
    types.nth(MAX_PARTS).map_or(raw, |(offset, _)| &raw[..offset])
}

fn starts_headers(line: &str) -> bool {
    let names = ["received", "return-path", "dkim-signature", "x-received", "cfbl-address"];
    fields::split(line).is_some_and(|(name, _)| names.iter().any(|known| name.eq_ignore_ascii_case(known)))
}

fn announces_original(line: &str) -> bool {
    line.len() < 120 && Wording::of(line).says(&ORIGINAL_FOLLOWS)
}

fn append(to: &mut String, text: &str) {
    let room = MAX_TEXT.saturating_sub(to.len());
    if room > 0 && !text.is_empty() {
        to.push_str(&text[..text.floor_char_boundary(room)]);
        to.push('\n');
    }
}
