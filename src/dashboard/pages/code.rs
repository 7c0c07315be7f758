//! Text that a page shows as code.

/// One word of a POSIX shell, whatever is in it.
pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// JSON for people: indented, with its escaped letters spelled out, and with its keys and numbers as they were.
pub(super) fn readable(json: &str) -> String {
    let (mut out, mut depth, mut rest) = (String::new(), 0_usize, json);
    while let Some(next) = rest.chars().next() {
        let mut length = next.len_utf8();
        let mut break_line = |out: &mut String, change| {
            depth = depth.saturating_add_signed(change);
            out.extend(["\n", &"  ".repeat(depth.min(16))]);
        };
        match next {
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let Some(Ok(text)) = strings.next() else { return json.to_owned() };
                length = strings.byte_offset();
                out.push_str(&serde_json::Value::from(text).to_string());
            }
            '{' | '[' if rest[1..].starts_with(['}', ']']) => {
                length = 2;
                out.push_str(&rest[..2]);
            }
            '{' | '[' | ',' => {
                out.push(next);
                break_line(&mut out, isize::from(next != ','));
            }
            '}' | ']' => {
                break_line(&mut out, -1);
                out.push(next);
            }
            ':' => out.push_str(": "),
            _ => out.extend(Some(next).filter(|next| !next.is_whitespace())),
        }
        rest = &rest[length..];
    }
    out
}
