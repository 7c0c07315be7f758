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
    pub fn parse(line: &'a str) -> Result<Self, Refusal> {
        let line = line.trim();
        let (verb, rest) = line.split_once([' ', '\t']).map_or((line, ""), |(verb, rest)| (verb, rest.trim_start()));
        let syntax = |usage: &str| Refusal::new(501, "5.5.4", format!("Syntax: {usage}"));
        Ok(match verb.to_ascii_uppercase().as_str() {
            "EHLO" => Self::Ehlo,
            "HELO" => Self::Helo,
            "STARTTLS" => Self::StartTls,
            "AUTH" => match rest.split_once([' ', '\t']) {
                Some((mechanism, response)) => Self::Auth { mechanism, response: Some(response.trim_start()) },
                None => Self::Auth { mechanism: rest, response: None },
            },
            "MAIL" => {
                let (sender, parameters) = path(rest, "FROM").ok_or_else(|| syntax("MAIL FROM:<one address>"))?;
                let size = parameters.split_whitespace().find_map(|parameter| after(parameter, "SIZE="));
                Self::Mail { sender, size: size.map_or(Ok(0), str::parse).map_err(|_| syntax("SIZE=<bytes>"))? }
            }
            "RCPT" => match path(rest, "TO") {
                Some((recipient, _)) if !recipient.is_empty() => Self::Rcpt(recipient),
                _ => return Err(syntax("RCPT TO:<one address>")),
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

/// The mailbox after `keyword`, with its name if the client gave one, and the parameters after that.
fn path<'a>(text: &'a str, keyword: &str) -> Option<(&'a str, &'a str)> {
    let text = after(text, keyword)?.trim_start().strip_prefix(':')?.trim_start();
    let first_word = text.split_whitespace().next()?;
    let is_bare = first_word.contains('@') && !first_word.contains(['<', '"']) && !text.contains(" <");
    let end = if is_bare { first_word.len() } else { end_of_brackets(text).unwrap_or(first_word.len()) };
    let (mut mailbox, parameters) = text.split_at(end);
    while let Some(inner) = mailbox.strip_prefix('<') {
        mailbox = inner.strip_suffix('>')?.trim();
    }
    // RFC 5321 §4.1.1.3: a source route is accepted and ignored.
    let mailbox = if mailbox.starts_with('@') { mailbox.split_once(':')?.1 } else { mailbox };
    // A second address would be taken for a parameter, and get no mail.
    let is_address = |word: &str| word.split('=').next().is_some_and(|keyword| keyword.contains('@'));
    (!parameters.split_whitespace().any(is_address)).then_some((mailbox, parameters))
}

/// Where the first `<`, and all those inside it, have been closed.
fn end_of_brackets(text: &str) -> Option<usize> {
    let (mut depth, mut is_quoted, mut is_escaped) = (0, false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_quoted = !is_quoted,
            b'<' if !is_quoted => depth += 1,
            b'>' if !is_quoted && depth <= 1 => return Some(at + 1),
            b'>' if !is_quoted => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_mailers_write_them() {
        for (line, sender, size) in [
            ("MAIL FROM:<>", "", 0),
            ("mail from: <a@a.test> body=8bitmime size=12 AUTH=<>", "a@a.test", 12),
            ("MAIL FROM:a@a.test SIZE=1 AUTH=<a@a.test>", "a@a.test", 1),
            ("MAIL\tFROM :<< a@a.test >>\tSIZE=2\r", "a@a.test", 2),
            ("MAIL FROM:<Анна И. <a@a.test>> SIZE=3", "Анна И. <a@a.test>", 3),
            (r#"MAIL FROM: "Shop, <Inc>" <a@a.test> SIZE=4"#, r#""Shop, <Inc>" <a@a.test>"#, 4),
            (r#"MAIL FROM:<"a> \"b"@a.test>"#, r#""a> \"b"@a.test"#, 0),
            ("MAIL FROM:<@x.test,@y.test:анна@пример.рф> SMTPUTF8", "анна@пример.рф", 0),
            ("MAIL FROM:root", "root", 0),
        ] {
            assert_eq!(Command::parse(line), Ok(Command::Mail { sender, size }), "{line}");
        }
        for line in [
            "MAIL",
            "MAIL FROM:",
            "MAIL FROM:<a",
            "MAIL ЯЯЯ",
            "MAIL FROM:<> SIZE=-1",
            "RCPT TO:<>",
            "RCPT TO:<a@a.test>,<b@a.test>",
            "RCPT TO:a@a.test b@a.test",
            "NOOP\rDATA",
        ] {
            assert!(Command::parse(line).is_err(), "{line}");
        }
    }
}
