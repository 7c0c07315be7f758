//! Tokens that name an email or a recipient without a database row, and that nobody can make without the secret key.
//!
//! Mail keeps its links for years, so these layouts never change: a new layout gets a new version. Every token opens
//! with a version byte and a key id byte.
//!
//! | token | the rest | written in |
//! |---|---|---|
//! | mail | email id, position, 9 bytes of HMAC-SHA256 | lower-case base32 |
//! | message | email id, 10 bytes of HMAC-SHA256 | lower-case base32 |
//! | open, click, unsubscribe, download | AES-256-GCM-SIV of project id, email id, position and the kind's own fields | base64url |

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::{constant_time, hmac};
use data_encoding::BASE32_NOPAD;
use encodify::base64::URL_SAFE_NO_PAD;
use jiff::Timestamp;

use crate::id::{EmailId, ProjectId, RecipientId};

const VERSION: u8 = 1;
const SHORT_BYTES: usize = 20;
const SHORT_CHARS: usize = 32;

/// Authenticated along with a token, so that one kind never reads as another.
#[derive(Clone, Copy)]
enum Kind {
    Mail = 1,
    Message = 2,
    Open = 3,
    Click = 4,
    Unsubscribe = 5,
    Download = 6,
}

/// By its shape alone, since a domain may give its return paths any host. `address` is in lower case.
pub(crate) fn is_return_path(address: &str) -> bool {
    let parts = address.strip_prefix("b-").and_then(|rest| rest.split_once('@'));
    parts.is_some_and(|(token, host)| token.len() == SHORT_CHARS || host.starts_with("bounces."))
}

/// What a tracking pixel's URL says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Open {
    pub project: ProjectId,
    pub recipient: RecipientId,
}

/// What a rewritten link says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Click {
    pub project: ProjectId,
    pub recipient: RecipientId,
    /// How many distinct links are tracked in this email.
    pub links: u16,
    pub url: String,
}

/// What an unsubscribe link says: enough to act on after its email has been purged.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unsubscribe {
    pub project: ProjectId,
    pub recipient: RecipientId,
    pub list: String,
    pub address: String,
    /// Who the mail was from, for people. The links of version 0.1 do not say.
    pub sender: Option<String>,
}

/// What the link to an attachment says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Download {
    pub project: ProjectId,
    pub email: EmailId,
    pub attachment: u16,
    pub expires_at: Timestamp,
}

/// Makes and reads every token of one secret key.
pub struct Tokens {
    header: [u8; 2],
    mac: hmac::Key,
    cipher: LessSafeKey,
}

