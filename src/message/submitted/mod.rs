//! Reads a message that an application submitted over SMTP, and repairs what old mailers get wrong (RFC 6409 §8).
//!
//! The result shows exactly the one From address that is returned for checking, and never a blind copy's address or
//! a control header.

mod author;
mod entity;
mod parts;

use std::time::Duration;

use mail_parser::DateTime;
use synapsea_core::address::Mailbox;
use synapsea_core::schedule::parse_duration;
use synapsea_core::text::quoted;

use self::parts::Part;
use super::Invalid;
use super::body::{Body, Layout, check_size};
use super::compose::{is_control, is_ours, mailboxes};
use super::header::{
    Field, SINGLE_FIELDS, decode_words, has_prefix, is_among, parse_mailboxes, without_controls, wrapped_mailboxes,
};

#[derive(Debug, Clone)]
pub struct Submitted {
    pub from: Mailbox,
    /// As the headers show them, `Name <address>`. The envelope, not these, says who gets the mail.
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub reply_to: Vec<String>,
    pub subject: String,
    /// The sender's own, with its angle brackets, if it is well-formed.
    pub message_id: Option<String>,
    pub tags: Vec<String>,
    /// The text of `X-Synapsea-Metadata`, not yet checked to be JSON.
    pub metadata: Option<String>,
    pub list: Option<String>,
    pub idempotency_key: Option<String>,
    /// Whether opens and clicks are to be tracked, if the message says.
    pub is_tracked: Option<bool>,
    pub expires_in: Option<Duration>,
    pub essential: bool,
    pub body: Body,
}

/// `envelope_sender` stands in for a From address that is missing.
pub fn read(raw: &[u8], envelope_sender: &str) -> Result<Submitted, Invalid> {
    check_size(raw.len(), "message")?;
    let message = Part::parse(without_file_marks(raw))?;
    let charset = &message.legacy_charset();
    let headers = Headers(message.entity.fields(charset).collect());

    let from = author::of(headers.all("From"), envelope_sender)?;
    let mut fields = vec![mailboxes("From", std::slice::from_ref(&from))];
    let mut shown = |name| {
        // Some mailers write a header for each recipient, where RFC 5322 §3.6 allows one in all.
        let value = headers.all(name).collect::<Vec<_>>().join(", ");
        let field = match wrapped_mailboxes(&value) {
            Some(unwrapped) => mailboxes(name, &unwrapped),
            None if value.is_empty() => mailboxes(name, &[]),
            None => foreign_field(name, &value)?,
        };
        let named = parse_mailboxes(&field.value());
        if name == "To" || !value.is_empty() {
            fields.push(field);
        }
        let show = |(name, address): (Option<String>, String)| match name {
            Some(name) => format!("{name} <{address}>"),
            None => address,
        };
        Ok::<Vec<_>, Invalid>(named.into_iter().map(show).collect())
    };
    let (to, cc, reply_to) = (shown("To")?, shown("Cc")?, shown("Reply-To")?);
    for (name, value) in &headers.0 {
        let is_repeat = is_among(name, SINGLE_FIELDS) && fields.iter().any(|field| field.is(name));
        if is_passed_on(name, value) && !is_repeat {
            fields.push(foreign_field(name, value)?);
        }
    }

    let mut layout = Layout::default();
    message.lay_out(&mut layout, charset)?;
    let tags = headers.all("X-Synapsea-Tags").map(text).collect::<Vec<_>>().join(",");
    Ok(Submitted {
        body: layout.finish(from.address.domain().as_str(), fields, "message")?,
        from,
        to,
        cc,
        reply_to,
        subject: headers.text("Subject").unwrap_or_default(),
        message_id: headers.all("Message-ID").next().filter(|id| is_message_id(id)).map(str::to_owned),
        tags: tags.split(',').map(str::trim).filter(|tag| !tag.is_empty()).map(str::to_owned).collect(),
        metadata: headers.text("X-Synapsea-Metadata"),
        list: headers.text("X-Synapsea-List"),
        idempotency_key: headers.text("X-Synapsea-Idempotency-Key").or_else(|| headers.text("Resend-Idempotency-Key")),
        is_tracked: headers.switch("X-Synapsea-Track")?,
        expires_in: headers.duration("X-Synapsea-Expires-In")?,
        essential: headers.switch("X-Synapsea-Essential")?.unwrap_or(false),
    })
}

/// A message's own header fields, unfolded.
struct Headers<'a>(Vec<(&'a str, String)>);

