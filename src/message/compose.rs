//! Turns the fields of an API request into a valid message. No field can add a header or a part of its own making.
//!
//! The fullest shape is `mixed[alternative[text, related[html, inline files]], files]`; a level with one child is left out.

use encodify::base64;
use synapsea_core::address::Mailbox;

use super::attachment::{Attachment, CheckedAttachment};
use super::body::{Body, Layout, MAX_HEADER_BYTES, Segment, check_size, new_boundary};
use super::header::{Field, SINGLE_FIELDS, has_prefix, is_among, is_name};
use super::links::Html;
use super::{Invalid, plain_text};

/// An email as the caller describes it. Blind copies are no part of the message.
#[derive(Debug, Clone)]
pub struct Draft {
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
    pub cc: Vec<Mailbox>,
    pub reply_to: Vec<Mailbox>,
    pub subject: String,
    pub html: Option<String>,
    /// Made from the HTML if `None`. An empty text beside HTML means no text part.
    pub text: Option<String>,
    pub headers: Vec<(String, String)>,
    pub attachments: Vec<Attachment>,
}

impl Body {
    pub fn compose(draft: Draft) -> Result<Self, Invalid> {
        let fields = fields(&draft)?;
        let Draft { from, html, text, attachments, .. } = draft;

        let length = |part: &Option<String>| part.as_ref().map_or(0, String::len);
        let in_files = attachments.iter().map(|file| base64::MIME.encoded_len(file.content.len())).sum();
        let sizes = [(in_files, "attachments"), (length(&html), "html"), (length(&text), "text")];
        let culprit = sizes.iter().max().map_or("html", |largest| largest.1);
        check_size(sizes.iter().map(|size| size.0).sum(), culprit)?;

        let html = html.filter(|html| !html.is_empty() || text.is_none());
        let text = match (&html, text) {
            (None, None) => return Err(Invalid::new("html", "is missing, and so is `text`; give at least one")),
            (None, text) => text,
            (Some(_), Some(text)) => Some(text).filter(|text| !text.is_empty()),
            (Some(html), None) => Some(plain_text::from_html(html)?).filter(|text| !text.is_empty()),
        };
        let files = attachments.into_iter().enumerate().map(|(position, file)| file.check(position));
        let (inline, attached): (Vec<_>, Vec<_>) =
            files.collect::<Result<Vec<_>, _>>()?.into_iter().partition(|file| html.is_some() && file.has_content_id());

        let html = html.map(|html| Part::group("related; type=\"text/html\"", Part::Html(html), inline, Part::Inline));
        let versions = Part::Multi("alternative", text.map(Part::Text).into_iter().chain(html).collect());
        let mut layout = Layout::default();
        Part::group("mixed", versions, attached, Part::Attached).lay_out(&mut layout);
        layout.finish(from.address.domain().as_str(), fields, culprit)
    }
}

enum Part {
    Text(String),
    Html(String),
    Inline(CheckedAttachment),
    Attached(CheckedAttachment),
    Multi(&'static str, Vec<Part>),
}

impl Part {
    fn group(
        subtype: &'static str,
        first: Self,
        files: Vec<CheckedAttachment>,
        part: fn(CheckedAttachment) -> Self,
    ) -> Self {
        Self::Multi(subtype, [first].into_iter().chain(files.into_iter().map(part)).collect())
    }