impl Tokens {
    pub fn new(secret_key: &[u8; 32]) -> Self {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret_key);
        let derive = |purpose: &str| hmac::sign(&secret, purpose.as_bytes());
        let cipher = UnboundKey::new(&AES_256_GCM_SIV, derive("synapsea token cipher").as_ref());
        Self {
            header: [VERSION, derive("synapsea token key id").as_ref()[0]],
            mac: hmac::Key::new(hmac::HMAC_SHA256, derive("synapsea token mac").as_ref()),
            cipher: LessSafeKey::new(cipher.expect("SHA-256 yields the 32 bytes that AES-256 takes")),
        }
    }

    /// 32 letters and digits that name one recipient's copy, for its return path and complaint headers.
    pub fn mail_token(&self, recipient: RecipientId) -> String {
        self.short(Kind::Mail, &[&recipient.email.0.to_be_bytes()[..], &[recipient.position]].concat())
    }

    /// The first genuine mail token anywhere in `text`, in either letter case.
    pub fn find_mail_token(&self, text: &str) -> Option<RecipientId> {
        let [email @ .., position] = self.find_short::<9>(Kind::Mail, text)?;
        Some(RecipientId { email: EmailId(i64::from_be_bytes(email)), position })
    }

    /// 32 letters and digits that name an email, for the Message-ID that all its copies share.
    pub fn message_token(&self, email: EmailId) -> String {
        self.short(Kind::Message, &email.0.to_be_bytes())
    }

    /// The first genuine message token anywhere in `text`, in either letter case.
    pub fn find_message_token(&self, text: &str) -> Option<EmailId> {
        self.find_short(Kind::Message, text).map(i64::from_be_bytes).map(EmailId)
    }

    pub fn seal_open(&self, open: Open) -> String {
        self.seal(Kind::Open, open, &[])
    }

    pub fn read_open(&self, token: &str) -> Option<Open> {
        self.unseal(Kind::Open, token).map(|(open, _)| open)
    }

    pub fn seal_click(&self, click: &Click) -> String {
        let Click { project, recipient, links, ref url } = *click;
        self.seal(Kind::Click, Open { project, recipient }, &[&links.to_be_bytes(), url.as_bytes()])
    }

    pub fn read_click(&self, token: &str) -> Option<Click> {
        let (Open { project, recipient }, fields) = self.unseal(Kind::Click, token)?;
        let (links, url) = fields.split_first_chunk()?;
        Some(Click { project, recipient, links: u16::from_be_bytes(*links), url: text(url)? })
    }

    pub fn seal_unsubscribe(&self, unsubscribe: &Unsubscribe) -> String {
        let Unsubscribe { project, recipient, ref list, ref address, ref sender } = *unsubscribe;
        // 0xFF never occurs in UTF-8, so it parts any two texts.
        let texts: Vec<&[u8]> = [list, address].into_iter().chain(sender).map(String::as_bytes).collect();
        self.seal(Kind::Unsubscribe, Open { project, recipient }, &[&texts.join(&0xFF)])
    }

    pub fn read_unsubscribe(&self, token: &str) -> Option<Unsubscribe> {
        let (Open { project, recipient }, fields) = self.unseal(Kind::Unsubscribe, token)?;
        let mut texts = fields.split(|&byte| byte == 0xFF).map(text);
        Some(Unsubscribe {
            project,
            recipient,
            list: texts.next()??,
            address: texts.next()??,
            sender: texts.next().flatten(),
        })
    }

    pub fn seal_download(&self, Download { project, email, attachment, expires_at }: Download) -> String {
        let about = Open { project, recipient: RecipientId { email, position: 0 } };
        self.seal(Kind::Download, about, &[&attachment.to_be_bytes(), &expires_at.as_second().to_be_bytes()])
    }

    pub fn read_download(&self, token: &str) -> Option<Download> {
        let (Open { project, recipient }, fields) = self.unseal(Kind::Download, token)?;
        let (attachment, second) = fields.split_first_chunk()?;
        let expires_at = Timestamp::from_second(i64::from_be_bytes(second.try_into().ok()?)).ok()?;
        Some(Download { project, email: recipient.email, attachment: u16::from_be_bytes(*attachment), expires_at })
    }

    fn authenticated(&self, kind: Kind, payload: &[u8]) -> Vec<u8> {
        let mac = hmac::sign(&self.mac, &[&self.header[..], &[kind as u8], payload].concat());
        let mut bytes = [&self.header, payload, mac.as_ref()].concat();
        bytes.truncate(SHORT_BYTES);
        bytes
    }

    fn short(&self, kind: Kind, payload: &[u8]) -> String {
        BASE32_NOPAD.encode(&self.authenticated(kind, payload)).to_ascii_lowercase()
    }

    fn find_short<const N: usize>(&self, kind: Kind, text: &str) -> Option<[u8; N]> {
        // The header fixes the first three characters, which spares almost every other position a MAC.
        let start = BASE32_NOPAD.encode(&self.header).into_bytes();
        let mut candidates =
            text.as_bytes().windows(SHORT_CHARS).filter(|at| at[..3].eq_ignore_ascii_case(&start[..3]));
        candidates.find_map(|candidate| {
            let bytes = BASE32_NOPAD.decode(&candidate.to_ascii_uppercase()).ok()?;
            let payload = *bytes.get(self.header.len()..)?.first_chunk()?;
            constant_time::verify_slices_are_equal(&bytes, &self.authenticated(kind, &payload)).ok().map(|()| payload)
        })
    }

    /// A fixed nonce is safe with GCM-SIV (RFC 8452 §9): it shows only that two equal tokens say the same.
    fn nonce_and_aad(&self, kind: Kind) -> (Nonce, Aad<[u8; 3]>) {
        (Nonce::assume_unique_for_key([0; 12]), Aad::from([self.header[0], self.header[1], kind as u8]))
    }

    fn seal(&self, kind: Kind, Open { project, recipient }: Open, fields: &[&[u8]]) -> String {
        let ids: [&[u8]; 3] = [&project.0.to_be_bytes(), &recipient.email.0.to_be_bytes(), &[recipient.position]];
        let mut sealed = [&ids, fields].concat().concat();
        let (nonce, aad) = self.nonce_and_aad(kind);
        self.cipher.seal_in_place_append_tag(nonce, aad, &mut sealed).expect("GCM-SIV seals anything under 64 GiB");
        URL_SAFE_NO_PAD.encode([&self.header[..], &sealed].concat())
    }

    fn unseal(&self, kind: Kind, token: &str) -> Option<(Open, Vec<u8>)> {
        let mut sealed = URL_SAFE_NO_PAD.decode(token).ok()?.strip_prefix(&self.header)?.to_vec();
        let (nonce, aad) = self.nonce_and_aad(kind);
        let plain = self.cipher.open_in_place(nonce, aad, &mut sealed).ok()?;
        let (project, rest) = plain.split_first_chunk()?;
        let (email, rest) = rest.split_first_chunk()?;
        let (&position, fields) = rest.split_first()?;
        let recipient = RecipientId { email: EmailId(i64::from_be_bytes(*email)), position };
        Some((Open { project: ProjectId(i64::from_be_bytes(*project)), recipient }, fields.to_vec()))
    }
}

