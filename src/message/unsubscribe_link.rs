//! The placeholder that becomes each recipient's own unsubscribe link.

use std::borrow::Cow;

pub(super) const NAMES: [&str; 2] = ["UNSUBSCRIBE_URL", "RESEND_UNSUBSCRIBE_URL"];
/// A noncharacter, which Unicode keeps for a program's own use. No value of a variable keeps it.
pub(super) const MARK: char = '\u{fdd0}';
pub(super) const IN_A_TEMPLATE: &str = "{{{UNSUBSCRIBE_URL\u{fdd0}}}}";
/// Each grows tenfold in every copy.
pub(super) const MOST: usize = 100;

/// The spellings that an email's placeholders have.
#[derive(Debug, Clone, Copy)]
pub enum Placeholders {
    Written,
    /// In a template's output, any other spelling has come from a variable, and stays text.
    Rendered,
}

impl Placeholders {
    fn spellings(self) -> &'static [&'static str] {
        match self {
            // Tools that inline CSS encode the braces in a link.
            Self::Written => &[
                "{{{UNSUBSCRIBE_URL}}}",
                "{{{RESEND_UNSUBSCRIBE_URL}}}",
                "%7B%7B%7BUNSUBSCRIBE_URL%7D%7D%7D",
                "%7B%7B%7BRESEND_UNSUBSCRIBE_URL%7D%7D%7D",
            ],
            Self::Rendered => &[IN_A_TEMPLATE],
        }
    }

    pub(super) fn fill<'a>(self, mut text: Cow<'a, str>, url: &str) -> Cow<'a, str> {
        if is_in(&text) {
            for spelling in self.spellings() {
                text = text.replacen(spelling, url, MOST).into();
            }
        }
        text
    }

    pub(super) fn count_in(self, text: &str) -> usize {
        self.spellings().iter().map(|spelling| text.matches(spelling).count()).sum()
    }
}

/// Whether the text may have one, in any spelling.
pub(super) fn is_in(text: &str) -> bool {
    text.contains(NAMES[0])
}
