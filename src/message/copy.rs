//! One recipient's finished message: tracked, stamped and then signed, so that nothing changes after the signature.

use std::borrow::Cow;
use std::mem;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use jiff::Timestamp;
use mail_builder::headers::date::Date;

use super::Invalid;
use super::body::{Body, Segment};
use super::dkim::Signer;
use super::links::TrackLink;
use super::relayed::RelayStamp;
use super::transfer::write_text;
use super::unsubscribe_link::{MOST, Placeholders};

/// Smaller segments are copied, which is cheaper than a write of their own.
const SHARED_FROM: usize = 16 << 10;

/// What sets one recipient's copy apart. Everything but `list` and `kind` must be printable ASCII.
#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    /// With its angle brackets.
    pub message_id: &'a str,
    /// A submitted message keeps its own valid date instead.
    pub date: Timestamp,
    pub complaint_address: &'a str,
    pub complaint_id: &'a str,
    /// It goes before the caller's own in `List-Unsubscribe`, and takes the place of the body's placeholders.
    pub unsubscribe_url: Option<&'a str>,
    pub placeholders: Placeholders,
    pub list: Option<&'a str>,
    /// What providers split their statistics by: the first tag, or the list.
    pub kind: Option<&'a str>,
    /// The last field of `Feedback-ID`: 5 to 15 characters that never change.
    pub sender_id: &'a str,
    pub pixel_url: Option<&'a str>,
    pub link: Option<&'a TrackLink<'a>>,
    pub relay: Option<RelayStamp<'a>>,
}

impl Stamp<'_> {
    fn with_unsubscribe_link<'a>(&self, text: Cow<'a, str>, is_html: bool) -> Cow<'a, str> {
        match self.unsubscribe_url {
            Some(url) if is_html => self.placeholders.fill(text, &htmlize::escape_all_quotes(url)),
            Some(url) => self.placeholders.fill(text, url),
            None => text,
        }
    }
}

impl Body {
    pub fn check_placeholders(&self, placeholders: Placeholders) -> Result<(), Invalid> {
        let counts = self.segments.iter().map(|segment| match segment {
            Segment::Text(text) => placeholders.count_in(text),
            Segment::Html(html) => placeholders.count_in(html.source()),
            Segment::Verbatim(_) | Segment::Attached(_) => 0,
        });
        if counts.sum::<usize>() > MOST {
            return Err(Invalid::new("list", format!("mail may have {MOST} unsubscribe links in its body")));
        }
        Ok(())
    }

    /// The message in chunks, with CRLF line ends and a final CRLF. Large chunks share this body's memory.
    pub fn copy(&self, stamp: &Stamp<'_>, signer: Option<&Signer>) -> Vec<Bytes> {
        let mut chunks = Vec::new();
        let mut out = Vec::with_capacity(self.size().min(SHARED_FROM) + 2048);
        self.write_headers(&mut out, stamp);

        let (mut pixel_url, mut room) = (stamp.pixel_url, super::links::MAX_GROWTH);
        let links = stamp.link.map(|link| (link, super::links::count_distinct(self.html_parts())));
        for segment in &self.segments {
            let bytes = match segment {
                Segment::Verbatim(bytes) => bytes,
                Segment::Attached(attached) => &attached.encoded,
                Segment::Text(text) => {
                    write_text(&mut out, &stamp.with_unsubscribe_link(text.into(), false));
                    continue;
                }
                Segment::Html(html) => {
                    write_text(
                        &mut out,
                        &stamp.with_unsubscribe_link(html.tracked(pixel_url.take(), links, &mut room), true),
                    );
                    continue;
                }
            };
            if bytes.len() < SHARED_FROM {
                out.extend_from_slice(bytes);
            } else {
                chunks.extend([mem::take(&mut out).into(), bytes.clone()]);
            }
        }
        chunks.push(out.into());
        chunks.retain(|chunk: &Bytes| !chunk.is_empty());
        if !chunks.last().is_some_and(|last| last.ends_with(b"\n")) {
            chunks.push(Bytes::from_static(b"\r\n"));
        }

        if let Some(signature) = signer.and_then(|signer| signer.sign(&chunks)) {
            chunks.insert(0, signature);
        }
        chunks
    }

    fn write_headers(&self, out: &mut Vec<u8>, stamp: &Stamp<'_>) {
        let lacks = |name| !self.fields.iter().any(|field| field.is(name));
        let relayed = stamp.relay.map(|relay| relay.replace(&self.fields));
        for field in relayed.as_ref().unwrap_or(&self.fields) {
            if stamp.unsubscribe_url.is_none() || !(field.is("List-Unsubscribe") || field.is("List-Unsubscribe-Post")) {
                field.write(out);
            }
        }
        if lacks("Date") {
            write_line(out, &["Date: ", &Date::new(stamp.date.as_second()).to_rfc822()]);
        }
        write_line(out, &["Message-ID: ", stamp.message_id]);

        // RFC 9477.
        write_line(out, &["CFBL-Address: ", stamp.complaint_address, "; report=arf"]);
        write_line(out, &["CFBL-Feedback-ID: ", stamp.complaint_id]);

        let kind = stamp.kind.map(label);
        write_line(out, &["Feedback-ID: ", kind.as_deref().unwrap_or("untagged"), ":", stamp.sender_id]);
        if let Some(kind) = kind.filter(|_| lacks("X-Postmaster-Msgtype")) {
            write_line(out, &["X-Postmaster-Msgtype: ", &kind]);
        }

        if let Some(list) = stamp.list {
            if lacks("List-Id") {
                write_line(out, &["List-Id: <", &label(list), ".", &self.domain, ">"]);
            }
            // Keeps holiday replies away from list mail (RFC 3834 §2).
            if lacks("Precedence") {
                write_line(out, &["Precedence: bulk"]);
            }
        }
        if let Some(url) = stamp.unsubscribe_url {
            // RFC 2369 §2 has readers ignore white space in the URL. Few do, so it is folded only where it must be.
            let pieces: Vec<_> = url.as_bytes().chunks(970).collect();
            out.extend([&b"List-Unsubscribe: <"[..], &pieces.join(&b"\r\n "[..]), b">"].concat());
            if let Some(own) = self.fields.iter().find(|field| field.is("List-Unsubscribe")) {
                let mut line = Vec::new();
                own.write(&mut line);
                out.extend([b",\r\n ", line["List-Unsubscribe:".len()..].trim_ascii()].concat());
            }
            out.extend(b"\r\n");
            write_line(out, &["List-Unsubscribe-Post: List-Unsubscribe=One-Click"]);
        }
        write_line(out, &["MIME-Version: 1.0"]);
    }
}

