//! Separates what a report says from the original that it returns, whether that is attached or pasted in.

use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::html::html_to_text;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{Message, MessageParser, MimeHeaders};

use super::{MAX_MESSAGE, fields};
use crate::mime::{self, Delimiters};
use crate::verdict::wording::{Phrases, Wording};

const MAX_PARTS: usize = 64;
const MAX_DEPTH: usize = 4;
/// In all the headers of a part. Joining the sections of RFC 2231 parameters takes mail-parser quadratic time.
const MAX_PARAMETERS: usize = 1000;
/// For each of the three texts.
const MAX_TEXT: usize = 64 * 1024;

static ORIGINAL_FOLLOWS: Phrases = Phrases::new(
    "copy of your|original? message; ^ your? original|returned|unsent|undelivered message|mail $|header*|info|as
     message|header|headers|text|body follows|follow $; header* of original|your message
     ^ исходное сообщение|письмо $",
);

#[derive(Default)]
pub(super) struct Parts {
    /// The name and address in From.
    pub author: String,
    pub subject: String,
    /// Return-Path is `<>` or, as in mail straight from the wire, absent.
    pub has_null_sender: bool,
    /// It says so in a header (RFC 3834), as many true bounces do too.
    pub is_auto_reply: bool,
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
        let raw = &raw[..raw.len().min(MAX_MESSAGE)];
        let message = split(raw).0?;
        let mut parts = Self {
            author: message.header_raw("From").unwrap_or_default().trim().to_lowercase(),
            subject: message.subject().unwrap_or_default().to_owned(),
            has_null_sender: message.header_raw("Return-Path").is_none_or(|path| !path.contains('@')),
            is_auto_reply: (message.header_raw("Auto-Submitted"))
                .is_some_and(|kind| kind.to_ascii_lowercase().contains("auto-replied")),
            failed_recipient: message.header_raw("X-Failed-Recipients").and_then(fields::address).map(str::to_owned),
            ..Self::default()
        };
        let mut budget = MAX_PARTS;
        parts.add(raw, 0, &mut budget);
        Some(parts)
    }

    /// Walks the MIME tree here, because the library's own walk follows enclosed messages to any depth.
    fn add(&mut self, raw: &[u8], depth: usize, budget: &mut usize) -> Option<()> {
        *budget = budget.checked_sub(1)?;
        let (head, body) = split(raw);
        let Some(head) = head.filter(|head| !head.headers().is_empty()) else {
            self.add_text(&String::from_utf8_lossy(raw));
            return Some(());
        };
        let content_type = head.content_type();
        let kind = content_type.map_or("text", |it| it.ctype());
        let subtype = content_type.and_then(|it| it.subtype()).unwrap_or_default();

        match (kind, subtype) {
            ("multipart", _) => {
                let boundary = content_type?.attribute("boundary").unwrap_or_default();
                let children: Vec<&[u8]> = mime::parts(body, boundary, Delimiters::Lenient).take(MAX_PARTS).collect();
                if children.is_empty() {
                    self.add_text(&String::from_utf8_lossy(body));
                }
                for child in children.into_iter().filter(|_| depth < MAX_DEPTH) {
                    self.add(child, depth + 1, budget);
                }
            }
            (_, "delivery-status" | "global-delivery-status" | "feedback-report") => {
                append(&mut self.fields, &decoded(&head, body));
            }
            ("message", _) | (_, "rfc822-headers" | "rfc822-header") => {
                append(&mut self.original, &decoded(&head, body));
            }
            ("text", "html") if !self.notice.trim().is_empty() => {}
            ("text", _) => {
                let leaf = MessageParser::new().parse(raw)?;
                let text = leaf.root_part().text_contents()?;
                self.add_text(&if subtype == "html" { visible_text(text) } else { text.to_owned() });
            }
            _ => {}
        }
        Some(())
    }

    fn add_text(&mut self, text: &str) {
        // Whatever follows the original is more of it.
        if !self.original.is_empty() || self.notice.len() >= MAX_TEXT {
            return;
        }
        let text = &text[..text.floor_char_boundary(MAX_TEXT)];
        let mut offset = 0;
        for line in text.split_inclusive('\n') {
            // A sentence may announce the copy long before the cause is given; a caption stands right above it.
            let is_caption = || line.split_whitespace().count() <= 6 || text[..offset].contains('@');
            if starts_headers(line) || (announces_original(line) && is_caption()) {
                break;
            }
            offset += line.len();
        }
        append(&mut self.notice, &text[..offset]);
        append(&mut self.original, &text[offset..]);
    }
}

/// The headers, if they can be read, and the body.
fn split(raw: &[u8]) -> (Option<Message<'_>>, &[u8]) {
    let lines = raw.split_inclusive(|&byte| byte == b'\n');
    let head_length = lines.take_while(|line| !matches!(line, [b'\n'] | [b'\r', b'\n'])).map(<[u8]>::len).sum();
    let (head, body) = raw.split_at(head_length);
    let is_modest = head.iter().filter(|&&byte| byte == b';').count() <= MAX_PARAMETERS;
    (is_modest.then(|| MessageParser::new().parse_headers(raw)).flatten(), body.trim_ascii_start())
}

fn decoded(head: &Message<'_>, body: &[u8]) -> String {
    let bytes = match head.content_transfer_encoding().map(str::to_ascii_lowercase).as_deref() {
        Some("base64") => base64_decode(body),
        Some("quoted-printable") => quoted_printable_decode(body),
        _ => None,
    };
    String::from_utf8_lossy(bytes.as_deref().unwrap_or(body)).into_owned()
}

/// The converter keeps styles that stand in the body, where a colour such as `#555` would pass for a reply code.
fn visible_text(html: &str) -> String {
    let pieces = html.split("</style>").map(|piece| piece.split("<style").next().unwrap_or_default());
    html_to_text(&pieces.collect::<String>())
}

fn starts_headers(line: &str) -> bool {
    let names = ["received", "return-path", "dkim-signature", "x-received", "cfbl-address", "delivered-to"];
    line.split_once(':').is_some_and(|(name, _)| names.iter().any(|known| name.eq_ignore_ascii_case(known)))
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