    fn lay_out(self, layout: &mut Layout) {
        match self {
            Self::Text(text) => {
                layout.raw(b"Content-Type: text/plain; charset=utf-8\r\n");
                layout.push(Segment::Text(text));
            }
            Self::Html(html) => {
                layout.raw(b"Content-Type: text/html; charset=utf-8\r\n");
                layout.push(Segment::Html(Html::new(html)));
            }
            Self::Inline(file) => file.lay_out(layout, "inline"),
            Self::Attached(file) => file.lay_out(layout, "attachment"),
            Self::Multi(_, mut parts) if parts.len() == 1 => parts.remove(0).lay_out(layout),
            Self::Multi(subtype, parts) => {
                let boundary = new_boundary();
                layout.raw(format!("Content-Type: multipart/{subtype};\r\n boundary=\"{boundary}\"\r\n").as_bytes());
                for part in parts {
                    layout.next_part(&boundary);
                    part.lay_out(layout);
                }
                layout.end_parts(&boundary);
            }
        }
    }
}

fn fields(draft: &Draft) -> Result<Vec<Field>, Invalid> {
    let mut fields = vec![mailboxes("From", std::slice::from_ref(&draft.from)), mailboxes("To", &draft.to)];
    for (name, list) in [("Cc", &draft.cc), ("Reply-To", &draft.reply_to)] {
        if !list.is_empty() {
            fields.push(mailboxes(name, list));
        }
    }
    check_one_line(&draft.subject).map_err(|problem| Invalid::new("subject", problem))?;
    fields.push(Field::text("Subject", &draft.subject));

    if draft.headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum::<usize>() > MAX_HEADER_BYTES {
        return Err(Invalid::new("headers", "is over 64 KB, which receivers refuse; move the data into the body"));
    }
    for (name, value) in &draft.headers {
        let invalid = |problem| {
            let shown: String = name.escape_debug().take(80).collect();
            Invalid::new(format!("headers.{shown}"), problem)
        };
        fields.push(custom_field(name, value, &fields).map_err(invalid)?);
    }
    Ok(fields)
}

pub(super) fn mailboxes(name: &str, list: &[Mailbox]) -> Field {
    Field::mailboxes(name, list.iter().map(|mailbox| (mailbox.name.as_deref(), mailbox.address.on_the_wire())))
}

fn custom_field(name: &str, value: &str, earlier: &[Field]) -> Result<Field, &'static str> {
    if !is_name(name.as_bytes()) {
        return Err("is not a header name; use up to 76 ASCII characters, without spaces or colons");
    }
    if let Some(problem) = why_reserved(name) {
        return Err(problem);
    }
    if is_among(name, SINGLE_FIELDS) && earlier.iter().any(|field| field.is(name)) {
        return Err("is given twice, and a message may have only one; remove the other");
    }
    check_one_line(value)?;
    Field::foreign(name, value)
        .ok_or("does not have this header's syntax; write it in ASCII, with no word over 900 bytes")
}

fn why_reserved(name: &str) -> Option<&'static str> {
    let shapes_mime = has_prefix(name, "Content-") && !name.eq_ignore_ascii_case("Content-Language");
    if is_among(name, &["From", "To", "Cc", "Bcc", "Reply-To", "Subject"]) {
        Some("has a field of its own; use `from`, `to`, `cc`, `bcc`, `reply_to` or `subject`")
    } else if name.eq_ignore_ascii_case("Message-ID") {
        Some(
            "is set by Synapsea, which matches reports by it; read it from `message_id`, and put your own id in `metadata`",
        )
    } else if shapes_mime || name.eq_ignore_ascii_case("MIME-Version") {
        Some("follows from `html`, `text` and `attachments`; remove it")
    } else if is_control(name) {
        Some("works only over SMTP; use `tags`, `metadata`, `list`, `track` or the request's Idempotency-Key header")
    } else if is_ours(name) || is_among(name, &["Date", "Received"]) {
        Some("is set by Synapsea or by the receiving server; remove it")
    } else {
        None
    }
}

/// Headers that instruct Synapsea, and that no recipient may see.
pub(super) fn is_control(name: &str) -> bool {
    has_prefix(name, "X-Synapsea-") || name.eq_ignore_ascii_case("Resend-Idempotency-Key")
}

/// Headers that would be wrong in a copy unless they were made for that copy.
pub(super) fn is_ours(name: &str) -> bool {
    is_among(name, &["Return-Path", "DKIM-Signature", "CFBL-Address", "CFBL-Feedback-ID", "Feedback-ID"])
}