impl Headers<'_> {
    fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        let named = self.0.iter().filter(move |(other, value)| other.eq_ignore_ascii_case(name) && !value.is_empty());
        named.map(|(_, value)| value.as_str())
    }

    fn text(&self, name: &str) -> Option<String> {
        self.all(name).next().map(text)
    }

    fn switch(&self, name: &str) -> Result<Option<bool>, Invalid> {
        match self.text(name) {
            None => Ok(None),
            Some(word) if is_among(&word, &["on", "yes", "true", "1"]) => Ok(Some(true)),
            Some(word) if is_among(&word, &["off", "no", "false", "0", "none"]) => Ok(Some(false)),
            Some(word) => Err(Invalid::new(name, format!("is {}; write on or off", quoted(&word)))),
        }
    }

    fn duration(&self, name: &str) -> Result<Option<Duration>, Invalid> {
        let parse = |text: String| {
            parse_duration(&text).map_err(|advice| Invalid::new(name, format!("is {}; {advice}", quoted(&text))))
        };
        self.text(name).map(parse).transpose()
    }
}

fn text(value: &str) -> String {
    without_controls(&decode_words(value))
}

/// A message that was read from a file may open with a byte order mark or an mbox separator.
fn without_file_marks(raw: &[u8]) -> &[u8] {
    let raw = raw.strip_prefix("\u{feff}".as_bytes()).unwrap_or(raw);
    match raw.strip_prefix(b"From ") {
        Some(rest) if !rest.trim_ascii_start().starts_with(b":") => synapsea_core::mime::first_line(raw).1,
        _ => raw,
    }
}

/// Whether a header goes out in its place, rather than being written anew, stamped on each copy, or removed.
fn is_passed_on(name: &str, value: &str) -> bool {
    if name.eq_ignore_ascii_case("Date") {
        return value.is_ascii() && DateTime::parse_rfc822(value).is_some_and(|date| date.is_valid());
    }
    let is_rewritten = is_among(name, &["From", "To", "Cc", "Reply-To", "Message-ID", "MIME-Version"]);
    let is_private = is_among(name, &["Bcc", "Resent-Bcc"]) || is_control(name);
    !(is_rewritten || is_private || is_ours(name) || has_prefix(name, "Content-"))
}

fn foreign_field(name: &str, value: &str) -> Result<Field, Invalid> {
    let problem = "does not have this header's syntax; write it in ASCII, with no word over 900 bytes";
    Field::foreign(name, value).ok_or_else(|| Invalid::new(name, problem))
}

