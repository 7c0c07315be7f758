//! Header fields that read back as the text that went in: folded, 7-bit, and never holding a line break of the caller's.
//!
//! Only a non-ASCII local part of an address stays raw UTF-8 (RFC 6532), because it has no other form.

use encodify::{Fold, rfc2047};
use mail_builder::headers::Header;
use mail_builder::headers::content_type::ContentType;
use mail_parser::parsers::MessageStream;
use serde::{Deserialize, Serialize};
use synapsea_core::address::{Address, MAX_LENGTH, Mailbox};
use synapsea_core::charset;

use super::links::location;
use super::transfer::MAX_LINE;

/// RFC 2047 §2 allows 76 columns on a line with encoded words, and 75 for one word, which then holds 45 bytes.
const WIDTH: usize = 76;
const BYTES_PER_WORD: usize = 45;

const ADDRESS_FIELDS: &[&str] = &[
    "To",
    "Cc",
    "Reply-To",
    "Sender",
    "Resent-From",
    "Resent-Sender",
    "Resent-To",
    "Resent-Cc",
    "Disposition-Notification-To",
    "Return-Receipt-To",
    "Errors-To",
    "Mail-Followup-To",
];
const URL_FIELDS: &[&str] =
    &["List-Unsubscribe", "List-Subscribe", "List-Help", "List-Post", "List-Owner", "List-Archive"];
const ID_FIELDS: &[&str] = &["In-Reply-To", "References"];

/// Fields that a message may have only once (RFC 5322 §3.6, RFC 2919, RFC 8058). Gmail refuses mail that repeats one.
pub const SINGLE_FIELDS: &[&str] =
    &["Date", "Subject", "Sender", "In-Reply-To", "References", "List-Id", "List-Unsubscribe", "List-Unsubscribe-Post"];

pub fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|other| other.eq_ignore_ascii_case(name))
}

