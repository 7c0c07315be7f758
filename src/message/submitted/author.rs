//! Who a submitted message is from. DMARC judges one author (RFC 7489 §6.6.1), and a second could show a domain that is
//! not the project's.

use synapsea_core::address::{Address, Mailbox};
use synapsea_core::text::quoted;

use crate::message::Invalid;
use crate::message::header::{decode_words, parse_mailboxes, without_controls, wrapped_mailboxes};

const FORM: &str = "write Name <name@example.com>";

/// From the values of all the From headers, or else from the envelope, as Postfix does.
pub fn of<'a>(headers: impl Iterator<Item = &'a str>, envelope_sender: &str) -> Result<Mailbox, Invalid> {
    let (mut authors, mut lone_name) = (Vec::new(), None);
    for value in headers {
        if let Some(unwrapped) = wrapped_mailboxes(value) {
            authors.extend(unwrapped);
        } else if decode_words(value).contains('@') {
            authors.extend(mailboxes_in(value)?);
        } else {
            lone_name = lone_name.or_else(|| name_in(value));
        }
    }
    if let Some(first) = authors.first()
        && let Some(other) = authors.iter().find(|other| other.address.key() != first.address.key())
    {
        return Err(Invalid::new("From", format!("names both {} and {}; keep one", first.address, other.address)));
    }
    let author = match authors.into_iter().min_by_key(|author| author.name.is_none()) {
        Some(author) => author,
        None => Mailbox::parse(envelope_sender).map_err(|_| {
            Invalid::new("From", format!("has no address, nor is {} in MAIL FROM one; {FORM}", quoted(envelope_sender)))
        })?,
    };
    Ok(Mailbox { name: author.name.or(lone_name), address: author.address })
}

fn mailboxes_in(value: &str) -> Result<Vec<Mailbox>, Invalid> {
    let mut mailboxes = Vec::new();
    for (name, address) in parse_mailboxes(value) {
        let refuse = |problem| Invalid::new("From", format!("has {}, which {problem}", quoted(&address)));
        mailboxes.push(Mailbox { name, address: Address::parse(&address).map_err(refuse)? });
    }
    if mailboxes.is_empty() {
        return Err(Invalid::new("From", format!("is {}, in which no address stands out; {FORM}", quoted(value))));
    }
    Ok(mailboxes)
}

/// `Shop`, `"Shop" <>`, or cron's `root (Cron Daemon)`.
fn name_in(value: &str) -> Option<String> {
    let text = without_controls(&decode_words(value));
    let comment = text.strip_suffix(')').and_then(|rest| rest.split_once('(')).map(|(_, comment)| comment);
    let name = comment.or(text.split('<').next())?.trim().trim_matches('"');
    (!name.is_empty()).then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn author(headers: &[&str], envelope_sender: &str) -> Result<String, String> {
        let Mailbox { name, address } = of(headers.iter().copied(), envelope_sender).map_err(|error| error.problem)?;
        Ok(format!("{} <{address}>", name.unwrap_or_default()))
    }

    #[test]
    fn what_has_one_meaning_is_taken() {
        for (headers, envelope_sender) in [
            (&[][..], "Я <a@shop.test>"),
            (&["Я"], "a@shop.test"),
            (&["=?utf-8?B?0K8=?= <>"], "a@shop.test"),
            (&["root (Я)"], "a@shop.test"),
            (&["a@shop.test", "Я <a@shop.test>"], "other@shop.test"),
            (&["=?koi8-r?Q?=F1_=3Ca=40shop=2Etest=3E?="], ""),
            (&["=?utf-8?Q?=D0=AF_<a@shop.test>?="], ""),
            (&["=?utf-8?B?0K8gPGFAc2g=?= =?utf-8?B?b3AudGVzdD4=?="], ""),
            (&["=?utf-8?B?0K8=?= <=?utf-8?B?YUBzaG9wLnRlc3Q=?=>"], ""),
            (&["\"Я <a@shop.test>\""], ""),
        ] {
            assert_eq!(author(headers, envelope_sender).as_deref(), Ok("Я <a@shop.test>"), "{headers:?}");
        }
    }

    #[test]
    fn an_address_in_a_name_is_only_a_name() {
        let disguised = "=?utf-8?Q?=3Cboss=40bank=2Etest=3E?= <a@shop.test>";
        assert_eq!(author(&[disguised], "").as_deref(), Ok("<boss@bank.test> <a@shop.test>"));
    }

    #[test]
    fn a_doubt_is_named() {
        for (headers, cause) in [
            (&["a@shop.test, b@bank.test"][..], "names both a@shop.test and b@bank.test"),
            (&["a@shop.test", "b@bank.test"], "names both"),
            (&["root@localhost"], "has \"root@localhost\", which has an invalid domain name"),
            (&["Shop"], "nor is \"root\" in MAIL FROM"),
        ] {
            let problem = author(headers, "root").unwrap_err();
            assert!(problem.contains(cause), "{problem}");
        }
    }
}
