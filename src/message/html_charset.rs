//! The charset that HTML names for itself. Some clients believe it before the header, so the two must agree.

use std::ops::Range;

use memchr::memmem;

const MAX_TAG: usize = 512;

pub fn declared(html: &[u8]) -> Option<&str> {
    str::from_utf8(&html[labels(html).next()?]).ok()
}

/// For HTML that goes out in UTF-8, whatever it was written in.
pub fn declaring_utf8(html: String) -> String {
    let (mut mended, mut copied) = (String::new(), 0);
    for label in labels(html.as_bytes()).filter(|label| !html[label.clone()].eq_ignore_ascii_case("utf-8")) {
        mended.extend([&html[copied..label.start], "utf-8"]);
        copied = label.end;
    }
    if copied == 0 { html } else { mended + &html[copied..] }
}

/// Where `<meta>` tags and an XML declaration name a charset. Those in comments count, since Outlook reads comments.
fn labels(html: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memchr::memchr_iter(b'<', html).filter_map(|at| {
        let name = html.get(at + 1..at + 5)?;
        let keyword: &[u8] = match name {
            _ if name.eq_ignore_ascii_case(b"meta") => b"charset",
            b"?xml" => b"encoding",
            _ => return None,
        };
        let rest = &html[at + 1..html.len().min(at + MAX_TAG)];
        let tag = rest[..memchr::memchr2(b'>', b'<', rest)?].to_ascii_lowercase();
        let label = label_after(&tag, keyword)?;
        Some(at + 1 + label.start..at + 1 + label.end)
    })
}

fn label_after(tag: &[u8], keyword: &[u8]) -> Option<Range<usize>> {
    memmem::find_iter(tag, keyword).find_map(|at| {
        let value = tag[at + keyword.len()..].trim_ascii_start().strip_prefix(b"=")?;
        let padding = value.iter().take_while(|byte| b" \t\r\n\"'".contains(byte)).count();
        let length = value[padding..].iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let start = tag.len() - value.len() + padding;
        Some(start..start + length.count()).filter(|label| !label.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_declaration_is_changed_and_no_other_text() {
        let html = |charset: &str| {
            format!(
                "<?xml version='1.0' encoding='{charset}'?><title>koi8-r</title><!-- {} -->\
                 <META HTTP-EQUIV=Content-Type CONTENT=\"text/html;\n CHARSET = {charset}\"><meta charset={charset}>\
                 <p>я charset=koi8-r<meta",
                "x".repeat(2000)
            )
        };
        assert_eq!(declared(html("KOI8-R").as_bytes()), Some("KOI8-R"));
        assert_eq!(declaring_utf8(html("koi8-r")), html("utf-8"));
        assert_eq!(declaring_utf8(html("UTF-8")), html("UTF-8"));
    }
}
