//! Dot-stuffing in both directions (RFC 5321 §4.5.2), the same however the bytes are cut into chunks.
//!
//! Only CRLF `.` CRLF ends a message, so a second one cannot be smuggled inside it.

use bytes::Bytes;

/// The pieces to write after DATA: the message with its leading dots doubled, then the final dot.
pub fn stuff(message: &[Bytes]) -> impl Iterator<Item = &[u8]> + Send {
    let mut chunks = message.iter();
    let (mut rest, mut at_line_start, mut has_ended): (&[u8], _, _) = (&[], true, false);
    std::iter::from_fn(move || {
        while rest.is_empty() {
            let Some(chunk) = chunks.next() else {
                let ending: &[u8] = if at_line_start { b".\r\n" } else { b"\r\n.\r\n" };
                return (!std::mem::replace(&mut has_ended, true)).then_some(ending);
            };
            rest = chunk;
        }
        if std::mem::take(&mut at_line_start) && rest.starts_with(b".") {
            return Some(b".");
        }
        let piece;
        (piece, rest) = rest.split_at(memchr::memmem::find(rest, b"\n.").map_or(rest.len(), |at| at + 1));
        at_line_start = piece.ends_with(b"\n");
        Some(piece)
    })
}

/// Where in its line an arriving message stands.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Unstuffer {
    #[default]
    LineStart,
    Dot,
    DotCr,
    Text,
    Cr,
    BareLf,
    BareLfDot,
    Ended,
}

impl Unstuffer {
    /// Moves `input` to `message` up to the final dot, and says how much of it that took.
    pub fn feed(&mut self, input: &[u8], message: &mut Vec<u8>) -> usize {
        let mut rest = input;
        while *self != Self::Ended
            && let Some(&byte) = rest.first()
        {
            let (taken, is_kept, next) = match (*self, byte) {
                (Self::LineStart, b'.') => (1, false, Self::Dot),
                (Self::Dot, b'\r') => (1, false, Self::DotCr),
                (Self::DotCr, b'\n') => (1, false, Self::Ended),
                (Self::DotCr, _) => {
                    message.push(b'\r');
                    (0, false, Self::Cr)
                }
                // Some old mailers double a dot after a bare LF and some do not, so only a double one loses a dot.
                (Self::BareLf, b'.') => (1, true, Self::BareLfDot),
                (Self::BareLfDot, b'.') => (1, false, Self::Text),
                (Self::Cr, b'\n') => (1, true, Self::LineStart),
                (_, b'\n') => (1, true, Self::BareLf),
                (_, b'\r') => (1, true, Self::Cr),
                _ => (memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len()), true, Self::Text),
            };
            if is_kept {
                message.extend_from_slice(&rest[..taken]);
            }
            (rest, *self) = (&rest[taken..], next);
        }
        input.len() - rest.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<Bytes> {
        let (mut rest, mut chunks) = (Bytes::copy_from_slice(bytes), Vec::new());
        while !rest.is_empty() {
            chunks.push(rest.split_to(random.usize(..=rest.len().min(5))));
        }
        chunks
    }

    #[test]
    fn any_message_survives_the_round_trip_however_it_is_cut() {
        let mut random = fastrand::Rng::with_seed(5321);
        for _ in 0..3000 {
            let lines = (0..random.usize(..6)).map(|_| [".", "..", "", ".a", "a.", "я"][random.usize(..6)]);
            let original: String = lines.flat_map(|line| [line, "\r\n"]).collect();
            let mut sent = stuff(&cut(original.as_bytes(), &mut random)).collect::<Vec<_>>().concat();
            let length = sent.len();
            sent.extend_from_slice(b"QUIT\r\n");

            let (mut state, mut received) = (Unstuffer::default(), Vec::new());
            let taken: usize = cut(&sent, &mut random).iter().map(|chunk| state.feed(chunk, &mut received)).sum();
            assert_eq!((state, taken, received), (Unstuffer::Ended, length, original.into_bytes()));
        }
    }

    #[test]
    fn no_look_alike_ends_the_message() {
        for fake in ["\n.\n", "\n.\r\n", "\r\n.\n", "\r.\r", "\r.\r\n", "\r\n.\r", "\r\n.\r\r\n", "\r\n\0.\r\n"] {
            let (mut state, mut received) = (Unstuffer::default(), Vec::new());
            state.feed(format!("a{fake}MAIL FROM:<x>\r\n.\r\n").as_bytes(), &mut received);
            assert!(received.ends_with(b"MAIL FROM:<x>\r\n") && state == Unstuffer::Ended, "{fake:?}");
        }
    }
}
