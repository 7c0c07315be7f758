//! Attached files: each reaches the recipient byte for byte, under its exact name.

use encodify::base64;

use super::Invalid;
use super::body::{Attached, Layout, Segment};
use super::header::{Field, Parameterized};
use super::transfer::{Encoding, is_seven_bit};

pub(super) const UNKNOWN_TYPE: &str = "application/octet-stream";

/// A file as the caller gives it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Attachment {
    pub filename: Option<String>,
    pub content: Vec<u8>,
    /// Guessed from the name if missing.
    pub content_type: Option<String>,
    /// Makes the file an inline one, which the HTML shows as `cid:<content_id>`.
    pub content_id: Option<String>,
}

/// An attachment that has passed its checks.
pub(super) struct CheckedAttachment {
    file: Attachment,
    content_type: Parameterized,
}

impl Attachment {
    pub(super) fn check(mut self, position: usize) -> Result<CheckedAttachment, Invalid> {
        let invalid = |key: &str, problem: &str| Invalid::new(format!("attachments[{position}].{key}"), problem);
        self.filename = self.filename.filter(|name| !name.is_empty());
        let name = self.filename.as_deref().unwrap_or_default();
        if name.contains(char::is_control) {
            return Err(invalid("filename", "holds a line break or another control character; remove it"));
        }
        if name.len() > 1024 {
            return Err(invalid("filename", "is over 1 KB; shorten it"));
        }

        self.content_id = self.content_id.as_deref().map(bare_id).filter(|id| !id.is_empty());
        let is_id =
            |id: &str| id.len() <= 255 && id.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>".contains(&byte));
        if !self.content_id.as_deref().is_none_or(is_id) {
            return Err(invalid("content_id", "must be at most 255 ASCII characters without spaces, such as `logo`"));
        }

        let content_type = match self.content_type.as_deref().filter(|given| !given.is_empty()) {
            Some(given) => Some(given)
                .filter(|given| given.len() <= 1024 && !given.contains(char::is_control))
                .and_then(Parameterized::parse)
                .filter(|parsed| parsed.value.contains('/') && !parsed.value.starts_with("multipart/"))
                .ok_or_else(|| {
                    invalid("content_type", "is not a file's media type; write one like `application/pdf`")
                })?,
            None => Parameterized::new(mime_guess::from_path(name).first_raw().unwrap_or(UNKNOWN_TYPE)),
        };
        Ok(CheckedAttachment { file: self, content_type })
    }
}

impl CheckedAttachment {
    pub fn has_content_id(&self) -> bool {
        self.file.content_id.is_some()
    }

    pub fn lay_out(self, layout: &mut Layout, disposition: &str) {
        let Self { file: Attachment { filename, content, content_id, .. }, mut content_type } = self;
        // RFC 2046 §5.2.1 forbids encoding an attached message, so one that needs encoding travels as a plain file.
        let is_message = content_type.value.starts_with("message/");
        let encoding = if is_message && is_seven_bit(&content) { Encoding::SevenBit } else { Encoding::Base64 };
        if is_message && encoding == Encoding::Base64 {
            content_type = Parameterized::new(UNKNOWN_TYPE);
        }
        // Text without a charset would be read as ASCII (RFC 2046 §4.1.2).
        let lacks_charset = content_type.value.starts_with("text/") && content_type.get("charset").is_none();
        if lacks_charset && str::from_utf8(&content).is_ok() {
            content_type = content_type.with("charset", "utf-8");
        }
        let mut disposition = Parameterized::new(disposition);
        if let Some(name) = &filename {
            content_type = content_type.with("name", name);
            disposition = disposition.with("filename", name);
        }

        layout.field(&content_type.field("Content-Type"));
        layout.field(&disposition.field("Content-Disposition"));
        if let Some(id) = &content_id {
            layout.field(&Field::text("Content-ID", &format!("<{id}>")));
        }
        layout.raw(encoding.header().as_bytes());
        let size = content.len();
        let encoded = if encoding == Encoding::Base64 { base64::MIME.encode(content).into() } else { content.into() };
        let content_type = content_type.value;
        layout.push(Segment::Attached(Attached { filename, content_type, content_id, size, encoding, encoded }));
    }
}

pub(super) fn bare_id(id: &str) -> String {
    id.strip_prefix('<').and_then(|id| id.strip_suffix('>')).unwrap_or(id).to_owned()
}

#[cfg(test)]
mod tests {
    use mail_parser::MimeHeaders;

    use super::*;
    use crate::message::testing::{draft, file, parsed, stamp, wire};
    use crate::message::{Body, Draft};

    fn with(attachment: Attachment) -> Result<Body, Invalid> {
        Body::compose(Draft { attachments: vec![attachment], ..draft() })
    }

    #[test]
    fn a_long_cyrillic_name_is_exact_in_both_of_its_forms() {
        let name = "Счёт № 7 от 24.04.2026, копия ".repeat(9) + ".pdf";
        let content: Vec<u8> = (0..=255).collect();
        let body = with(file(&name, &content)).unwrap();
        let raw = wire(&body, &stamp());
        let part = parsed(&raw).attachment(0).unwrap().clone();
        assert!(raw.contains("filename*0*=UTF-8''") && raw.contains("name=\"=?utf-8?B?"));
        assert_eq!(part.content_disposition().unwrap().attribute("filename"), Some(&*name));
        assert_eq!(part.content_type().unwrap().attribute("name"), Some(&*name));
        assert_eq!(part.contents(), content);

        let stored = body.attachments().next().unwrap();
        assert_eq!((&*stored.content_type, stored.size, &*stored.content()), ("application/pdf", 256, &*content));
    }

    #[test]
    fn the_callers_parameters_are_kept() {
        let invite = Attachment { content_type: Some("text/calendar; method=REQUEST".into()), ..file("a.ics", b"x") };
        let raw = wire(&with(invite).unwrap(), &stamp());
        assert!(raw.contains("Content-Type: text/calendar; method=\"REQUEST\"; charset=\"utf-8\""), "{raw}");
    }

    #[test]
    fn an_attached_message_is_never_encoded_as_a_message() {
        for (content, content_type) in
            [("Subject: a\r\n\r\nb\r\n", "message/rfc822"), ("Subject: я\n\nb", UNKNOWN_TYPE)]
        {
            let body = with(file("old.eml", content.as_bytes())).unwrap();
            let stored = body.attachments().next().unwrap();
            assert_eq!((&*stored.content_type, &*stored.content()), (content_type, content.as_bytes()));
        }
    }

    #[test]
    fn each_faulty_key_is_named() {
        let typed = |text: &str| Attachment { content_type: Some(text.into()), ..file("a", b"") };
        for (attachment, key) in [
            (file("a\r\nX-Evil: 1", b""), "filename"),
            (file(&"a".repeat(1025), b""), "filename"),
            (Attachment { content_id: Some("a>\r\nX: <b".into()), ..file("a", b"") }, "content_id"),
            (typed("text/plain\r\nX-Evil: 1"), "content_type"),
            (typed("pdf"), "content_type"),
            (typed("Multipart/Mixed; boundary=x"), "content_type"),
        ] {
            assert_eq!(with(attachment).unwrap_err().field, format!("attachments[0].{key}"));
        }
    }
}
