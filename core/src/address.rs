//! Email addresses, and the one place that decides whether two spellings name the same mailbox.
//!
//! Whatever parses here holds no control character, so it is safe in an SMTP command and in a header. Beyond that, only
//! what must be a slip is refused: real mailboxes break the grammar, and their own server is the judge.

use std::fmt;

use crate::text::is_invisible;

/// Twice what RFC 5321 §4.5.3.1.3 makes every server take, and still within a command line.
pub const MAX_LENGTH: usize = 500;
const MAX_NAME: usize = 256;

/// Why a text is not an address. The message continues a sentence that starts with the text itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AddressError {
    #[error("has no @; write name@example.com or Name <name@example.com>")]
    NoAt,
    #[error("holds a line break or another control character")]
    ControlCharacter,
    #[error("has an invalid part before the @")]
    LocalPart,
    #[error("has an invalid domain name")]
    Domain,
    #[error("is too long: an address may have {MAX_LENGTH} bytes, and its name {MAX_NAME} characters")]
    TooLong,
    #[error("holds more than one address; give each its own array item")]
    Several,
}

/// A domain name in lower-case ASCII, with internationalised labels as punycode.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DomainName(String);

impl DomainName {
    pub fn parse(text: &str) -> Result<Self, AddressError> {
        use idna::uts46::{AsciiDenyList, DnsLength, Hyphens, Uts46};

        // STD 3, but for the underscore, which some hosts that take mail have in their names.
        const DENIED: AsciiDenyList = AsciiDenyList::new(true, "!\"#$%&'()*+,/:;<=>?@[\\]^`{|}~");
        let ascii = Uts46::new()
            .to_ascii(text.as_bytes(), DENIED, Hyphens::CheckFirstLast, DnsLength::Verify)
            .map_err(|_| AddressError::Domain)?;
        // A lone label is a typo (`anna@gmail`), and a numeric ending is an IP address.
        match ascii.rsplit_once('.') {
            Some((_, last)) if !last.bytes().all(|byte| byte.is_ascii_digit()) => Ok(Self(ascii.into_owned())),
            _ => Err(AddressError::Domain),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name as people write it: `пример.рф` for `xn--e1afmkfd.xn--p1ai`.
    pub fn to_unicode(&self) -> String {
        idna::domain_to_unicode(&self.0).0
    }
}

impl std::str::FromStr for DomainName {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        Self::parse(text)
    }
}

impl fmt::Display for DomainName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The part of a host's name that someone has registered: `shop.co.uk` of `mx.shop.co.uk`.
// The list of suffixes is 700 KB of code, which would be copied into every caller.
#[inline(never)]
pub fn registrable_domain(name: &str) -> Option<&str> {
    psl::domain_str(name)
}

/// A bare address. It displays as it was spelled.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    spelled: String,
    at: usize,
    domain: DomainName,
}

/// Mail to this domain never leaves the process, and its addresses are never stop-listed.
pub const SIMULATOR_DOMAIN: &str = "simulator.test";

impl Address {
    pub fn is_simulated(&self) -> bool {
        self.domain().as_str() == SIMULATOR_DOMAIN
    }

    pub fn parse(text: &str) -> Result<Self, AddressError> {
        if text.chars().any(char::is_control) {
            return Err(AddressError::ControlCharacter);
        }
        let spelled = text.trim();
        let (local, domain) = spelled.rsplit_once('@').ok_or(AddressError::NoAt)?;
        if !is_bare_local_part(local) && !is_quoted_string(local) {
            let is_list = local.contains('@') && local.contains([',', ';', ' ']);
            return Err(if is_list { AddressError::Several } else { AddressError::LocalPart });
        }
        // The spelled length is bounded too, because IDNA drops invisible characters in any number.
        if spelled.len() > MAX_LENGTH {
            return Err(AddressError::TooLong);
        }
        let domain = DomainName::parse(domain.strip_suffix('.').unwrap_or(domain))?;
        let address = Self { spelled: spelled.to_owned(), at: local.len(), domain };
        if address.on_the_wire().len() > MAX_LENGTH {
            return Err(AddressError::TooLong);
        }
        Ok(address)
    }

    pub fn as_str(&self) -> &str {
        &self.spelled
    }

    pub fn local_part(&self) -> &str {
        &self.spelled[..self.at]
    }

    pub fn domain(&self) -> &DomainName {
        &self.domain
    }

    /// The form for SMTP and headers: the domain in ASCII, and the local part as spelled, in quotes if its dots need them.
    pub fn on_the_wire(&self) -> String {
        let local = self.local_part();
        let needs_quotes = !local.starts_with('"') && local.split('.').any(str::is_empty);
        let quote = if needs_quotes { "\"" } else { "" };
        format!("{quote}{local}{quote}@{}", self.domain)
    }

    /// What the stop-list compares. Letter case and the domain's spelling are ignored; dots and `+` parts count.
    pub fn key(&self) -> String {
        self.on_the_wire().to_lowercase()
    }
}

impl std::str::FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        Self::parse(text)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled)
    }
}

/// RFC 5322 §3.2.3 and RFC 6531, with dots anywhere: Mail.ru and Docomo have given out such names.
fn is_bare_local_part(text: &str) -> bool {
    // These come from pasting, or from a wrong charset.
    let is_accident = |c: char| is_invisible(c) || c.is_whitespace() || "«»“”„‘’‹›，；：＜＞（）\u{fffd}".contains(c);
    let is_allowed = |c: char| match c {
        // Persian and Indic scripts spell with the two joiners.
        '\u{200c}' | '\u{200d}' => text.chars().any(|other| other.is_alphabetic() && !other.is_ascii()),
        _ if c.is_ascii() => c.is_ascii_alphanumeric() || ".!#$%&'*+-/=?^_`{|}~".contains(c),
        _ => !is_accident(c),
    };
    text.chars().all(is_allowed) && text.contains(|c| c != '.')
}

