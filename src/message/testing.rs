//! Sample emails for this module's tests, and readers that check what comes out.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::LazyLock;
use std::time::Instant;

use mail_auth::common::parse::TxtRecordParser;
use mail_auth::common::verify::DomainKey;
use mail_auth::hickory_resolver::config::ResolverConfig;
use mail_auth::{AuthenticatedMessage, DkimResult, MessageAuthenticator, Parameters, ResolverCache, Txt};
use mail_parser::{Message, MessageParser};
use synapsea_core::address::Mailbox;

use super::dkim::{self, KeyPair};
use super::{Attachment, Body, Draft, Signer, Stamp};

static KEY: LazyLock<KeyPair> = LazyLock::new(|| dkim::generate().unwrap());

pub fn draft() -> Draft {
    Draft {
        from: Mailbox::parse("Shop <orders@shop.test>").unwrap(),
        to: vec![Mailbox::parse("anna@a.test").unwrap()],
        cc: vec![],
        reply_to: vec![],
        subject: "Your order".into(),
        html: None,
        text: Some("Thank you.".into()),
        headers: vec![],
        attachments: vec![],
    }
}

pub fn file(name: &str, content: &[u8]) -> Attachment {
    Attachment { filename: Some(name.into()), content: content.into(), ..Attachment::default() }
}

pub fn stamp() -> Stamp<'static> {
    Stamp {
        message_id: "<m@shop.test>",
        date: "2026-04-24T10:15:32Z".parse().unwrap(),
        complaint_address: "c-token@bounces.shop.test",
        complaint_id: "token",
        unsubscribe_url: None,
        placeholders: super::Placeholders::Written,
        list: None,
        kind: None,
        sender_id: "synapsea",
        pixel_url: None,
        link: None,
        relay: None,
    }
}

/// An unsigned copy, checked to be 7-bit with short CRLF lines.
pub fn wire(body: &Body, stamp: &Stamp<'_>) -> String {
    checked(body.copy(stamp, None).concat())
}

pub fn signed(body: &Body, stamp: &Stamp<'_>) -> String {
    checked(
        body.copy(stamp, Some(&Signer::new("shop.test", "s", &KEY.private_der, super::dkim::Coverage::Full).unwrap()))
            .concat(),
    )
}

fn checked(raw: Vec<u8>) -> String {
    let raw = String::from_utf8(raw).unwrap();
    // Only a local part has no spelling in ASCII.
    assert!(raw.split([' ', '\n']).all(|word| word.is_ascii() || word.contains('@')), "{raw}");
    assert!(raw.ends_with("\r\n"), "{raw}");
    assert!(raw.split("\r\n").all(|line| line.len() <= 998 && !line.contains(['\r', '\n', '\0'])), "{raw}");
    raw
}

pub fn parsed(raw: &str) -> Message<'_> {
    MessageParser::new().parse(raw).unwrap()
}

/// Answers every TXT question with the test key, so that the verifier, which has no name server, asks nobody.
struct PublishedKey;

impl ResolverCache<Box<str>, Txt> for PublishedKey {
    fn get<Q: Hash + Eq + ?Sized>(&self, _: &Q) -> Option<Txt>
    where
        Box<str>: Borrow<Q>,
    {
        Some(DomainKey::parse(format!("v=DKIM1; k=rsa; p={}", KEY.public_key).as_bytes()).unwrap().into())
    }

    fn remove<Q: Hash + Eq + ?Sized>(&self, _: &Q) -> Option<Txt>
    where
        Box<str>: Borrow<Q>,
    {
        None
    }

    fn insert(&self, _: Box<str>, _: Txt, _: Instant) {}
}

pub async fn dkim_passes(raw: &str) -> bool {
    let verifier = MessageAuthenticator::new(ResolverConfig::from_parts(None, vec![], vec![]), <_>::default()).unwrap();
    let message = AuthenticatedMessage::parse(raw.as_bytes()).unwrap();
    let results = verifier.verify_dkim(Parameters::new(&message).with_txt_cache(&PublishedKey)).await;
    matches!(&results[..], [only] if *only.result() == DkimResult::Pass)
}
