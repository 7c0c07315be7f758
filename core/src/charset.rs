//! Turning bytes into text, for mail and for files.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use mail_parser::decoders::charsets::map::charset_decoder;

/// More text does not make the guess better.
pub const SAMPLE: usize = 64 * 1024;

/// `None` for a charset that is not known, and for UTF-8, which needs no converting.
pub fn decode(bytes: &[u8], charset: &str) -> Option<String> {
    charset_decoder(charset.as_bytes()).map(|decode| decode(bytes))
}

/// The charset of text that names none.
pub fn detect(sample: &[u8]) -> &'static Encoding {
    if is_utf8(sample) {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample[..sample.len().min(SAMPLE)], sample.len() <= SAMPLE);
    detector.guess(None, Utf8Detection::Deny)
}

/// A program that shortens text by bytes cuts a letter in two, and the rest is UTF-8 all the same.
pub fn is_utf8(bytes: &[u8]) -> bool {
    let (mut letters, mut faults) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        letters += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        faults += usize::from(!chunk.invalid().is_empty());
    }
    letters >= 2 * faults
}
