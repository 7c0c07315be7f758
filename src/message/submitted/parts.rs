//! Lays out a submitted message's parts as valid 7-bit MIME, with the same structure and the same content.
//!
//! Text and HTML for reading become UTF-8, so that they can be shown and tracked. Any other part keeps its bytes and is
//! encoded anew only if it could not travel as it is. What S/MIME or PGP has signed or encrypted is never altered.

use std::borrow::Cow;

use encodify::base64;
use memchr::memmem;
use synapsea_core::charset;
use synapsea_core::mime::{self, Delimiters};

use super::entity::{Entity, with_crlf};
use super::foreign_field;
use crate::message::Invalid;
use crate::message::attachment::{UNKNOWN_TYPE, bare_id};
use crate::message::body::{Attached, Layout, MAX_PARTS, Segment, new_boundary};
use crate::message::header::{Parameterized, has_prefix, is_among, without_controls};
use crate::message::html_charset;
use crate::message::links::Html;
use crate::message::transfer::{Encoding, MAX_LINE, is_seven_bit};

const MAX_DEPTH: usize = 20;
/// RFC 2046 §5.1.1 allows 70 characters, which some mailers exceed.
const MAX_BOUNDARY: usize = 256;

/// One part, with what its headers say about it.
pub struct Part<'a> {
    pub entity: Entity<'a>,
    content_type: Parameterized,
    children: Vec<Part<'a>>,
}

impl<'a> Part<'a> {
    pub fn parse(raw: &'a [u8]) -> Result<Self, Invalid> {
        Self::parse_nested(raw, "text/plain", 0, &mut 0)
    }

    fn parse_nested(raw: &'a [u8], default_type: &str, depth: usize, count: &mut usize) -> Result<Self, Invalid> {
        *count += 1;
        if depth > MAX_DEPTH || *count > MAX_PARTS {
            let problem =
                format!("has over {MAX_PARTS} MIME parts or nests them over {MAX_DEPTH} deep; use an archive");
            return Err(Invalid::new("message", problem));
        }
        let entity = Entity::parse(raw)?;
        let mut content_type = content_type(&entity, "").unwrap_or_else(|| Parameterized::new(default_type));
        let mut children = Vec::new();
        if content_type.value.starts_with("multipart/") {
            let default_type = if content_type.value == "multipart/digest" { "message/rfc822" } else { "text/plain" };
            let boundary = content_type.get("boundary").filter(|boundary| (1..=MAX_BOUNDARY).contains(&boundary.len()));
            for child in
                boundary.into_iter().flat_map(|boundary| mime::parts(entity.content, boundary, Delimiters::Strict))
            {
                children.push(Self::parse_nested(child, default_type, depth + 1, count)?);
            }
            // RFC 2045 §5.2 reads what has no valid type as plain text.
            if children.is_empty() {
                content_type = Parameterized::new("text/plain");
            }
        }
        Ok(Self { entity, content_type, children })
    }

    /// What explains the 8-bit bytes that are not UTF-8 and have no label. Old mailers write a whole message in one
    /// charset, so it is that of a text which names its own, or else is guessed from all such bytes together.
    pub fn legacy_charset(&self) -> String {
        let mut sample = Vec::new();
        match self.find_label_or_sample(&mut sample) {
            Some(label) => label,
            None => charset::detect(&sample).name().to_owned(),
        }
    }

    fn find_label_or_sample(&self, sample: &mut Vec<u8>) -> Option<String> {
        let text = self.text();
        let legacy = text.as_deref().filter(|text| text.is_ascii() || !charset::is_utf8(text));
        if let Some(label) = legacy.and_then(|text| label_of(&self.content_type, text))
            && charset::decode(b"", label).is_some()
        {
            return Some(label.to_owned());
        }
        let lines = legacy.into_iter().flat_map(|text| text.split(|&byte| byte == b'\n'));
        for line in self.entity.raw_values().chain(lines).filter(|line| !charset::is_utf8(line)) {
            sample.extend(line.iter().chain(b"\n").take(charset::SAMPLE.saturating_sub(sample.len())));
        }
        self.children.iter().find_map(|child| child.find_label_or_sample(sample))
    }