/// RFC 5322 §3.6.4, and short enough for one line.
fn is_message_id(id: &str) -> bool {
    let is_half = |half: &str| {
        !half.is_empty() && half.bytes().all(|byte| byte.is_ascii_graphic() && !br#"<>@(),;\""#.contains(&byte))
    };
    let halves = id.strip_prefix('<').and_then(|id| id.strip_suffix('>')).and_then(|id| id.split_once('@'));
    id.len() <= 900 && halves.is_some_and(|(left, right)| is_half(left) && is_half(right))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Stamp;
    use crate::message::testing::{dkim_passes, parsed, signed, stamp, wire};

    #[tokio::test]
    async fn an_old_mailers_message_comes_out_valid_tracked_and_signed() {
        let (receipt, padding) = (&b"\xd7\xe5\xea"[..], "x".repeat(2000));
        let raw = [
            b"From shop Fri Apr 24 10:15:32 2026\nFrom: ",
            receipt,
            b" <orders@shop.test>\nTo: anna@a.test\nTo: ",
            receipt,
            b" <bob@a.test>\nSubject: ",
            receipt,
            b" =?koi8-r?B?3sXL?=\nSubject: again\nDate: today\nMessage-ID: 7\nX-Long: ",
            padding.as_bytes(),
            b"\nContent-Type: text/html; charset=windows-1251\n\n",
            receipt,
            b"\r<a href='https://shop.test/'>",
            padding.as_bytes(),
        ];
        let submitted = read(&raw.concat(), "").unwrap();
        assert_eq!((submitted.from.name.as_deref(), &*submitted.subject), (Some("Чек"), "Чек чек"));
        assert_eq!(submitted.to, ["anna@a.test", "Чек <bob@a.test>"]);
        assert_eq!(submitted.message_id, None);

        let raw = signed(&submitted.body, &Stamp { link: Some(&|_, _| "LINK".into()), ..stamp() });
        let message = parsed(&raw);
        assert!(dkim_passes(&raw).await);
        for name in ["From", "To", "Subject", "Date", "Message-ID", "MIME-Version", "Content-Type"] {
            assert_eq!(raw.matches(&format!("\n{name}: ")).count(), 1, "{name}");
        }
        assert_eq!((message.subject(), message.to().unwrap().iter().count()), (Some("Чек чек"), 2));
        assert_eq!(message.date().unwrap().to_timestamp(), stamp().date.as_second());
        assert_eq!(message.body_html(0).unwrap(), format!("Чек\r\n<a href='LINK'>{padding}\r\n"));
    }

    #[test]
    fn private_headers_are_read_and_removed() {
        let raw = "From: orders@shop.test\r\nBCC:\r\n secret@shop.test\r\nReturn-Path: <secret@shop.test>\r\n\
                   X-Synapsea-Tags: заказы, =?utf-8?B?0YfQtdC6?=,\r\nx-synapsea-tags: paid\r\n\
                   X-Synapsea-Metadata: {\"secret\":\r\n \"я\"}\r\nX-Synapsea-List: news\r\nX-Synapsea-Other: secret\r\n\
                   Resend-Idempotency-Key: secret/1\r\nDKIM-Signature: secret\r\nMessage-ID: <7@app.test>\r\n\
                   Date: Thu, 1 Jan 2026 03:00:00 +0300\r\nX-Mailer: Shop\r\n\r\nHello";
        let submitted = read(raw.as_bytes(), "").unwrap();
        assert_eq!(submitted.tags, ["заказы", "чек", "paid"]);
        assert_eq!(submitted.metadata.as_deref(), Some(r#"{"secret": "я"}"#));
        assert_eq!((submitted.list.as_deref(), submitted.idempotency_key.as_deref()), (Some("news"), Some("secret/1")));
        assert_eq!(submitted.message_id.as_deref(), Some("<7@app.test>"));

        let raw = wire(&submitted.body, &stamp());
        assert!(!raw.contains("secret") && !raw.to_lowercase().contains("x-synapsea"), "{raw}");
        let kept =
            "To: undisclosed-recipients:;\r\nDate: Thu, 1 Jan 2026 03:00:00 +0300\r\nX-Mailer: Shop\r\nMessage-ID";
        assert!(raw.contains(kept), "{raw}");
    }

    #[test]
    fn recipients_inside_encoded_words_come_out() {
        let raw = "From: a@shop.test\nTo: =?utf-8?Q?=D0=AF_=3Cb=40a=2Etest=3E?=, \"Bob <c@a.test>\"\n\nHello";
        let submitted = read(raw.as_bytes(), "").unwrap();
        assert_eq!(submitted.to, ["Я <b@a.test>", "Bob <c@a.test>"]);
        assert!(wire(&submitted.body, &stamp()).contains("To: =?utf-8?B?0K8=?= <b@a.test>, Bob <c@a.test>\r\n"));
    }

    #[test]
    fn a_damaged_message_is_refused_or_comes_out_valid() {
        let sample = "From: \"Ё\" <a@shop.test>\nTo: Я <b@a.test>\nSubject: =?utf-8?Q?a=0D=0Ab?=\nList-Id: Я <l.a.test>\n\
                      Date: Thu, 1 Jan 2026 03:00:00 +0300\nContent-Type: multipart/mixed; boundary=b\n\n\
                      --b\nContent-Type: text/html; charset=koi8-r\n\n<meta charset=koi8-r><body><a href=http://a.test>я</body>\n\
                      --b\nContent-Type: a/b; name*=utf-8''%D1%8F\nContent-Disposition: inline; filename=\"я\"\n\
                      Content-ID: <i>\nContent-Transfer-Encoding: base64\n\nAAAA\n--b--\n";
        let long = [b'x'; 1200];
        let damage: [&[u8]; 12] = [b"", b"\r", b"\n", b"\n ", b"\0", b"\xa4", b"\"", b"=?", b";", b"<", b"*", &long];
        let mut random = fastrand::Rng::with_seed(6);
        let mut accepted = 0;
        for _ in 0..2000 {
            let mut raw = sample.as_bytes().to_vec();
            for _ in 0..3 {
                let at = random.usize(..raw.len());
                raw.splice(at..at + random.usize(..2), damage[random.usize(..damage.len())].iter().copied());
            }
            if let Ok(submitted) = read(&raw, "") {
                let copy =
                    wire(&submitted.body, &Stamp { pixel_url: Some("P"), link: Some(&|_, _| "L".into()), ..stamp() });
                let from = parsed(&copy)
                    .from()
                    .unwrap()
                    .iter()
                    .map(|from| from.address().unwrap().to_owned())
                    .collect::<Vec<_>>();
                assert_eq!(from, [submitted.from.address.on_the_wire()], "{copy}");
                accepted += 1;
            }
        }
        assert!(accepted > 1000);
    }
}