fn check_one_line(value: &str) -> Result<(), &'static str> {
    if value.contains(['\r', '\n']) {
        Err("holds a line break; write it on one line")
    } else if value.contains(|c: char| c.is_ascii_control() && c != '\t') {
        Err("holds a control character; remove it")
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use mail_parser::MimeHeaders;

    use super::*;
    use crate::message::MAX_SIZE;
    use crate::message::testing::{draft, file, parsed, stamp, wire};

    fn types(draft: Draft) -> String {
        let raw = wire(&Body::compose(draft).unwrap(), &stamp());
        let message = parsed(&raw);
        let subtypes = message.parts.iter().map(|part| part.content_type().unwrap().subtype().unwrap());
        subtypes.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn cyrillic_headers_read_back_exactly() {
        let subject = "Посылка № 7 уже в пути, курьер 🚚 позвонит вам завтра до полудня";
        let from = Mailbox::parse("\"ООО «Ёлка», отдел заказов\" <orders@пример.рф>").unwrap();
        let raw = wire(&Body::compose(Draft { from, subject: subject.into(), ..draft() }).unwrap(), &stamp());
        let message = parsed(&raw);
        let from: Vec<_> = message.from().unwrap().iter().map(|from| (from.name(), from.address())).collect();
        assert_eq!(from, [(Some("ООО «Ёлка», отдел заказов"), Some("orders@xn--e1afmkfd.xn--p1ai"))]);
        assert_eq!(message.subject(), Some(subject));
    }

    #[test]
    fn the_structure_has_only_the_levels_that_it_needs() {
        let html = || Some("<p>Hi <img src=cid:logo></p>".to_owned());
        let files =
            || vec![file("a.pdf", b"a"), Attachment { content_id: Some("<logo>".into()), ..file("b.png", b"b") }];
        assert_eq!(types(draft()), "plain");
        assert_eq!(types(Draft { html: html(), text: None, ..draft() }), "alternative plain html");
        assert_eq!(types(Draft { html: html(), text: Some(String::new()), ..draft() }), "html");
        assert_eq!(types(Draft { attachments: files(), ..draft() }), "mixed plain pdf png");
        let full = Draft { html: html(), attachments: files(), ..draft() };
        assert_eq!(types(full), "mixed alternative plain related html png pdf");
    }

    #[test]
    fn faulty_and_reserved_headers_are_refused_by_name() {
        let with = |name: &str, value: &str| {
            let headers = vec![("References".into(), "<1@a.test>".into()), (name.into(), value.into())];
            Body::compose(Draft { headers, ..draft() })
        };
        let error = with("X-Note", "a\r\nBcc: b@b.test").unwrap_err();
        assert_eq!(error.to_string(), "`headers.X-Note` holds a line break; write it on one line");
        for name in ["", "A B", "A:", "Тема", "bcc", "Message-Id", "content-type", "CFBL-Address", "references"] {
            assert_eq!(with(name, "x").unwrap_err().field, format!("headers.{name}"));
        }
        assert_eq!(with("X-Note", &"x ".repeat(40_000)).unwrap_err().field, "headers");
        assert_eq!(Body::compose(Draft { subject: "a\nb".into(), ..draft() }).unwrap_err().field, "subject");
        for name in ["In-Reply-To", "List-Id", "X-Entity-Ref-ID", "Content-Language"] {
            assert!(wire(&with(name, "<x>").unwrap(), &stamp()).contains(&format!("\r\n{name}: <x>\r\n")));
        }
    }

    #[test]
    fn the_size_limit_counts_encoded_bytes() {
        let with_file = |size| Body::compose(Draft { attachments: vec![file("a", &vec![0; size])], ..draft() });
        assert!(with_file(18 << 20).unwrap().size() > 24 << 20);
        let error = with_file(19 << 20).unwrap_err();
        assert_eq!((&*error.field, error.too_large), ("attachments", true));
        let error = Body::compose(Draft { text: Some("я".repeat(MAX_SIZE * 2 / 5)), ..draft() }).unwrap_err();
        assert_eq!((&*error.field, error.too_large), ("text", true));
    }
}
