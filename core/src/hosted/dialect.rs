//! What there is to know about one hosted relay.

use aws_lc_rs::constant_time;
use encodify::base64::STANDARD as BASE64;
use serde_json::Value;

use super::report::RelayReport;

/// The key under which a relay keeps our token among a message's metadata.
pub(super) const TOKEN_KEY: &str = "synapsea";
/// Carries the token through relays that give a message's headers back.
pub(super) const TOKEN_HEADER: &str = "X-Synapsea-Copy";

pub struct Dialect {
    /// As its owner writes it.
    pub title: &'static str,
    pub(super) runs: fn(host: &str) -> bool,
    pub spf_include: &'static str,
    pub rewriting: Rewriting,
    /// Whether it sends to everyone in `To` and `Cc`, and not just to the envelope's recipient.
    pub reads_recipients_from_headers: bool,
    /// Those that bring the token back in its events, and turn its tracking off.
    pub(super) headers: fn(token: &str) -> Vec<(&'static str, String)>,
    /// Whether its 250 ends in the id that its events have.
    pub(super) answers_with_an_id: bool,
    /// Gives what a post says about the fate of messages. For SES it takes what is inside SNS's envelope.
    pub read: fn(&Value) -> Vec<RelayReport>,
    pub proof: Proof,
}

/// What a relay changes in a message, and so what is left for our DKIM signature to cover.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rewriting {
    Nothing,
    /// `Message-ID`, `Date` and the headers for lists and feedback.
    Headers,
    Body,
}

/// How a post shows that it comes from the relay.
#[derive(Clone, Copy)]
pub enum Proof {
    /// Basic credentials or a bearer token.
    Password,
    Signature {
        /// Continues "it must be".
        key_form: &'static str,
        is_key: fn(&str) -> bool,
        verify: fn(&Post<'_>, key: &str) -> Option<()>,
    },
    /// See [`super::sns`].
    Sns,
}

pub struct Post<'a> {
    /// By a name in lower case.
    pub header: &'a dyn Fn(&str) -> Option<&'a str>,
    pub body: &'a [u8],
    pub json: &'a Value,
}

impl Post<'_> {
    /// `password` is `user:password`, or a token.
    pub fn has_password(&self, password: &str) -> bool {
        let Some((scheme, given)) = (self.header)("authorization").and_then(|value| value.split_once(' ')) else {
            return false;
        };
        let given = if scheme.eq_ignore_ascii_case("basic") {
            BASE64.decode(given.trim()).unwrap_or_default()
        } else {
            given.trim().into()
        };
        are_equal(&given, password.as_bytes()).is_some()
    }
}

impl Dialect {
    /// The relay's own name for a message, from its answer to it.
    pub fn id_in<'a>(&self, reply: &'a str) -> Option<&'a str> {
        let last_word = reply.split_whitespace().skip(1).last().filter(|_| self.answers_with_an_id)?;
        let id = last_word.trim_matches(['<', '>']);
        // A shorter word is no id, but the end of a plain "250 OK" or "250 Accepted".
        (10..=255).contains(&id.len()).then_some(id)
    }
}

pub(super) fn is_under(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// In constant time.
pub(super) fn are_equal(one: &[u8], other: &[u8]) -> Option<()> {
    constant_time::verify_slices_are_equal(one, other).ok()
}