fn write_line(out: &mut Vec<u8>, pieces: &[&str]) {
    for piece in pieces.iter().chain(&["\r\n"]) {
        out.extend_from_slice(piece.as_bytes());
    }
}

/// A tag or a list's name as a short ASCII word. Providers key their statistics by it, so it must never change.
///
/// A name that has to be altered stays recognisable (`zakazy-…` for `заказы`), and a hash keeps it distinct.
fn label(name: &str) -> String {
    const MAX: usize = 32;
    const CYRILLIC: &str = "a b v g d e zh z i y k l m n o p r s t u f h ts ch sh sch  y  e yu ya e e";

    let is_safe = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if (1..=MAX).contains(&name.len()) && name.chars().all(is_safe) {
        return name.to_owned();
    }
    let mut readable = String::new();
    for c in name.chars().take(MAX).flat_map(char::to_lowercase) {
        match c {
            'а'..='ё' => readable.extend(CYRILLIC.split(' ').nth(c as usize - 'а' as usize)),
            _ if is_safe(c) => readable.push(c),
            _ if readable.is_empty() || readable.ends_with('-') => {}
            _ => readable.push('-'),
        }
    }
    readable.truncate(MAX - 9);
    let hash: String =
        digest(&SHA256, name.as_bytes()).as_ref()[..4].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{hash}", readable.trim_end_matches('-')).trim_start_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Draft;
    use crate::message::testing::{draft, file, parsed, stamp, wire};

    #[test]
    fn a_plain_copy_is_exactly_this() {
        let raw = wire(&Body::compose(draft()).unwrap(), &Stamp { kind: Some("orders"), ..stamp() });
        let expected = "\
From: Shop <orders@shop.test>
To: anna@a.test
Subject: Your order
Date: Fri, 24 Apr 2026 10:15:32 +0000
Message-ID: <m@shop.test>
CFBL-Address: c-token@bounces.shop.test; report=arf
CFBL-Feedback-ID: token
Feedback-ID: orders:synapsea
X-Postmaster-Msgtype: orders
MIME-Version: 1.0
Content-Type: text/plain; charset=utf-8
Content-Transfer-Encoding: 7bit

Thank you.
";
        assert_eq!(raw, expected.replace('\n', "\r\n"));
    }

    #[test]
    fn our_unsubscribe_link_comes_before_the_callers() {
        let headers = vec![("list-unsubscribe".into(), "<mailto:stop@shop.test>".into())];
        let body = Body::compose(Draft { headers, ..draft() }).unwrap();
        assert!(wire(&body, &stamp()).contains("<mailto:stop@shop.test>"));

        let raw = wire(&body, &Stamp { unsubscribe_url: Some("https://t.test/u/1"), list: Some("news"), ..stamp() });
        assert!(raw.contains("List-Unsubscribe: <https://t.test/u/1>,\r\n <mailto:stop@shop.test>\r\n"));
        assert!(
            raw.contains("List-Unsubscribe-Post: List-Unsubscribe=One-Click")
                && raw.contains("List-Id: <news.shop.test>")
        );

        let long = format!("https://t.test/u/{}", "x".repeat(1500));
        let raw = wire(&body, &Stamp { unsubscribe_url: Some(&long), ..stamp() });
        assert!(raw.replace("\r\n ", "").contains(&long));
    }

    #[test]
    fn copies_share_a_large_attachment() {
        let content = vec![7; 100_000];
        let body = Body::compose(Draft { attachments: vec![file("a.bin", &content)], ..draft() }).unwrap();
        let largest = || body.copy(&stamp(), None).into_iter().max_by_key(Bytes::len).unwrap();
        assert_eq!(largest().as_ptr(), body.attachments().next().unwrap().encoded.as_ptr());
        assert_eq!(parsed(&wire(&body, &stamp())).attachment(0).unwrap().contents(), content);
    }

    #[test]
    fn labels_are_safe_stable_and_distinct() {
        assert_eq!(label("password_reset"), "password_reset");
        assert_eq!(label("Счёт: объявления"), "schet-obyavleniya-ad74764e");
        assert_eq!(label("🧾\r\n"), "537920a5");
        assert_ne!(label("kind:order"), label("kind/order"));
        assert_eq!(label(&"щ".repeat(500)).len(), 32);
    }
}