    /// The bytes of plain text or HTML.
    fn text(&self) -> Option<Cow<'a, [u8]>> {
        let is_text = matches!(&*self.content_type.value, "text/plain" | "text/html");
        is_text.then(|| encoding_named(&self.declared_encoding()).decode(self.entity.content)).flatten()
    }

    fn declared_encoding(&self) -> String {
        self.entity.parameterized("Content-Transfer-Encoding", "").unwrap_or_default().value
    }

    /// Writes this part from its content headers on. `charset` is for raw 8-bit headers.
    pub fn lay_out(&self, layout: &mut Layout, charset: &str) -> Result<(), Invalid> {
        for (name, value) in self.entity.fields(charset) {
            if name.eq_ignore_ascii_case("Content-Disposition") {
                Parameterized::parse(&value).inspect(|disposition| layout.field(&disposition.field(name)));
            } else if has_prefix(name, "Content-")
                && !is_among(name, &["Content-Type", "Content-Transfer-Encoding", "Content-Length", "Content-MD5"])
            {
                layout.field(&foreign_field(name, &value)?);
            }
        }
        // Read again, now that the charset of a raw file name is known.
        let content_type = content_type(&self.entity, charset).filter(|again| again.value == self.content_type.value);
        let content_type = content_type.unwrap_or_else(|| self.content_type.clone());

        if self.children.is_empty() {
            self.lay_out_leaf(layout, content_type, charset)
        } else if matches!(&*content_type.value, "multipart/signed" | "multipart/encrypted") {
            self.lay_out_protected(layout, &content_type)
        } else {
            // Decoded text may hold a line that the old boundary did not have to avoid.
            let boundary = new_boundary();
            layout.field(&content_type.with("boundary", &boundary).field("Content-Type"));
            for child in &self.children {
                layout.next_part(&boundary);
                child.lay_out(layout, charset)?;
            }
            layout.end_parts(&boundary);
            Ok(())
        }
    }

    /// RFC 1847 §2.1: the signature covers the parts' headers and encodings too. Only line ends are free, since
    /// signer and verifier both work on CRLF.
    fn lay_out_protected(&self, layout: &mut Layout, content_type: &Parameterized) -> Result<(), Invalid> {
        let content = with_crlf(self.entity.content);
        if content.contains(&0) || content.split(|&byte| byte == b'\n').any(|line| line.len() > MAX_LINE + 1) {
            let problem = "has a signed part with binary data or a line over 998 bytes; encode it before signing";
            return Err(Invalid::new("message", problem));
        }
        layout.field(&content_type.field("Content-Type"));
        layout.raw(if content.is_ascii() { b"\r\n" } else { b"Content-Transfer-Encoding: 8bit\r\n\r\n" });
        layout.push(Segment::Verbatim(content.into()));
        Ok(())
    }

    fn lay_out_leaf(&self, layout: &mut Layout, mut content_type: Parameterized, charset: &str) -> Result<(), Invalid> {
        let disposition = self.entity.parameterized("Content-Disposition", charset).unwrap_or_default();
        let filename = disposition.get("filename").or(content_type.get("name")).map(without_controls);
        let is_message = content_type.value.starts_with("message/");

        let declared = self.declared_encoding();
        let mut encoding = encoding_named(&declared);
        // In an unencoded file that is not text, CR and LF are data.
        let has_lines = encoding != Encoding::SevenBit || content_type.value.starts_with("text/") || is_message;
        let is_data = !has_lines && (declared == "binary" || !self.entity.content.is_ascii());
        let mut encoded = if is_data { self.entity.content.to_vec() } else { with_crlf(self.entity.content) };
        let content = encoding.decode(&encoded);

        let is_for_reading = filename.is_none() && disposition.value != "attachment";
        if let Some(segment) =
            content.as_deref().filter(|_| is_for_reading).and_then(|bytes| readable(&content_type, bytes, charset))
        {
            layout.field(&content_type.with("charset", "utf-8").field("Content-Type"));
            layout.push(segment);
            return Ok(());
        }

        let size = content.as_deref().map_or(encoded.len(), <[u8]>::len);
        if !is_seven_bit(&encoded) {
            let broken =
                || Invalid::new("Content-Transfer-Encoding", "says base64 of a part that is not; encode the part");
            (encoded, encoding) = (base64::MIME.encode(content.ok_or_else(broken)?).into(), Encoding::Base64);
            // RFC 2046 §5.2.1 forbids encoding an attached message, so it travels as a plain file.
            if is_message {
                content_type =
                    Parameterized::new(UNKNOWN_TYPE).with("name", filename.as_deref().unwrap_or("message.eml"));
            }
        }
        layout.field(&content_type.field("Content-Type"));
        if encoding == Encoding::SevenBit && declared.contains("uue") {
            layout.raw(format!("Content-Transfer-Encoding: {declared}\r\n\r\n").as_bytes());
        } else {
            layout.raw(encoding.header().as_bytes());
        }
        let content_id = self.entity.get("Content-ID", charset).map(|id| without_controls(&bare_id(&id)));
        let (content_type, encoded) = (content_type.value, encoded.into());
        layout.push(Segment::Attached(Attached { filename, content_type, content_id, size, encoding, encoded }));
        Ok(())
    }
}

