//! An email stored once for all its recipients, in a format that every later release can read.
//!
//! The stored form is a version byte and the zstd-compressed postcard encoding of [`Body`]. Postcard knows fields and
//! variants by position, so a variant may be added at the end; any other change to these types needs a new version.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::mem;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};

use super::Invalid;
use super::header::Field;
use super::links::Html;
use super::transfer::Encoding;
use std::borrow::Cow;

/// The most that an email may take once encoded, before tracking and our own headers.
pub const MAX_SIZE: usize = 25 << 20;
pub(super) const MAX_PARTS: usize = 1000;
/// Receivers cut or refuse headers from about 100 KB on.
pub(super) const MAX_HEADER_BYTES: usize = 64 << 10;

const VERSION: u8 = 1;

thread_local! {
    // Setting up a zstd context costs more than compressing a typical email.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(1).unwrap_or_default());
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// The headers and content that all copies of an email share.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Body {
    /// The From domain, in ASCII.
    pub(super) domain: String,
    /// The headers that do not describe the content.
    pub(super) fields: Vec<Field>,
    /// The rest of the message, from its `Content-Type` header on.
    pub(super) segments: Vec<Segment>,
    size: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Segment {
    /// Headers of parts, boundaries, and signed content.
    Verbatim(Bytes),
    /// Like `Html`, this is encoded for each copy, and so it writes its part's last header itself.
    Text(String),
    Html(Html),
    Attached(Attached),
}

/// A file in a stored email.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attached {
    pub filename: Option<String>,
    /// Without parameters: `image/png`.
    pub content_type: String,
    /// Without angle brackets.
    pub content_id: Option<String>,
    /// Of the file itself, in bytes.
    pub size: usize,
    pub(super) encoding: Encoding,
    pub(super) encoded: Bytes,
}

impl Attached {
    /// The file itself, decoded on each call.
    pub fn content(&self) -> Cow<'_, [u8]> {
        self.encoding.decode(&self.encoded).unwrap_or(Cow::Borrowed(&self.encoded))
    }
}

/// A stored email that cannot be read back.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the stored email has format {0}, which only a newer Synapsea reads")]
    Newer(u8),
    #[error("the stored email is damaged")]
    Damaged,
}

impl Body {
    pub fn to_stored(&self) -> Vec<u8> {
        let plain = postcard::to_extend(self, Vec::with_capacity(self.size + 256));
        let plain = plain.expect("postcard encodes these types, and a Vec grows");
        let compressed = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(&plain));
        drop(plain);
        [&[VERSION][..], &compressed.expect("zstd compresses any bytes into a buffer of its own bound")].concat()
    }

    pub fn from_stored(stored: &[u8]) -> Result<Self, Unreadable> {
        let compressed = match stored {
            [VERSION, compressed @ ..] => compressed,
            [version, ..] if *version > VERSION => return Err(Unreadable::Newer(*version)),
            _ => return Err(Unreadable::Damaged),
        };
        let length = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten();
        let length = length.filter(|&length| length <= 2 * MAX_SIZE as u64).ok_or(Unreadable::Damaged)?;
        let plain = DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(compressed, length as usize));
        plain.ok().and_then(|plain| postcard::from_bytes(&plain).ok()).ok_or(Unreadable::Damaged)
    }

    /// The HTML before tracking; the first, if a submitted message has several.
    pub fn html(&self) -> Option<&str> {
        self.html_parts().next().map(Html::source)
    }

    pub fn text(&self) -> Option<&str> {
        self.segments.iter().find_map(|segment| match segment {
            Segment::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// Drops the sender's own date, so that each copy gets that of its new email.
    pub fn forget_date(&mut self) {
        self.fields.retain(|field| !field.is("Date"));
    }

    /// Bytes once encoded, before tracking and our own headers.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Attached files and inline images, in the order of the message.
    pub fn attachments(&self) -> impl Iterator<Item = &Attached> {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Attached(attached) => Some(attached),
            _ => None,
        })
    }

    pub(super) fn html_parts(&self) -> impl Iterator<Item = &Html> {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Html(html) => Some(html),
            _ => None,
        })
    }
}

/// Lays out a body's MIME parts in order, and keeps count of their size.
#[derive(Default)]
pub(super) struct Layout {
    segments: Vec<Segment>,
    pending: Vec<u8>,
    size: usize,
}

impl Layout {
    pub fn raw(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
    }

    pub fn field(&mut self, field: &Field) {
        field.write(&mut self.pending);
    }

    /// Ends a multipart's headers or its previous part, and starts the next part (RFC 2046 §5.1.1).
    pub fn next_part(&mut self, boundary: &str) {
        for piece in ["\r\n--", boundary, "\r\n"] {
            self.raw(piece.as_bytes());
        }
    }

    pub fn end_parts(&mut self, boundary: &str) {
        for piece in ["\r\n--", boundary, "--\r\n"] {
            self.raw(piece.as_bytes());
        }
    }

