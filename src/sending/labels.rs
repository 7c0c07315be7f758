//! The caller's own words about an email, which every event repeats. Their limits keep an event under 64 KB.

use serde_json::value::RawValue;

use crate::error::quoted;
use crate::message::Invalid;

const MAX_SUBJECT: usize = 1024;
const MAX_TAGS: usize = 2048;
const MAX_METADATA: usize = 4096;
const MAX_NESTING: usize = 32;
const MAX_LIST: usize = 100;

pub fn check_subject(subject: &str) -> Result<(), Invalid> {
    within("subject", subject.len(), MAX_SUBJECT)
}

pub fn check_tags(tags: &[String]) -> Result<(), Invalid> {
    if let Some(tag) = tags.iter().find(|tag| tag.is_empty() || tag.contains(char::is_control)) {
        return Err(Invalid::new("tags", format!("has {}; a tag is one line of text, not empty", quoted(tag))));
    }
    within("tags", tags.iter().map(String::len).sum(), MAX_TAGS)
}

pub fn check_list(list: &str) -> Result<(), Invalid> {
    if list.is_empty() || list == "*" || list.trim() != list || list.contains(char::is_control) {
        return Err(Invalid::new("list", "must be a name such as \"news\": one line, no spaces around it, and not *"));
    }
    within("list", list.len(), MAX_LIST)
}

/// The object without its white space. Keys keep their order and numbers their digits.
pub fn metadata(json: Option<&str>) -> Result<Box<RawValue>, Invalid> {
    let json = json.unwrap_or("{}");
    // Escapes and indentation do not count against the limit, but they do take room.
    within("metadata", json.len(), 16 * MAX_METADATA).or_else(|_| within("metadata", json.len(), MAX_METADATA))?;
    let not_an_object = |error| Invalid::new("metadata", format!("must be a JSON object: {error}"));
    let (compact, nesting) = compact(json);
    if nesting > MAX_NESTING {
        return Err(Invalid::new("metadata", format!("is nested {nesting} deep; the limit is {MAX_NESTING}")));
    }
    let object: serde_json::Map<_, _> = serde_json::from_str(json).map_err(not_an_object)?;
    within("metadata", serde_json::Value::Object(object).to_string().len().max(compact.len() / 4), MAX_METADATA)?;
    RawValue::from_string(compact).map_err(not_an_object)
}

/// JSON without white space between its tokens, and how deeply it is nested.
fn compact(json: &str) -> (String, usize) {
    let (mut in_string, mut escaped, mut depth, mut deepest) = (false, false, 0_usize, 0);
    let mut compact = json.to_owned();
    compact.retain(|c| {
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => in_string = !in_string,
            '{' | '[' if !in_string => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            '}' | ']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        in_string || !c.is_ascii_whitespace()
    });
    (compact, deepest)
}

pub(super) fn within(field: &str, size: usize, limit: usize) -> Result<(), Invalid> {
    if size <= limit {
        Ok(())
    } else {
        Err(Invalid::new(field, format!("takes {size} bytes as UTF-8; shorten it to {limit}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_loses_only_its_white_space() {
        let given = "{ \"z\": 1.10,\n \"a\": [\"x \\\" }\", 12345678901234567890123] }";
        assert_eq!(metadata(Some(given)).unwrap().get(), r#"{"z":1.10,"a":["x \" }",12345678901234567890123]}"#);
    }

    #[test]
    fn metadata_is_measured_as_utf8_however_it_is_escaped() {
        let of_letters = |count| metadata(Some(&format!(r#"{{"a":"{}"}}"#, r"\u044f".repeat(count))));
        assert!(of_letters(2044).is_ok());
        assert!(of_letters(2045).is_err());
        for wrong in ["[]", "null", "{", &format!(r#"{{"a":{}{}}}"#, "[".repeat(32), "]".repeat(32))] {
            assert_eq!(metadata(Some(wrong)).unwrap_err().field, "metadata", "{wrong}");
        }
    }
}