fn content_type(entity: &Entity<'_>, charset: &str) -> Option<Parameterized> {
    entity.parameterized("Content-Type", charset).filter(|parsed| parsed.value.contains('/'))
}

fn encoding_named(name: &str) -> Encoding {
    match name {
        "base64" => Encoding::Base64,
        "quoted-printable" => Encoding::QuotedPrintable,
        _ => Encoding::SevenBit,
    }
}

/// The charset that a text names, unless it is one that mailers write without looking.
fn label_of<'a>(content_type: &'a Parameterized, text: &'a [u8]) -> Option<&'a str> {
    let in_html = html_charset::declared(text).filter(|_| content_type.value == "text/html");
    let mut labels = content_type.get("charset").into_iter().chain(in_html);
    labels.find(|label| !is_among(label, &["utf-8", "utf8", "us-ascii", "ascii", "unknown-8bit", ""]))
}

/// Text or HTML in UTF-8. `None` for all else, and where converting would lose a character or break a PGP signature.
fn readable(content_type: &Parameterized, bytes: &[u8], legacy_charset: &str) -> Option<Segment> {
    let is_html = content_type.value == "text/html";
    if !is_html && content_type.value != "text/plain" || memmem::find(bytes, b"-----BEGIN PGP ").is_some() {
        return None;
    }
    let text = match (label_of(content_type, bytes), str::from_utf8(bytes)) {
        // PHPMailer, for one, calls any text ISO-8859-1 unless it is told otherwise.
        (_, Ok(text)) if !text.is_ascii() => text.to_owned(),
        (None, _) if charset::is_utf8(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        (label, _) => charset::decode(bytes, label.unwrap_or(legacy_charset))
            .filter(|text| !text.contains(char::REPLACEMENT_CHARACTER))?,
    };
    Some(if is_html { Segment::Html(Html::new(text)) } else { Segment::Text(text) })
}

#[cfg(test)]
mod tests {
    use mail_parser::MimeHeaders;

    use crate::message::submitted::read;
    use crate::message::testing::{parsed, stamp, wire};
    use crate::message::{Body, Invalid, Stamp};

    fn body_of(entity: &[u8]) -> Result<Body, Invalid> {
        read(&[b"From: a@shop.test\n", entity].concat(), "").map(|submitted| submitted.body)
    }

    fn tracked(body: &Body) -> String {
        wire(body, &Stamp { pixel_url: Some("PIXEL"), link: Some(&|_, links| format!("LINK{links}")), ..stamp() })
    }

    #[test]
    fn the_structure_and_every_files_bytes_are_kept() {
        let body = body_of(
            b"Content-Type: multipart/mixed; boundary=a\n\n\
            --a\nContent-Type: multipart/alternative; boundary=\"a-b\"\n\n\
            --a-b\nContent-Type: text/plain; charset=koi8-r; format=flowed\n\n\xde\xc5\xcb \n\
            --a-b\nContent-Type: text/html\nContent-Transfer-Encoding: Quoted-Printable\n\n<a href=3D'http://a.test/=\n1'>\n\
            --a-b--\n\
            --a\nContent-Type: image/png; name=\"\xde\xc5\xcb.png\"\nContent-ID: <i>\nContent-Transfer-Encoding: binary\n\n\
            \x89\r\0\n\n\
            --a\nContent-Type: text/html\nContent-Disposition: attachment\n\n<a href='http://a.test/2'>\n\
            --a\nContent-Type: message/rfc822\n\nSubject: old\n\nold\n\
            --a\nContent-Type: text/html\n\n<a href='http://a.test/3'>\n",
        )
        .unwrap();
        let raw = tracked(&body);
        let message = parsed(&raw);
        let part = |position: usize| &message.parts[position];
        assert_eq!(message.parts.len(), 8);
        assert_eq!((part(2).text_contents(), body.text()), (Some("чек "), Some("чек ")));
        assert_eq!(part(2).content_type().unwrap().attribute("format"), Some("flowed"));
        assert!(part(3).text_contents().unwrap().starts_with("<a href='LINK2'><img src=\"PIXEL\""));
        assert_eq!((part(4).attachment_name(), part(4).content_id()), (Some("чек.png"), Some("i")));
        assert_eq!(part(4).contents(), b"\x89\r\0\n");
        assert_eq!(part(5).text_contents(), Some("<a href='http://a.test/2'>"));
        assert_eq!(part(6).message().unwrap().subject(), Some("old"));
        assert_eq!(part(7).text_contents(), Some("<a href='LINK2'>\r\n"));
        assert_eq!(body.attachments().map(|file| file.size).collect::<Vec<_>>(), [4, 26, 19]);
    }

    #[test]
    fn signed_and_encrypted_content_is_untouched() {
        let signed = "--s\nContent-type:  text/html;charset=koi8-r\n\n<a href='http://a.test/'> \n--s\n\nsig\n--s--\n";
        for (headers, content) in [
            ("Content-Type: multipart/signed; protocol=\"application/pgp-signature\"; boundary=s", signed),
            ("Content-Type: application/pkcs7-mime\nContent-Transfer-Encoding: base64", "AAAA\nAAAA\n"),
            ("Content-Type: text/html", "-----BEGIN PGP SIGNED MESSAGE-----\n\n<a href='http://a.test/'>\n"),
        ] {
            let raw = tracked(&body_of(format!("{headers}\n\n{content}").as_bytes()).unwrap());
            assert_eq!(raw.split_once("\r\n\r\n").unwrap().1, content.replace('\n', "\r\n"));
        }
    }

    #[test]
    fn html_may_name_its_own_charset() {
        let body = body_of(b"Content-Type: text/html\n\n<META content='text/html; charset=windows-1251'>\xf7\xe5\xea");
        assert_eq!(body.unwrap().html(), Some("<META content='text/html; charset=utf-8'>чек"));
    }

    #[test]
    fn text_in_an_unknown_charset_keeps_its_bytes_and_its_label() {
        let raw = tracked(&body_of(b"Content-Type: text/plain; charset=x-unknown\n\n\xf7\xe5\xea").unwrap());
        assert!(raw.contains("charset=x-unknown") && raw.ends_with("base64\r\n\r\n9+Xq\r\n"));
    }

    #[test]
    fn text_with_no_label_or_a_careless_one_is_read_as_what_it_is() {
        let text = "Счёт оплачен, спасибо за покупку";
        let windows = b"\xd1\xf7\xb8\xf2 \xee\xef\xeb\xe0\xf7\xe5\xed, \xf1\xef\xe0\xf1\xe8\xe1\xee \xe7\xe0 \xef\xee\xea\xf3\xef\xea\xf3";
        let koi8 = b"\xf3\xde\xa3\xd4 \xcf\xd0\xcc\xc1\xde\xc5\xce, \xd3\xd0\xc1\xd3\xc9\xc2\xcf \xda\xc1 \xd0\xcf\xcb\xd5\xd0\xcb\xd5";
        for (label, bytes) in
            [("", &windows[..]), ("", koi8), ("utf-8", windows), ("us-ascii", koi8), ("iso-8859-1", text.as_bytes())]
        {
            let head = format!("\nContent-Type: text/plain; charset=\"{label}\"\n\n");
            let body = body_of(&[b"Subject: ", bytes, head.as_bytes(), bytes].concat()).unwrap();
            assert_eq!((parsed(&tracked(&body)).subject(), body.text()), (Some(text), Some(text)), "{label}");
        }
        let cut_in_two = body_of(&[b"\n", &text.as_bytes()[..7]].concat()).unwrap();
        assert_eq!(cut_in_two.text(), Some("Счё\u{fffd}"));
    }

    #[test]
    fn a_multipart_without_parts_is_text() {
        assert_eq!(body_of(b"Content-Type: multipart/mixed; boundary=a\n\nHello").unwrap().text(), Some("Hello"));
    }

    #[test]
    fn absurd_structure_is_refused() {
        let deep: String =
            (0..1000).map(|n| format!("Content-Type: multipart/mixed; boundary={n}\n\n--{n}\n")).collect();
        let wide = "Content-Type: multipart/mixed; boundary=a\n\n".to_owned() + &"--a\n\nx\n".repeat(2000);
        for entity in [deep, wide] {
            assert!(body_of(entity.as_bytes()).unwrap_err().problem.contains("MIME parts"));
        }
    }
}