    pub fn push(&mut self, segment: Segment) {
        let text_size = |text: &str| {
            let (encoding, length) = Encoding::for_text(text.as_bytes());
            encoding.header().len() + length
        };
        self.size += match &segment {
            Segment::Verbatim(bytes) => bytes.len(),
            Segment::Text(text) => text_size(text),
            Segment::Html(html) => text_size(html.source()),
            Segment::Attached(attached) => attached.encoded.len(),
        };
        self.flush();
        self.segments.push(segment);
    }

    fn flush(&mut self) {
        if !self.pending.is_empty() {
            self.size += self.pending.len();
            self.segments.push(Segment::Verbatim(mem::take(&mut self.pending).into()));
        }
    }

    /// `culprit` is the field to name if the whole is too large.
    pub fn finish(mut self, domain: &str, fields: Vec<Field>, culprit: &str) -> Result<Body, Invalid> {
        self.flush();
        let size = self.size + fields.iter().map(Field::size).sum::<usize>();
        check_size(size, culprit)?;
        Ok(Body { domain: domain.to_owned(), fields, segments: self.segments, size })
    }
}

pub(super) fn check_size(size: usize, culprit: &str) -> Result<(), Invalid> {
    if size <= MAX_SIZE {
        return Ok(());
    }
    let problem = "takes the email over 25 MB once encoded, which adds a third to a file; send large files as links";
    Err(Invalid { too_large: true, ..Invalid::new(culprit, problem) })
}

/// A boundary that nobody can predict, so that no content can hold it by design. `RandomState` is a secretly keyed hash.
pub(super) fn new_boundary() -> String {
    format!("=_{:016x}", RandomState::new().hash_one(()))
}

#[cfg(test)]
mod tests {
    use encodify::base64;

    use super::*;
    use crate::message::testing::{draft, file, parsed, stamp, wire};
    use crate::message::{Attachment, Draft};

    fn body() -> Body {
        let logo = Attachment { content_id: Some("logo".into()), ..file("лого.png", b"\x89PNG") };
        Body::compose(Draft { html: Some("<p>Спасибо</p>".into()), attachments: vec![logo], ..draft() }).unwrap()
    }

    #[test]
    fn a_stored_body_gives_the_same_copy() {
        let body = body();
        let read = Body::from_stored(&body.to_stored()).unwrap();
        assert_eq!(wire(&read, &stamp()), wire(&body, &stamp()));
    }

    #[test]
    fn version_1_stays_readable() {
        let stored = "
            ASi1L/1g7gFFDgB2mmA9IG3cBgB4BjCKk3nDEAEgCAUnQPExWhtbspoTNkskGgR+zoHp9UB862O/m5+NaAEsrUBSP0Ch8I5eqIY2FE0A
            TQBSAJ/v7hUftDxUNf3s2lKJzhRXbbstVo5FHqnf9V8OKQMEQMzdhRArjbmEq/sYQDfoP43V9QjIbHDZP/liIr7aR6y2mzsKTGjOdQRf
            jbMIbqlkgPyiWIXik920Nk3HIh2tj2tqPUsbIJHuiuKEp5rnSQ9eJEh3UzuXqYZF6yu1WKIruH5QygcfnCiXBaPURV0aFA3qGZYIc5qi
            TAMGfKPvtoKi5V/t11j9rbpyF3OVM03NWxJgHeUxscChQwxCHhPNRqOZ0/SNfnzQyh5LPKNbHQHJYAlmtDvsD/uCCA47xNawMxhDQMJu
            WrtMKAgCFRgelFJKCvLgnBQaLNg8qE+C4mbXUkgW2ePIaHvYow1iB5AmHnyQOuAcvWKVff1c7DsyO4h7mj2Zm12LiRVHQfY40ql0NpuL
            CecCA+MiOzwOZhkAPgTEHVaxKk0pN7s/eBU0BkQwdYuOraix7XWBV0lzsc/MCb7giQAo1s9QY+NWzLalUzw6DHJzeHo0VatSCXooVB4=";
        let body = Body::from_stored(&base64::MIME.decode(stored).unwrap()).unwrap();
        assert_eq!((body.html(), body.text()), (Some("<p>Спасибо</p>"), Some("Thank you.")));
        let logo = body.attachments().next().unwrap();
        assert_eq!((logo.filename.as_deref(), logo.content_id.as_deref()), (Some("лого.png"), Some("logo")));
        assert_eq!(&*logo.content(), b"\x89PNG");

        let raw = wire(&body, &stamp());
        let message = parsed(&raw);
        assert_eq!((message.subject(), message.parts.len()), (Some("Your order"), 5));
    }

    #[test]
    fn damage_and_newer_formats_are_errors() {
        let stored = body().to_stored();
        for length in 0..stored.len() {
            assert!(matches!(Body::from_stored(&stored[..length]), Err(Unreadable::Damaged)));
        }
        assert!(matches!(Body::from_stored(&[2, 0]), Err(Unreadable::Newer(2))));
        assert!(Body::from_stored(&stored).is_ok());
    }
}
