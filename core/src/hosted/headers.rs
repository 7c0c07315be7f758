//! The headers that steer a relay. Only the route writes them: a caller's could add recipients, or hide our token.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::dialect::{Dialect, TOKEN_HEADER};
use crate::event::escape_non_ascii;

/// How the names start, in lower case. Those of relays whose events are not read are here too.
const STEERING: &[&str] = &[
    "x-smtpapi",
    "x-ses-",
    "x-mailgun-",
    "x-pm-",
    "x-mailin-",
    "x-sib-",
    "x-brevo-",
    "x-mj-",
    "x-mailjet-",
    "resend-",
    "x-resend-",
    "x-postbox-",
    "x-unisender",
    "x-unione",
    "x-msys-",
    "x-mc-",
];
/// Some relays send to whomever these name.
const FURTHER_RECIPIENTS: &[&str] =
    &["Bcc", "Resent-To", "Resent-Cc", "Resent-Bcc", "Apparently-To", "Envelope-To", "X-Envelope-To", "X-Receiver"];
/// They only sort mail into a relay's statistics and streams.
const HARMLESS: &[&str] = &["X-Mailgun-Tag", "X-PM-Tag", "X-PM-Message-Stream", "X-Mailin-Tag", "X-Mailjet-Campaign"];
/// The same among the keys of a header that holds JSON.
const HARMLESS_KEYS: [(&str, &str); 2] = [("X-SMTPAPI", "category"), ("X-UNISENDER-GO", "tags")];
/// With these two and ours, a header without spaces still fits in a line.
const MAX_CALLERS_VALUE: usize = 200;
pub const MAX_ROUTES_VALUE: usize = 400;

/// Whether a caller's header must not reach a relay as it is.
pub fn is_steering(name: &str) -> bool {
    let starts_with = |prefix: &&str| name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    STEERING.iter().any(starts_with) || is_among(name, FURTHER_RECIPIENTS) || name.eq_ignore_ascii_case(TOKEN_HEADER)
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|other| other.eq_ignore_ascii_case(name))
}

/// What is harmless of the caller's steering headers, then the route's, then the dialect's. A later one wins.
pub fn for_relay<'a>(
    callers: impl Iterator<Item = (&'a str, String)>,
    routes: &'a BTreeMap<String, String>,
    dialect: Option<&Dialect>,
    token: &str,
) -> Vec<(&'a str, String)> {
    let mut headers: Vec<(&str, String)> = Vec::new();
    for (name, value) in callers {
        let is_repeated = headers.iter().any(|(known, _)| known.eq_ignore_ascii_case(name));
        if !is_repeated || name.eq_ignore_ascii_case("X-Mailgun-Tag") {
            headers.extend(harmless_part(name, value).map(|value| (name, value)));
        }
    }
    let ours = dialect.map(|dialect| (dialect.headers)(token)).unwrap_or_default();
    for (name, value) in routes.iter().map(|(name, value)| (name.as_str(), value.clone())).chain(ours) {
        let earlier = headers.extract_if(.., |(known, _)| known.eq_ignore_ascii_case(name)).last();
        headers.push((name, earlier.and_then(|(_, earlier)| joined(name, &earlier, &value)).unwrap_or(value)));
    }
    headers
}

fn harmless_part(name: &str, value: String) -> Option<String> {
    let part = if is_among(name, HARMLESS) {
        value
    } else {
        let (_, key) = HARMLESS_KEYS.into_iter().find(|(header, _)| header.eq_ignore_ascii_case(name))?;
        escape_non_ascii(json!({key: serde_json::from_str::<Value>(&value).ok()?.get(key)?}).to_string())
    };
    (part.len() <= MAX_CALLERS_VALUE).then_some(part)
}

/// `None` if the header holds a single value.
fn joined(name: &str, earlier: &str, later: &str) -> Option<String> {
    if name.eq_ignore_ascii_case("X-SES-MESSAGE-TAGS") {
        return Some(format!("{earlier}, {later}"));
    }
    let mut object = serde_json::from_str(earlier).ok().filter(Value::is_object)?;
    merge(&mut object, serde_json::from_str(later).ok()?);
    Some(escape_non_ascii(object.to_string()))
}

fn merge(earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Object(earlier), Value::Object(later)) => {
            for (key, value) in later {
                merge(earlier.entry(key).or_insert(Value::Null), value);
            }
        }
        (earlier, later) => *earlier = later,
    }
}
