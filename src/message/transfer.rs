//! Content transfer encodings (RFC 2045 §6): whatever goes in comes out as 7-bit lines that no relay needs to touch.

use std::borrow::Cow;

use encodify::{base64, qp};
use serde::{Deserialize, Serialize};

/// RFC 5322 §2.1.1, without the CRLF.
pub const MAX_LINE: usize = 998;

/// Stored by position: add variants at the end only.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    SevenBit,
    QuotedPrintable,
    Base64,
}

impl Encoding {
    /// The shortest encoding that can carry `text`, and the length of the result.
    pub fn for_text(text: &[u8]) -> (Self, usize) {
        if let Some(length) = seven_bit_length(text) {
            return (Self::SevenBit, length);
        }
        let in_base64 = base64::MIME.encoded_len(text.len() + bare_line_feeds(text).count());
        match qp::BODY.encoded_len_within(text, in_base64) {
            Some(length) => (Self::QuotedPrintable, length),
            None => (Self::Base64, in_base64),
        }
    }

    /// The last header of a part, and the blank line after it.
    pub fn header(self) -> &'static str {
        match self {
            Self::SevenBit => "Content-Transfer-Encoding: 7bit\r\n\r\n",
            Self::QuotedPrintable => "Content-Transfer-Encoding: quoted-printable\r\n\r\n",
            Self::Base64 => "Content-Transfer-Encoding: base64\r\n\r\n",
        }
    }

    pub fn decode(self, encoded: &[u8]) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::SevenBit => Some(encoded.into()),
            Self::QuotedPrintable => qp::BODY.decode(encoded).ok(),
            Self::Base64 => base64::MIME.decode(encoded).ok().map(Cow::Owned),
        }
    }
}

/// Ends a part's headers with the encoding that suits `text`, and writes the text in it, with CRLF line ends.
pub fn write_text(out: &mut Vec<u8>, text: &str) {
    let text = text.as_bytes();
    let (encoding, length) = Encoding::for_text(text);
    // The spare room is for the closing boundaries.
    out.reserve(length + 256);
    out.extend_from_slice(encoding.header().as_bytes());
    match encoding {
        Encoding::SevenBit => write_with_crlf(out, text),
        Encoding::QuotedPrintable => _ = qp::BODY.encode_append(text, out),
        Encoding::Base64 => {
            // RFC 2045 §6.8: text gets its canonical line ends before it is encoded.
            let mut canonical = Vec::with_capacity(length);
            write_with_crlf(&mut canonical, text);
            base64::MIME.encode_append(canonical, out);
        }
    }
}

/// Whether these very bytes can travel as they are (RFC 2045 §2.7).
pub fn is_seven_bit(bytes: &[u8]) -> bool {
    seven_bit_length(bytes) == Some(bytes.len())
}

/// The length of `text` with CRLF line ends, if those are all that it lacks to be 7-bit data.
fn seven_bit_length(text: &[u8]) -> Option<usize> {
    if !text.is_ascii() {
        return None;
    }
    let (mut line_start, mut length) = (0, text.len());
    for at in memchr::memchr3_iter(b'\n', b'\r', 0, text) {
        match text[at..] {
            _ if at - line_start > MAX_LINE => return None,
            [b'\r', b'\n', ..] => length -= 1,
            [b'\n', ..] => length += 1,
            _ => return None,
        }
        line_start = at + 1;
    }
    (text.len() - line_start <= MAX_LINE).then_some(length)
}

fn bare_line_feeds(text: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b'\n', text).filter(|&at| !text[..at].ends_with(b"\r"))
}

fn write_with_crlf(out: &mut Vec<u8>, text: &[u8]) {
    let mut written = 0;
    for at in bare_line_feeds(text) {
        out.extend_from_slice(&text[written..at]);
        out.push(b'\r');
        written = at;
    }
    out.extend_from_slice(&text[written..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_encoding_follows_the_text() {
        let of = |text: &str| Encoding::for_text(text.as_bytes()).0;
        assert_eq!(of(&format!("a\n{}\r\n", "x".repeat(998))), Encoding::SevenBit);
        assert_eq!(of(&"x".repeat(999)), Encoding::QuotedPrintable);
        assert_eq!(of("Thank you for the order, Zoë"), Encoding::QuotedPrintable);
        assert_eq!(of("Спасибо за покупку"), Encoding::Base64);
    }

    #[test]
    fn any_text_becomes_seven_bit_of_the_predicted_length_and_decodes_back() {
        let mut random = fastrand::Rng::with_seed(2);
        let long = "x".repeat(499);
        let pieces = ["a", " ", "\n", "\r\n", ".", "=", &long, "\t", "\r", "\0", "ё", "Спасибо за покупку"];
        for _ in 0..2000 {
            let kinds = random.usize(1..=pieces.len());
            let text: String = (0..random.usize(..12)).map(|_| pieces[random.usize(..kinds)]).collect();
            let (encoding, length) = Encoding::for_text(text.as_bytes());
            let mut out = Vec::new();
            write_text(&mut out, &text);
            let encoded = &out[encoding.header().len()..];
            assert!(is_seven_bit(encoded) && encoded.len() == length, "{text:?}");
            let canonical = text.replace("\r\n", "\n").replace('\n', "\r\n");
            assert_eq!(encoding.decode(encoded).unwrap(), canonical.as_bytes(), "{text:?}");
        }
    }
}
