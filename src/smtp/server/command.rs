//! Reads a client's command line, forgiving what old mailers get wrong as long as the meaning is plain.

use super::Refusal;

#[derive(Debug, PartialEq, Eq)]
pub enum Command<'a> {
    Ehlo,
    Helo,
    StartTls,
    Auth {
        mechanism: &'a str,
        response: Option<&'a str>,
    },
    Mail {
        sender: &'a str,
        size: usize,
    },
    Rcpt(&'a str),
    Data,
    Rset,
    Noop,
    Vrfy,
    Quit,
    /// A browser or a scanner has come to the wrong port.
    Http,
}

impl<'a> Command<'a> {
    pub fn parse(line: &'a [u8]) -> Result<Self, Refusal> {
        let line = str::from_utf8(line).ok().filter(|line| !line.contains(char::is_control));
        let line = line.ok_or_else(|| Refusal::new(500, "5.5.2", "A command must be one line of UTF-8 text"))?.trim();
        let (verb, rest) = line.split_once(' ').map_or((line, ""), |(verb, rest)| (verb, rest.trim_start()));
        let syntax = |usage: &str| Refusal::new(501, "5.5.4", format!("Syntax: {usage}"));
        Ok(match verb.to_ascii_uppercase().as_str() {
            "EHLO" => Self::Ehlo,
            "HELO" => Self::Helo,
            "STARTTLS" => Self::StartTls,
            "AUTH" => match rest.split_once(' ') {
                Some((mechanism, response)) => Self::Auth { mechanism, response: Some(response) },
                None => Self::Auth { mechanism: rest, response: None },
            },
            "MAIL" => {
                let (sender, parameters) = path(rest, "FROM:").ok_or_else(|| syntax("MAIL FROM:<address>"))?;
                let size = parameters.split(' ').find_map(|parameter| after(parameter, "SIZE="));
                Self::Mail { sender, size: size.map_or(Ok(0), str::parse).map_err(|_| syntax("SIZE=<bytes>"))? }
            }
            "RCPT" => match path(rest, "TO:") {
                Some((recipient, _)) if !recipient.is_empty() => Self::Rcpt(recipient),
                _ => return Err(syntax("RCPT TO:<address>")),
            },
            "DATA" => Self::Data,
            "RSET" => Self::Rset,
            "NOOP" => Self::Noop,
            "VRFY" => Self::Vrfy,
            "QUIT" => Self::Quit,
            "GET" | "POST" | "PUT" | "HEAD" | "OPTIONS" | "CONNECT" => Self::Http,
            _ => return Err(Refusal::new(500, "5.5.1", "Unknown command")),
        })
    }
}

fn after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

/// The address after `keyword`, and the parameters after that.
fn path<'a>(text: &'a str, keyword: &str) -> Option<(&'a str, &'a str)> {
    let text = after(text, keyword)?.trim_start();
    let (address, parameters) = match text.strip_prefix('<') {
        Some(inner) => closing_bracket(inner).map(|at| (&inner[..at], &inner[at + 1..]))?,
        None if text.is_empty() => return None,
        None => text.split_once(' ').unwrap_or((text, "")),
    };
    // RFC 5321 §4.1.1.3: a source route is accepted and ignored.
    let address = if address.starts_with('@') { address.split_once(':')?.1 } else { address };
    // Over the 256 octets of §4.5.3.1.3, to leave room for a domain in UTF-8.
    (address.len() <= 320).then_some((address, parameters))
}

fn closing_bracket(text: &str) -> Option<usize> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    text.bytes().position(|byte| {
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        byte == b'>' && !is_quoted
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_mailers_write_them() {
        for (line, sender, size) in [
            ("MAIL FROM:<>", "", 0),
            ("mail from: <a@a.test> body=8bitmime size=12 AUTH=<>", "a@a.test", 12),
            ("MAIL FROM:a@a.test SIZE=1", "a@a.test", 1),
            (r#"MAIL FROM:<"a> \"b"@a.test>"#, r#""a> \"b"@a.test"#, 0),
            ("MAIL FROM:<@x.test,@y.test:анна@пример.рф> SMTPUTF8", "анна@пример.рф", 0),
        ] {
            assert_eq!(Command::parse(line.as_bytes()), Ok(Command::Mail { sender, size }));
        }
        for line in
            ["MAIL", "MAIL FROM:", "MAIL FROM:<a", "MAIL ЯЯЯ", "MAIL FROM:<> SIZE=-1", "RCPT TO:<>", "NOOP\rDATA"]
        {
            assert!(Command::parse(line.as_bytes()).is_err(), "{line}");
        }
    }
}