pub fn has_prefix(name: &str, prefix: &str) -> bool {
    name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

/// RFC 5322 §3.6.8, and short enough to leave room for a value.
pub fn is_name(name: &[u8]) -> bool {
    (1..=WIDTH).contains(&name.len()) && name.iter().all(|&byte| byte.is_ascii_graphic() && byte != b':')
}

fn is_printable(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t'))
}

/// One whole field as it goes on the wire, without the final CRLF.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field(String);

impl Field {
    fn named(name: &str) -> Self {
        let mut line = String::with_capacity(WIDTH);
        line.push_str(name);
        line.push(':');
        Self(line)
    }

    /// `value` as it is, folded at its own spaces. `None` if it is not printable ASCII or a word is too long for a line.
    pub fn ascii(name: &str, value: &str) -> Option<Self> {
        let mut field = Self::named(name);
        field.push_words(value.trim_ascii());
        (is_printable(value) && field.0.lines().all(|line| line.len() <= MAX_LINE)).then_some(field)
    }

    /// Any text, such as a subject. Even text that looks like an encoded word reads back unchanged.
    pub fn text(name: &str, text: &str) -> Self {
        let survives_as_is = !text.contains("=?") && text.trim_ascii() == text;
        survives_as_is.then(|| Self::ascii(name, text)).flatten().unwrap_or_else(|| {
            // The whole text is encoded, spaces included, because readers drop the spaces between encoded words.
            let mut field = Self::named(name);
            field.0.push(' ');
            rfc2047::B.encode_words("utf-8", text, &mut field.0.len(), Fold::HEADER, &mut field.0);
            field
        })
    }

    /// Display names with their addresses, which the caller has checked for control characters.
    pub fn mailboxes<'a>(name: &str, mailboxes: impl IntoIterator<Item = (Option<&'a str>, String)>) -> Self {
        let mut field = Self::named(name);
        for (position, (display_name, address)) in mailboxes.into_iter().enumerate() {
            if position > 0 {
                field.0.push(',');
            }
            match display_name {
                Some(display_name) => {
                    field.push_phrase(display_name);
                    field.push_word(&format!("<{address}>"));
                }
                None => field.push_word(&address),
            }
        }
        if field.0.len() == name.len() + 1 {
            field.push_word("undisclosed-recipients:;");
        }
        field
    }

    /// `Content-Type` or `Content-Disposition`. Long and non-ASCII parameters follow RFC 2231.
    pub fn with_parameters(name: &str, value: &str, parameters: &[(&str, &str)]) -> Self {
        // Outlook and others that predate RFC 2231 look for encoded words in `name`, which RFC 2047 §5 never allowed.
        let is_fallback = |(key, text): &&(&str, &str)| *key == "name" && !(is_printable(text) && text.len() <= WIDTH);
        let regular = parameters.iter().filter(|parameter| !is_fallback(parameter));
        let mut line = format!("{name}: ").into_bytes();
        regular
            .fold(ContentType::new(value), |header, &(key, text)| header.attribute(key, text))
            .write_header(&mut line, name.len() + 2);
        let mut line = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
        if let Some((_, text)) = parameters.iter().find(is_fallback) {
            line.push_str(";\r\n name=\"");
            rfc2047::B.encode_words("utf-8", text, &mut " name=\"".len(), Fold::HEADER, &mut line);
            line.push('"');
        }
        Self(line)
    }

    /// A field in the caller's own syntax: untouched if it can be, and otherwise encoded as its name requires.
    /// `None` if no encoding keeps its meaning.
    pub fn foreign(name: &str, value: &str) -> Option<Self> {
        if let Some(field) = Self::ascii(name, value) {
            Some(field)
        } else if is_among(name, ADDRESS_FIELDS) {
            let found = parse_mailboxes(value);
            let on_the_wire = found.iter().map(|(display_name, address)| {
                // An address that we could not send to, such as `root@localhost`, may still be shown.
                let is_harmless = address.len() <= MAX_LENGTH && address.bytes().all(|byte| byte.is_ascii_graphic());
                let address = if is_harmless { address.clone() } else { Address::parse(address).ok()?.on_the_wire() };
                Some((display_name.as_deref(), address))
            });
            Some(Self::mailboxes(name, on_the_wire.collect::<Option<Vec<_>>>()?))
        } else if is_among(name, URL_FIELDS) {
            let urls = value.split('<').filter_map(|item| item.split_once('>'));
            let urls: Vec<_> = urls.map(|(url, _)| format!("<{}>", location(url))).collect();
            Self::ascii(name, &urls.join(", ")).filter(|_| !urls.is_empty())
        } else if is_among(name, ID_FIELDS) {
            Self::ascii(name, &value.replace("><", "> <"))
        } else if name.eq_ignore_ascii_case("List-Id") {
            let (description, id) = value.trim().strip_suffix('>')?.rsplit_once('<')?;
            let description = decode_words(description.trim().trim_matches('"'));
            (is_printable(id) && id.len() <= 255).then(|| Self::mailboxes(name, [(Some(&*description), id.into())]))
        } else {
            Some(Self::text(name, &decode_words(value)))
        }
    }

    pub fn is(&self, name: &str) -> bool {
        has_prefix(&self.0, name) && self.0.as_bytes().get(name.len()) == Some(&b':')
    }

    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(name, _)| name)
    }

    /// Unfolded.
    pub fn value(&self) -> String {
        self.0.split_once(':').map_or("", |(_, value)| value).replace("\r\n", "").trim().to_owned()
    }

    pub fn size(&self) -> usize {
        self.0.len() + 2
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0.as_bytes());
        out.extend_from_slice(b"\r\n");
    }

    /// Adds a space and `word`, on a new line if need be. The first word stays by the name, where all readers find it.
    fn push_word(&mut self, word: &str) {
        let recent = &self.0.as_bytes()[self.0.len().saturating_sub(WIDTH)..];
        let column = recent.iter().rev().take_while(|&&byte| byte != b'\n').count();
        // One column is kept for a comma. A line of only white space would end the headers for some readers.
        if column + word.len() + 2 > WIDTH && !word.trim_ascii().is_empty() && self.0.contains(' ') {
            self.0.push_str("\r\n");
        }
        self.0.push(' ');
        self.0.push_str(word);
    }

    fn push_words(&mut self, text: &str) {
        for word in text.split(' ') {
            self.push_word(word);
        }
    }

    fn push_phrase(&mut self, phrase: &str) {
        let is_atom = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if !is_printable(phrase) || phrase.contains("=?") || phrase.len() > MAX_LINE / 3 {
            self.push_encoded_phrase(phrase);
        } else if phrase.split(' ').all(is_atom) {
            self.push_words(phrase);
        } else {
            self.push_word(&format!("\"{}\"", phrase.replace('\\', "\\\\").replace('"', "\\\"")));
        }
    }

    /// Some readers show a space between the encoded words of a name, so the cuts are few, and beside a space.
    fn push_encoded_phrase(&mut self, mut phrase: &str) {
        while !phrase.is_empty() {
            let mut cut = phrase.floor_char_boundary(BYTES_PER_WORD);
            if cut < phrase.len() {
                cut = phrase[..cut].rfind(' ').map_or(cut, |space| space + 1);
            }
            self.push_word(&format!("=?utf-8?B?{}?=", encodify::base64::STANDARD.encode(&phrase[..cut])));
            phrase = &phrase[cut..];
        }
    }
}

