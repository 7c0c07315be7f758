//! Matching a part of a text in any letter case. Neither database folds case beyond ASCII for certain, so the pattern
//! spells out each letter's forms.

use std::collections::BTreeSet;

use super::Backend;

/// What people type for one another, besides a letter's capital and small form.
const ALIKE: [&str; 4] = ["еёЕЁ", "σςΣ", "iIıİ", " \u{a0}\u{202f}"];

fn forms(letter: char) -> BTreeSet<char> {
    let alike = ALIKE.iter().filter(|alike| alike.contains(letter)).flat_map(|alike| alike.chars());
    let mut forms = BTreeSet::from_iter(alike.chain([letter]));
    forms.extend(letter.to_lowercase().take(usize::from(letter.to_lowercase().len() == 1)));
    forms.extend(letter.to_uppercase().take(usize::from(letter.to_uppercase().len() == 1)));
    forms
}

impl Backend {
    /// The operator, and the pattern for its right side.
    pub(super) fn containing(self, text: &str) -> (&'static str, String) {
        let mut pattern = String::new();
        for letter in text.chars() {
            let forms = forms(letter);
            match self {
                Self::Sqlite if forms.len() > 1 || "*?[".contains(letter) => {
                    pattern.extend(['['].into_iter().chain(forms).chain([']']));
                }
                Self::Postgres if forms.len() > 1 => pattern.extend(['['].into_iter().chain(forms).chain([']'])),
                Self::Postgres if letter.is_ascii_punctuation() => pattern.extend(['\\', letter]),
                _ => pattern.push(letter),
            }
        }
        match self {
            Self::Sqlite => ("GLOB", format!("*{pattern}*")),
            Self::Postgres => ("~", pattern),
        }
    }
}