fn text(bytes: &[u8]) -> Option<String> {
    str::from_utf8(bytes).ok().map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECIPIENT: RecipientId = RecipientId { email: EmailId(0x0123_4567_89ab_cdef), position: 49 };
    const OPEN: Open = Open { project: ProjectId(7), recipient: RECIPIENT };

    fn click() -> Click {
        Click { project: OPEN.project, recipient: RECIPIENT, links: 300, url: "https://shop.test/?q=чек".into() }
    }

    fn unsubscribe() -> Unsubscribe {
        Unsubscribe {
            project: OPEN.project,
            recipient: RECIPIENT,
            list: "новости".into(),
            address: "a@a.test".into(),
            sender: None,
        }
    }

    fn one_of_each(tokens: &Tokens) -> [String; 5] {
        [
            tokens.mail_token(RECIPIENT),
            tokens.message_token(RECIPIENT.email),
            tokens.seal_open(OPEN),
            tokens.seal_click(&click()),
            tokens.seal_unsubscribe(&unsubscribe()),
        ]
    }

    fn reads_as(tokens: &Tokens, token: &str) -> [bool; 5] {
        [
            tokens.find_mail_token(token).is_some(),
            tokens.find_message_token(token).is_some(),
            tokens.read_open(token).is_some(),
            tokens.read_click(token).is_some(),
            tokens.read_unsubscribe(token).is_some(),
        ]
    }

    #[test]
    fn tokens_of_version_1_stay_readable() {
        let tokens = Tokens::new(&[1; 32]);
        let issued = [
            "aejqci2fm6e2xtppggnshopy6kz5324w",
            "aejqci2fm6e2xtppwnjr2mqdodlwtaby",
            "ARMj2SQmDpXm1nYmTLWM6UPlnNmVwIXXeOZqyB0pdwLIkkg",
            "ARMong9GA31Vm-UOpLZrJt9vekIRjrP0nXykOeR4kYeDSEh1zug1kvCSsSf3-V7VHxGkQjoXn-1nVmHGOZymwQ",
            "ARPJUhYzcC_gpAMJTcPmDx5XOCmrzM3GGFo9G6qVfVVDEPm6awon451qd0F2h0ebqbVgFS438Isr_Q",
        ];
        assert_eq!(one_of_each(&tokens), issued);
        assert_eq!(tokens.find_mail_token(issued[0]), Some(RECIPIENT));
        assert_eq!(tokens.find_message_token(issued[1]), Some(RECIPIENT.email));
        assert_eq!(tokens.read_open(issued[2]), Some(OPEN));
        assert_eq!(tokens.read_click(issued[3]), Some(click()));
        assert_eq!(tokens.read_unsubscribe(issued[4]), Some(unsubscribe()));
    }

    #[test]
    fn a_token_reads_only_as_its_own_kind_and_with_its_own_key() {
        let tokens = Tokens::new(&[1; 32]);
        for (kind, token) in one_of_each(&tokens).iter().enumerate() {
            assert_eq!(reads_as(&tokens, token), std::array::from_fn(|other| other == kind));
            assert_eq!(reads_as(&Tokens::new(&[2; 32]), token), [false; 5]);
        }
    }

    #[test]
    fn any_altered_or_missing_character_fails() {
        let tokens = Tokens::new(&[1; 32]);
        for (kind, token) in one_of_each(&tokens).iter().enumerate() {
            for (at, original) in token.char_indices() {
                assert_eq!(reads_as(&tokens, &token[..at]), [false; 5]);
                let is_same = |c: &char| *c == original || kind < 2 && c.eq_ignore_ascii_case(&original);
                for other in ('+'..='z').filter(|c| !is_same(c)) {
                    let altered = format!("{}{other}{}", &token[..at], &token[at + 1..]);
                    assert!(!reads_as(&tokens, &altered)[kind], "{altered}");
                }
            }
        }
    }

    #[test]
    fn a_mail_token_is_found_in_any_case_among_lookalikes() {
        let tokens = Tokens::new(&[1; 32]);
        let token = tokens.mail_token(RECIPIENT);
        let text = format!("Кому: <SRS0=x=b-{}{}@bounces.shop.test>", &token[..31], token.to_uppercase());
        assert_eq!(tokens.find_mail_token(&text), Some(RECIPIENT));
    }
}
