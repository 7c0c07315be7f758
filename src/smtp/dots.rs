//! Dot-stuffing in both directions (RFC 5321 §4.5.2), the same however the bytes are cut into chunks.
//!
//! Only CRLF `.` CRLF ends a message, or the same with the bare LF that the client ends its commands with. So whatever a
//! client takes for text is text here too, and a second message cannot be smuggled inside it.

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

/// Takes the dots off a message as it arrives, and finds its end.
#[derive(Debug)]
pub struct Unstuffer {
    place: Place,
    ends_lines_with_lf: bool,
    doubtful_end: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Place {
    LineStart {
        after_crlf: bool,
    },
    /// The line so far is a dot and some CRs, which are held back.
    Dot {
        after_crlf: bool,
        returns: usize,
    },
    Text,
    Cr,
    Ended,
}

impl Unstuffer {
    pub fn new(ends_lines_with_lf: bool) -> Self {
        Self { place: Place::LineStart { after_crlf: true }, ends_lines_with_lf, doubtful_end: None }
    }

    pub fn has_ended(&self) -> bool {
        self.place == Place::Ended
    }

    /// If the last line was a lone dot with wrong line ends: the length of the message before it.
    pub fn doubtful_end(&self) -> Option<usize> {
        self.doubtful_end
    }

    /// Moves `input` to `message` up to the final dot, and says how much of it that took.
    pub fn feed(&mut self, input: &[u8], message: &mut Vec<u8>) -> usize {
        let mut rest = input;
        while !self.has_ended()
            && let Some(&byte) = rest.first()
        {
            self.doubtful_end = None;
            let (taken, is_kept, next) = match (self.place, byte) {
                (Place::LineStart { after_crlf }, b'.') => (1, false, Place::Dot { after_crlf, returns: 0 }),
                (Place::Dot { after_crlf, returns: returns @ 0..2 }, b'\r') => {
                    (1, false, Place::Dot { after_crlf, returns: returns + 1 })
                }
                (Place::Dot { after_crlf: true, returns: 1 }, b'\n') => (1, false, Place::Ended),
                (Place::Dot { returns: 0, .. }, b'\n') if self.ends_lines_with_lf => (1, false, Place::Ended),
                (Place::Dot { returns, .. }, b'\n') => {
                    self.doubtful_end = Some(message.len());
                    message.extend_from_slice(&b".\r\r"[..=returns]);
                    (1, true, Place::LineStart { after_crlf: returns > 0 })
                }
                (Place::Dot { after_crlf, returns }, _) => {
                    // Some old mailers double a dot after a bare LF and some do not, so only a double one loses a dot.
                    let is_stuffing = after_crlf || (returns == 0 && byte == b'.');
                    message.extend_from_slice(&b".\r\r"[usize::from(is_stuffing)..=returns]);
                    (0, false, Place::Text)
                }
                (place, b'\n') => (1, true, Place::LineStart { after_crlf: place == Place::Cr }),
                (_, b'\r') => (1, true, Place::Cr),
                _ => (memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len()), true, Place::Text),
            };
            if is_kept {
                message.extend_from_slice(&rest[..taken]);
            }
            (rest, self.place) = (&rest[taken..], next);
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

            let (mut state, mut received) = (Unstuffer::new(false), Vec::new());
            let taken: usize = cut(&sent, &mut random).iter().map(|chunk| state.feed(chunk, &mut received)).sum();
            assert_eq!((state.has_ended(), taken, received), (true, length, original.into_bytes()));
        }
    }

    #[test]
    fn no_look_alike_ends_the_message() {
        for fake in ["\n.\n", "\n.\r\n", "\r\n.\n", "\r.\r", "\r.\r\n", "\r\n.\r", "\r\n.\r\r\n", "\r\n\0.\r\n"] {
            let (mut state, mut received) = (Unstuffer::new(false), Vec::new());
            state.feed(format!("a{fake}MAIL FROM:<x>\r\n.\r\n").as_bytes(), &mut received);
            assert!(received.ends_with(b"MAIL FROM:<x>\r\n") && state.has_ended(), "{fake:?}");
        }
    }

    #[test]
    fn a_client_that_uses_bare_line_feeds_ends_the_message_with_them() {
        let (mut state, mut received) = (Unstuffer::new(true), Vec::new());
        state.feed(b"a\n..\n.b\n.\r\n", &mut received);
        assert_eq!((state.has_ended(), state.doubtful_end()), (false, Some("a\n.\n.b\n".len())));
        assert_eq!(state.feed(b"c\n.\nQUIT\n", &mut received), 4);
        assert_eq!((state.has_ended(), &received[..]), (true, &b"a\n.\n.b\n.\r\nc\n"[..]));
    }
}
