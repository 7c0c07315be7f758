//! Cuts a submitted message into header fields and parts, whether its lines end in CRLF, LF or CR.
//!
//! This works on the bytes themselves, which a tree of decoded parts would lose: signed content must stay exact.

use synapsea_core::charset;
use synapsea_core::mime::first_line;

use crate::message::Invalid;
use crate::message::body::MAX_HEADER_BYTES;
use crate::message::header::{Parameterized, has_prefix, is_name};

/// Joining the sections of RFC 2231 parameters takes mail-parser quadratic time.
const MAX_PARAMETERS: usize = 256;

/// A message or one of its parts (RFC 2045 §2.4).
pub struct Entity<'a> {
    /// Names, and values that are still folded.
    fields: Vec<(&'a str, &'a [u8])>,
    pub content: &'a [u8],
}

impl<'a> Entity<'a> {
    pub fn parse(raw: &'a [u8]) -> Result<Self, Invalid> {
        let mut fields = Vec::new();
        let mut rest = raw;
        loop {
            let (line, mut after) = first_line(rest);
            if line.is_empty() {
                return Ok(Self { fields, content: after });
            }
            // RFC 5322 §4.5 allows spaces before the colon. A line that is no field starts the content, as in Postfix.
            let colon = memchr::memchr(b':', line).unwrap_or(0);
            let Some(name) =
                str::from_utf8(line[..colon].trim_ascii_end()).ok().filter(|name| is_name(name.as_bytes()))
            else {
                return Ok(Self { fields, content: rest });
            };
            while let [b' ' | b'\t', ..] = after {
                after = first_line(after).1;
            }
            if raw.len() - after.len() > MAX_HEADER_BYTES {
                return Err(Invalid::new(
                    "headers",
                    "are over 64 KB, which receivers refuse; move the data into the body",
                ));
            }
            let value = &rest[colon + 1..rest.len() - after.len()];
            if has_prefix(name, "Content-") && memchr::memchr_iter(b';', value).count() > MAX_PARAMETERS {
                return Err(Invalid::new(name, format!("has over {MAX_PARAMETERS} parameters; shorten it")));
            }
            fields.push((name, value));
            rest = after;
        }
    }

    /// Every field, unfolded. Raw 8-bit text that is not UTF-8 is read in `charset`.
    pub fn fields(&self, charset: &str) -> impl Iterator<Item = (&'a str, String)> {
        self.fields.iter().map(move |&(name, value)| (name, unfolded(value, charset)))
    }

    pub fn raw_values(&self) -> impl Iterator<Item = &'a [u8]> {
        self.fields.iter().map(|&(_, value)| value)
    }

    pub fn get(&self, name: &str, charset: &str) -> Option<String> {
        self.fields.iter().find(|field| field.0.eq_ignore_ascii_case(name)).map(|field| unfolded(field.1, charset))
    }

    pub fn parameterized(&self, name: &str, charset: &str) -> Option<Parameterized> {
        Parameterized::parse(&self.get(name, charset)?)
    }
}

pub fn with_crlf(mut bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(bytes.len());
    while !bytes.is_empty() {
        let (line, rest) = first_line(bytes);
        out.extend_from_slice(line);
        if line.len() < bytes.len() {
            out.extend_from_slice(b"\r\n");
        }
        bytes = rest;
    }
    out
}

fn unfolded(value: &[u8], label: &str) -> String {
    // RFC 6532 makes raw 8-bit headers UTF-8, but older mailers use the charset of their text.
    let legacy = if charset::is_utf8(value) { None } else { charset::decode(value, label) };
    let text = legacy.map_or_else(|| String::from_utf8_lossy(value), Into::into);
    text.trim_ascii().replace(['\r', '\n'], "")
}

#[cfg(test)]
mod tests {
    use synapsea_core::mime;

    use super::*;

    #[test]
    fn every_kind_of_line_end_gives_the_same_entity() {
        let raw = "A : 1\n\t2\nB:\n\npreamble\n--b \n\none\n--bb\n\n--b\nC: 3\n\ntwo\n--b--\nepilogue\n--b\nno";
        for end in ["\r\n", "\n", "\r", "\r\r\n"] {
            let raw = raw.replace('\n', end);
            let entity = Entity::parse(raw.as_bytes()).unwrap();
            assert_eq!(entity.fields("").collect::<Vec<_>>(), [("A", "1\t2".into()), ("B", String::new())]);
            let parts: Vec<_> = mime::parts(entity.content, "b", mime::Delimiters::Strict).map(with_crlf).collect();
            assert_eq!(parts, [&b"\r\none\r\n--bb\r\n"[..], b"C: 3\r\n\r\ntwo"]);
        }
    }

    #[test]
    fn oversized_headers_are_refused() {
        let field_of = |raw: String| Entity::parse(raw.as_bytes()).err().unwrap().field;
        assert_eq!(field_of("A: 1\n".repeat(20_000)), "headers");
        assert_eq!(field_of(format!("Content-Type: a/b{}", ";n*1=a".repeat(300))), "Content-Type");
    }

    #[test]
    fn a_line_that_is_no_field_starts_the_content() {
        assert_eq!(Entity::parse(b"A: 1\nDear Anna: hello\n").unwrap().content, b"Dear Anna: hello\n");
    }
}