/// An unstructured value with its encoded words decoded (RFC 2047).
pub fn decode_words(value: &str) -> String {
    let decode = |label: &[u8], bytes: &[u8], out: &mut String| {
        let text = charset::decode(bytes, &String::from_utf8_lossy(label));
        out.push_str(&text.unwrap_or_else(|| charset::detect(bytes).decode(bytes).0.into_owned()));
    };
    rfc2047::decode_text(value.as_bytes(), decode).into_owned()
}

/// A display name that a program has already encoded for the header, as it should not have.
pub fn decode_name(name: String) -> String {
    let is_encoded = name.split_ascii_whitespace().all(|word| word.starts_with("=?") && word.ends_with("?="));
    if is_encoded { without_controls(&decode_words(&name)) } else { name }
}

/// The mailboxes of a field whose addresses are inside its encoded words or quotes, where readers see only a name.
pub fn wrapped_mailboxes(value: &str) -> Option<Vec<Mailbox>> {
    let is_whole = |(_, address): &(_, String)| address.contains('@') && !address.contains("=?");
    if parse_mailboxes(value).iter().any(is_whole) {
        return None;
    }
    let unwrap = |item: &str| Mailbox::parse(decode_words(item.trim().trim_matches('"')).trim()).ok();
    match unwrap(value) {
        Some(one) => Some(vec![one]),
        None => value.split(',').map(unwrap).collect(),
    }
}

/// The display names and addresses in an address field's value, groups flattened.
pub fn parse_mailboxes(value: &str) -> Vec<(Option<String>, String)> {
    let line = for_parsing(value);
    let parsed = MessageStream::new(line.as_bytes()).parse_address();
    let (mut mailboxes, mut names) = (Vec::new(), Vec::new());
    for found in parsed.as_address().into_iter().flat_map(|list| list.iter()) {
        // An unquoted comma cuts a name such as `Shop, Inc.` in two.
        names.extend(found.name().map(without_controls));
        if let Some(address) = found.address() {
            mailboxes.push((found.name().map(|_| names.join(", ")), without_controls(address)));
            names.clear();
        }
    }
    mailboxes
}

/// A value as mail-parser needs it. Inside quotes it would keep the space between encoded words, which is not text.
fn for_parsing(value: &str) -> String {
    let pieces = value.split_inclusive("?=").enumerate().map(|(index, piece)| match piece.trim_ascii_start() {
        next if index > 0 && next.starts_with("=?") => next,
        _ => piece,
    });
    pieces.chain(["\n"]).collect()
}

