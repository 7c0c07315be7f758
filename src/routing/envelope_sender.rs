//! Whom a relay is given as the sender in `MAIL FROM`.

use std::fmt;
use std::str::FromStr;

use synapsea_core::address::{Address, registrable_domain};

use crate::transport::Relay;

/// Mailbox providers whose servers take only their login as the sender: their domains, and their name for SPF.
const MAILBOX_HOSTS: [(&[&str], &str); 3] = [
    (&["yandex.ru", "yandex.com", "yandex.by", "yandex.kz", "yandex.com.tr", "ya.ru"], "_spf.yandex.net"),
    (&["mail.ru", "inbox.ru", "list.ru", "bk.ru", "internet.ru"], "_spf.mail.ru"),
    (&["office365.com", "outlook.com"], "spf.protection.outlook.com"),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EnvelopeSender {
    /// The copy's own, by which reports find their way back.
    ReturnPath,
    From,
    Address(Address),
}

impl EnvelopeSender {
    /// The one that this relay is known to take.
    pub(super) fn usual_at(relay: &Relay) -> Self {
        match relay.user().filter(|_| mailbox_host_spf(relay).is_some()).map(Address::parse) {
            Some(Ok(login)) => Self::Address(login),
            // The login is the short name of a mailbox, and the mail must come from that mailbox.
            Some(Err(_)) => Self::From,
            None => Self::ReturnPath,
        }
    }
}

pub(super) fn mailbox_host_spf(relay: &Relay) -> Option<&'static str> {
    let domain = registrable_domain(relay.host().trim_end_matches('.'))?;
    MAILBOX_HOSTS.iter().find(|(domains, _)| domains.contains(&domain)).map(|&(_, include)| include)
}

impl FromStr for EnvelopeSender {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "return_path" | "return-path" => Ok(Self::ReturnPath),
            "from" => Ok(Self::From),
            address => Address::parse(address).map(Self::Address).or(Err("must be return_path, from, or one address")),
        }
    }
}

impl fmt::Display for EnvelopeSender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ReturnPath => f.write_str("return_path"),
            Self::From => f.write_str("from"),
            Self::Address(address) => address.fmt(f),
        }
    }
}
