//! `Name: value` fields and addresses, found in text that need not be well formed.

use crate::reply::SmtpReply;

pub(super) struct Field {
    /// In lower case.
    pub name: String,
    /// Unfolded, and about as long as a quoted reply at most.
    pub value: String,
}

/// Every field in the text. Lines that are no field are passed over.
pub(super) fn all(text: &str) -> impl Iterator<Item = Field> {
    let mut lines = text.lines().peekable();
    std::iter::from_fn(move || {
        let (name, start) = lines.find_map(split)?;
        let mut value = start.trim().to_owned();
        // Servers paste a reply of several lines in without folding it.
        let continues = |line: &&str| {
            !line.trim().is_empty() && line.starts_with(|c: char| c == ' ' || c == '\t' || c.is_ascii_digit())
        };
        while let Some(line) = lines.next_if(continues) {
            value.push(' ');
            value.push_str(line.trim());
        }
        let value = value[..value.floor_char_boundary(SmtpReply::MAX_LENGTH)].trim().replace('\0', " ");
        Some(Field { name: name.to_ascii_lowercase(), value })
    })
}

pub(super) fn first(text: &str, name: &str) -> Option<String> {
    all(text).find(|field| field.name == name).map(|field| field.value)
}

/// The name and the rest of a line that starts a field.
fn split(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once(':')?;
    let name = name.trim();
    (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')).then_some((name, value))
}

/// A value without its type, such as `rfc822;` or `dns;` (RFC 3464 §2.1.2).
pub(super) fn untyped(value: &str) -> &str {
    match value.split_once(';') {
        Some((kind, rest)) if !kind.trim().contains([' ', '@']) => rest.trim(),
        _ => value,
    }
}

/// The first thing in the text that looks like an address.
pub(super) fn address(text: &str) -> Option<&str> {
    addresses(text).next()
}

pub(super) fn addresses(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c.is_control() || "<>()[]\",;:".contains(c))
        .filter_map(|word| word.split("...").next())
        .map(|word| word.trim_matches(['.', '\'']))
        .filter(|word| {
            word.len() <= crate::address::MAX_LENGTH
                && word.split_once('@').is_some_and(|(l, d)| !l.is_empty() && !d.is_empty())
        })
}