pub fn without_controls(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// The value of `Content-Type` or `Content-Disposition`, with its names in lower case and its parameters decoded.
#[derive(Debug, Clone, Default)]
pub struct Parameterized {
    pub value: String,
    parameters: Vec<(String, String)>,
    /// The text that was parsed, while it still says the same.
    source: Option<String>,
}

impl Parameterized {
    pub fn new(value: &str) -> Self {
        Self { value: value.to_owned(), ..Self::default() }
    }

    /// `None` unless the value and the parameters' names are tokens (RFC 2045 §5.1).
    pub fn parse(text: &str) -> Option<Self> {
        let is_token = |token: &str| {
            let is_allowed = |byte: u8| byte.is_ascii_graphic() && !br#"()<>@,;:\"/[]?="#.contains(&byte);
            (1..=127).contains(&token.len()) && token.bytes().all(is_allowed)
        };
        let line = for_parsing(text);
        let parsed = MessageStream::new(line.as_bytes()).parse_content_type();
        let parsed = parsed.as_content_type()?;
        let names: Vec<_> = [Some(parsed.ctype()), parsed.subtype()].into_iter().flatten().collect();
        let parameters = parsed.attributes().unwrap_or_default().iter().filter(|found| is_token(&found.name));
        let parameters = parameters.map(|found| (found.name.to_string(), found.value.to_string())).collect();
        let source = Some(text.to_owned());
        names.iter().all(|name| is_token(name)).then(|| Self { value: names.join("/"), parameters, source })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.parameters.iter().find(|(other, _)| other == key).map(|(_, text)| text.as_str())
    }

    pub fn with(mut self, key: &str, text: &str) -> Self {
        self.parameters.retain(|(other, _)| other != key);
        self.parameters.push((key.to_owned(), text.to_owned()));
        Self { source: None, ..self }
    }

    /// Untouched if it can be: mail-parser breaks a letter that is cut between two RFC 2231 sections.
    pub fn field(&self, name: &str) -> Field {
        if let Some(field) = self.source.as_ref().and_then(|source| Field::ascii(name, source)) {
            return field;
        }
        let parameters: Vec<_> = self.parameters.iter().map(|(key, text)| (key.as_str(), text.as_str())).collect();
        Field::with_parameters(name, &self.value, &parameters)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_text(random: &mut fastrand::Rng) -> String {
        let long = "x".repeat(600);
        let pieces = ["order", " ", "  ", ",", "\"", "\\", &long, "=?utf-8?Q?a?=", "заказ ", "🚚", "\u{e0100}"];
        let kinds = random.usize(1..=pieces.len());
        (0..random.usize(1..30)).map(|_| pieces[random.usize(..kinds)]).collect()
    }

    fn unfolded_value(field: &Field) -> String {
        assert!(
            field.0.split("\r\n").all(|line| is_printable(line) && !line.trim().is_empty() && line.len() <= MAX_LINE)
        );
        for word in field.0.split_whitespace().filter(|word| word.starts_with("=?")) {
            let bytes = rfc2047::EncodedWord::parse(word.as_bytes()).unwrap().0.decode().unwrap();
            assert!(word.len() <= 75 && String::from_utf8(bytes).is_ok(), "{word}");
        }
        field.0.split_once(':').unwrap().1.replace("\r\n", "")
    }

    #[test]
    fn any_subject_reads_back_exactly() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..1000 {
            let text = random_text(&mut random);
            let line = unfolded_value(&Field::text("Subject", &text)) + "\n";
            assert_eq!(MessageStream::new(line.as_bytes()).parse_unstructured().as_text(), Some(&*text));
        }
    }

    #[test]
    fn any_display_name_reads_back_exactly_with_one_address() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..1000 {
            let name = format!("A{}z", random_text(&mut random));
            let field = Field::mailboxes("From", [(Some(&*name), "a@a.test".to_owned())]);
            assert_eq!(parse_mailboxes(&unfolded_value(&field)), [(Some(name), "a@a.test".to_owned())]);
        }
    }

    #[test]
    fn names_survive_the_ways_that_mailers_cut_them() {
        let name = |value: &str| parse_mailboxes(value).remove(0).0.unwrap();
        let words = "\"=?utf-8?B?0KHRhw==?=  =?utf-8?B?0LXRgg==?=\"";
        assert_eq!(name("Shop, Inc. <o@shop.test>"), "Shop, Inc.");
        assert_eq!(name(&format!("{words} <o@shop.test>")), "Счет");
        assert_eq!(
            Parameterized::parse(&format!("attachment; filename={words}")).unwrap().get("filename"),
            Some("Счет")
        );
        let sections = "attachment; filename*0*=windows-1251''%D1%F7; filename*1*=%E5%F2.pdf";
        assert_eq!(
            unfolded_value(&Parameterized::parse(sections).unwrap().field("Content-Disposition")).trim(),
            sections
        );
    }

    #[test]
    fn a_foreign_field_is_encoded_as_its_name_requires() {
        let value =
            |name, value: &str| Field::foreign(name, value).map(|field| unfolded_value(&field).trim().to_owned());
        let url = format!("<https://shop.test/{}>", "u".repeat(200));
        assert_eq!(value("List-Unsubscribe", &url), Some(url.clone()));
        assert_eq!(value("List-Help", "<https://пример.рф/я>").unwrap(), "<https://xn--e1afmkfd.xn--p1ai/%D1%8F>");
        assert_eq!(value("Sender", "Я <a@пример.рф>").unwrap(), "=?utf-8?B?0K8=?= <a@xn--e1afmkfd.xn--p1ai>");
        assert_eq!(value("List-Id", "Я <news.shop.test>").unwrap(), "=?utf-8?B?0K8=?= <news.shop.test>");
        assert_eq!(value("X-Note", "Я").unwrap(), "=?utf-8?B?0K8=?=");
        assert_eq!(value("References", &"<1@shop.test>".repeat(100)).unwrap(), ["<1@shop.test>"; 100].join(" "));
        assert_eq!(value("In-Reply-To", "<я@shop.test>"), None);
    }
}