fn is_quoted_string(text: &str) -> bool {
    unquote(text).is_some_and(|inner| !inner.is_empty() && !inner.contains(['<', '>']))
}

/// The content of `"…"`, if the whole text is one quoted string.
fn unquote(text: &str) -> Option<String> {
    let mut inner = text.strip_prefix('"')?.strip_suffix('"')?.chars();
    let mut content = String::new();
    while let Some(c) = inner.next() {
        content.push(match c {
            '"' => return None,
            '\\' => inner.next()?,
            _ => c,
        });
    }
    Some(content)
}

/// An address with an optional display name: `Анна <anna@example.com>`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mailbox {
    pub name: Option<String>,
    pub address: Address,
}

impl Mailbox {
    /// Reads what applications really pass: the name is plain Unicode, quoted or not, commas and all.
    pub fn parse(text: &str) -> Result<Self, AddressError> {
        if text.chars().any(char::is_control) {
            return Err(AddressError::ControlCharacter);
        }
        let text = text.trim();
        let in_brackets = text.strip_suffix('>').and_then(|rest| rest.rsplit_once('<'));
        // The older form: `anna@example.com (Anna)`.
        let in_comment = || text.strip_suffix(')')?.split_once('(').map(|(address, name)| (name, address));
        let Some((name, address)) = in_brackets.or_else(in_comment) else {
            return Ok(Self { name: None, address: Address::parse(text)? });
        };
        let name = name.trim();
        let name = match unquote(name) {
            Some(quoted) => quoted,
            None if name.contains('@') && name.contains([',', ';', '>']) => return Err(AddressError::Several),
            None => name.to_owned(),
        };
        if name.chars().count() > MAX_NAME {
            return Err(AddressError::TooLong);
        }
        Ok(Self { name: (!name.is_empty()).then_some(name), address: Address::parse(address)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_ignores_case_and_the_spelling_of_the_domain_only() {
        let key = |text| Address::parse(text).unwrap().key();
        assert_eq!(key("Anna@Пример.РФ"), key("anna@xn--e1afmkfd.xn--p1ai"));
        assert_ne!(key("an.na@a.test"), key("anna@a.test"));
        assert_ne!(key("anna+shop@a.test"), key("anna@a.test"));
    }

    #[test]
    fn the_wire_form_keeps_the_local_part_and_encodes_the_domain() {
        let address = Address::parse(" Anna@пример.рф ").unwrap();
        assert_eq!(address.as_str(), "Anna@пример.рф");
        assert_eq!(address.on_the_wire(), "Anna@xn--e1afmkfd.xn--p1ai");
    }

    #[test]
    fn what_real_servers_take_is_an_address() {
        let long = format!("{}@a.test", "a".repeat(300));
        for (text, on_the_wire) in [
            ("olga.@a.test", r#""olga."@a.test"#),
            ("ken..77@a.test", r#""ken..77"@a.test"#),
            (r#"".ivan"@a.test"#, r#"".ivan"@a.test"#),
            ("anna@mail_host.a.test.", "anna@mail_host.a.test"),
            ("डाक्टर@a.test", "डाक्टर@a.test"),
            ("и\u{306}од@a.test", "и\u{306}од@a.test"),
            ("نامه\u{200c}ها@a.test", "نامه\u{200c}ها@a.test"),
            (&long, &long),
        ] {
            let address = Address::parse(text).unwrap();
            assert_eq!((address.as_str(), &*address.on_the_wire()), (text, on_the_wire));
            assert_eq!(Address::parse(on_the_wire).unwrap().key(), address.key());
        }
    }

    #[test]
    fn names_are_read_quoted_or_bare() {
        for (text, name) in [
            (r#""ООО «Ёлка», отдел \"А\"" <a@a.test>"#, Some(r#"ООО «Ёлка», отдел "А""#)),
            (r#"ООО "Ёлка", заказы <a@a.test>"#, Some(r#"ООО "Ёлка", заказы"#)),
            ("a@a.test <a@a.test>", Some("a@a.test")),
            ("<a@a.test>", None),
            ("a@a.test (Cron Daemon)", Some("Cron Daemon")),
        ] {
            assert_eq!(Mailbox::parse(text).unwrap().name.as_deref(), name);
        }
    }

    #[test]
    fn each_fault_is_named() {
        for (text, error) in [
            ("not an address", AddressError::NoAt),
            ("a@a.test\r\nBcc: b@b.test", AddressError::ControlCharacter),
            ("..@a.test", AddressError::LocalPart),
            ("a\u{200d}b@a.test", AddressError::LocalPart),
            ("«a@a.test", AddressError::LocalPart),
            ("a\u{200b}@a.test", AddressError::LocalPart),
            ("a@gmail", AddressError::Domain),
            ("a@127.0.0.1", AddressError::Domain),
            ("a@a.test..", AddressError::Domain),
            ("a@a.test, b@b.test", AddressError::Several),
            ("A <a@a.test>, B <b@b.test>", AddressError::Several),
            (&format!("{}@a.test", "a".repeat(MAX_LENGTH)), AddressError::TooLong),
        ] {
            assert_eq!(Mailbox::parse(text), Err(error), "{text}");
        }
    }

    #[test]
    fn the_quotes_that_an_address_gets_count_towards_its_length() {
        let of_length = |length: usize| Address::parse(&format!("{}.@a.test", "x".repeat(length - 8)));
        assert!(Address::parse(&of_length(MAX_LENGTH - 2).unwrap().on_the_wire()).is_ok());
        assert_eq!(of_length(MAX_LENGTH - 1), Err(AddressError::TooLong));
    }
}
