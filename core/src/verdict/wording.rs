//! Reduces a text to its words and finds phrases in them, in time linear in the text.
//!
//! Addresses, host names, paths and URLs never become words, so `no-such-user@spam.example` says nothing. Letter
//! case, punctuation, reply codes and [`FILLERS`] are ignored on both sides: `user does not exist` also finds
//! "User doesn't exist" and "user <anna@example.com> not exist".
//!
//! Phrases are separated by `;` or a line break, and are made of these terms:
//!
//! | term | stands for |
//! |---|---|
//! | `full\|exceeded` | one of these words |
//! | `block*`, `*満杯*` | a word that starts so, or holds this |
//! | `BOX` | any word for a mailbox, see [`BOX`] |
//! | `@`, `^`, `$` | an address, the start, the end |
//! | `_`, `!to` | any word, any word but this |
//! | `email?` | this term or nothing |
//! | `..` | up to five words |

use std::sync::OnceLock;

use crate::token::is_return_path;

/// Servers give the cause early, so the rest of a longer text is not read.
const MAX_TEXT: usize = 4 * 1024;
const MAX_GAP: usize = 5;

const FILLERS: [&str; 18] = [
    "a", "an", "the", "this", "that", "is", "are", "was", "were", "be", "been", "being", "has", "have", "had", "do",
    "does", "did",
];

const BOX: &str = "user|users|username|userid|mailbox|mailboxes|mbox|maildir|box|inbox|account|recipient|recipients|\
                   recipent|recepient|rcpt|addressee|address|addresses|alias|localpart|person|subscriber";

/// A text as the rules see it.
#[derive(Debug)]
pub(crate) struct Wording {
    words: Vec<String>,
    /// The most telling RFC 3463 code.
    code: Option<String>,
}

impl Wording {
    pub fn of(text: &str) -> Self {
        let text = text[..text.floor_char_boundary(MAX_TEXT)]
            .to_lowercase()
            .replace('’', "'")
            .replace('ё', "е")
            .replace("...", " ");
        let mut wording = Self { words: vec!["^".to_owned()], code: None };
        for chunk in text.split(|c: char| c.is_whitespace() || "<>()[]\",;。、，：「」（）".contains(c)) {
            if !chunk.contains("://") {
                for piece in chunk.split(':') {
                    wording.read(piece);
                }
            }
        }
        wording.words.push("$".to_owned());
        wording
    }

    fn read(&mut self, piece: &str) {
        let bare = piece.trim_matches(|c: char| !c.is_alphanumeric());
        if is_return_path(bare) {
            // A server that quotes it is talking about the sender.
            self.words.push("sender".to_owned());
        } else if bare.contains('@') {
            if self.words.last().is_some_and(|last| last != "@") {
                self.words.push("@".to_owned());
            }
        } else if let Some(code) = enhanced_code(bare) {
            if self.code.as_ref().is_none_or(|known| is_outranked(known, code)) {
                self.code = Some(code.to_owned());
            }
        } else if !piece.starts_with('/') && !is_host_name(bare) {
            let spelled_out =
                bare.replace("can't", "cannot").replace("cannot", "can not").replace("n't", " not").replace("'s", "");
            let words = spelled_out.split(|c: char| !c.is_alphanumeric());
            let is_telling = |word: &&str| !word.bytes().all(|byte| byte.is_ascii_digit()) && !FILLERS.contains(word);
            self.words.extend(words.filter(is_telling).map(str::to_owned));
        }
    }

    /// The enhanced code, such as `5.1.1`.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    pub fn says(&self, phrases: &Phrases) -> bool {
        let phrases = phrases.parsed.get_or_init(|| phrases.source.split([';', '\n']).filter_map(parse).collect());
        (0..self.words.len()).any(|start| phrases.iter().any(|phrase| starts_with(&self.words[start..], phrase)))
    }
}

/// The code in `5.1.1`, `550-5.1.1` or `550-'5.1.1`.
fn enhanced_code(piece: &str) -> Option<&str> {
    let (before, code) = piece.rsplit_once(['-', '\'', '#']).unwrap_or(("", piece));
    (crate::reply::is_enhanced_code(code) && !before.contains(char::is_alphabetic)).then_some(code)
}

/// A gateway puts a code of its own before the one that it quotes: a vague one, or 5.1.1 for any refusal.
fn is_outranked(first: &str, later: &str) -> bool {
    (first.ends_with(".0") || first == "5.1.1") && !later.ends_with(".0")
}

fn is_host_name(piece: &str) -> bool {
    // Exchange's causes only look like host names: RESOLVER.ADR.RecipNotFound.
    let exchange = ["resolver.adr.", "resolver.rst.", "storedrv.deliver", "smtpsend.dns.", "queue.expired"];
    piece.contains('.') && !exchange.iter().any(|start| piece.starts_with(start))
}

/// Phrases in the notation above, parsed when first needed.
#[derive(Debug)]
pub(crate) struct Phrases {
    source: &'static str,
    parsed: OnceLock<Vec<Vec<Term>>>,
}

impl Phrases {
    pub const fn new(source: &'static str) -> Self {
        Self { source, parsed: OnceLock::new() }
    }
}

#[derive(Debug)]
enum Term {
    Gap,
    Word { choices: Vec<Choice>, negated: bool, optional: bool },
}

#[derive(Debug)]
enum Choice {
    Exactly(&'static str),
    Starting(&'static str),
    Holding(&'static str),
}

impl Choice {
    fn parse(text: &'static str) -> Self {
        match text.strip_suffix('*') {
            Some(stem) => stem.strip_prefix('*').map_or(Self::Starting(stem), Self::Holding),
            None if text == "_" => Self::Starting(""),
            None => Self::Exactly(text),
        }
    }

    fn fits(&self, word: &str) -> bool {
        match *self {
            Self::Exactly(text) => word == text,
            Self::Starting(text) => word.starts_with(text),
            Self::Holding(text) => word.contains(text),
        }
    }
}

fn parse(phrase: &'static str) -> Option<Vec<Term>> {
    let term = |text: &'static str| {
        if text == ".." {
            return Term::Gap;
        }
        let choices = text.trim_matches(['!', '?']).split('|');
        let choices = choices.flat_map(|choice| if choice == "BOX" { BOX } else { choice }.split('|'));
        let choices = choices.map(Choice::parse).collect();
        Term::Word { choices, negated: text.starts_with('!'), optional: text.ends_with('?') }
    };
    let terms: Vec<_> = phrase.split_whitespace().filter(|text| !FILLERS.contains(text)).map(term).collect();
    (!terms.is_empty()).then_some(terms)
}

fn starts_with(words: &[String], phrase: &[Term]) -> bool {
    let Some((term, later_terms)) = phrase.split_first() else { return true };
    let Some((word, later_words)) = words.split_first() else { return false };
    match term {
        Term::Gap => (0..words.len().min(MAX_GAP + 1)).any(|skipped| starts_with(&words[skipped..], later_terms)),
        Term::Word { choices, negated, optional } => {
            (choices.iter().any(|choice| choice.fits(word)) != *negated && starts_with(later_words, later_terms))
                || (*optional && starts_with(words, later_terms))
                || (word == "@" && starts_with(later_words, phrase))
        }
    }
}
