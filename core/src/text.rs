//! Users' text inside our own messages.

use std::fmt::Write;

/// Room for any address that a person could have.
const MAX_QUOTED: usize = 160;

/// The start of a text, in quotes and as it was typed. Only what could not be seen, or would break the line, is spelled out.
pub fn quoted(text: &str) -> String {
    let mut shown = String::from('"');
    for c in text.chars().take(MAX_QUOTED) {
        if c.is_control() || is_invisible(c) || (c.is_whitespace() && c != ' ') {
            let _ = write!(shown, "{}", c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown + if text.chars().nth(MAX_QUOTED).is_some() { "\"…" } else { "\"" }
}

/// Soft hyphens, spaces without width, marks of direction and the byte order mark.
pub(crate) fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_be_seen_is_spelled_out() {
        assert_eq!(quoted("\"Ё\" <डाक्टर@a>"), "\"\"Ё\" <डाक्टर@a>\"");
        assert_eq!(quoted("a\u{200b}\u{a0}\r\n"), r#""a\u{200b}\u{a0}\r\n""#);
        assert!(quoted(&"я".repeat(1000)).ends_with("я\"…"));
    }
}
