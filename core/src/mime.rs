//! What submitted messages and reports share: lines and multiparts.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delimiters {
    Strict,
    /// As in real bounces: they may be indented, and more parts may follow the closing one.
    Lenient,
}

/// A line without its end, and what follows it.
pub fn first_line(bytes: &[u8]) -> (&[u8], &[u8]) {
    let (line, rest) = bytes.split_at(memchr::memchr2(b'\r', b'\n', bytes).unwrap_or(bytes.len()));
    // CR CR LF is what a mailer makes of CRLF when it turns every LF into CRLF.
    let ends: [&[u8]; 4] = [b"\r\n", b"\n", b"\r\r\n", b"\r"];
    (line, ends.iter().find_map(|end| rest.strip_prefix(*end)).unwrap_or(rest))
}

/// The parts between `boundary` lines (RFC 2046 §5.1.1). A missing closing delimiter is forgiven.
pub fn parts<'a>(
    content: &'a [u8],
    boundary: &str,
    delimiters: Delimiters,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let delimiter = format!("--{boundary}");
    let (mut unread, mut start, mut end) = (content, None, 0);
    std::iter::from_fn(move || {
        while !unread.is_empty() {
            let (line_start, (line, after)) = (content.len() - unread.len(), first_line(unread));
            unread = after;
            let text = if delimiters == Delimiters::Lenient { line.trim_ascii() } else { line.trim_ascii_end() };
            let Some(tail @ (b"" | b"--")) = text.strip_prefix(delimiter.as_bytes()) else {
                end = line_start + line.len();
                continue;
            };
            // The line end before a delimiter belongs to the delimiter.
            let part = start.map(|start| &content[start..end.max(start)]);
            start = (tail.is_empty() && !after.is_empty()).then_some(content.len() - after.len());
            if !tail.is_empty() && delimiters == Delimiters::Strict {
                unread = &[];
            }
            if part.is_some() {
                return part;
            }
        }
        start.take().map(|start| &content[start..])
    })
}
