//! Why a record will not do, as a value, so that it can be told in any language.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::net::dns::DnsError;

/// `what` is the kind of record, such as SPF.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, strum::VariantNames)]
#[serde(tag = "cause", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Fault {
    #[error("there is no {what} record at {name}")]
    Missing { what: String, name: String },
    #[error("there is no {what} record at {name}; it is at {doubled}, so give its name as {short}")]
    Doubled { what: String, name: String, doubled: String, short: String },
    #[error("there are several {what} records, and there must be exactly one")]
    Several { what: String },
    #[error("the quotes have become part of the value; enter it without them")]
    InQuotes,
    #[error("receivers do not see the record, since it does not begin with {start}")]
    Misspelt { start: String },
    #[error("the record holds another key, or only a part of this one; copy the whole value again")]
    OtherKey,
    #[error("the key is right, but a v=, k=, h= or s= tag forbids its use for RSA-SHA256 mail")]
    ForbiddingTag,
    #[error("the record does not allow the relay; add include:{include} to it")]
    RelayNotAllowed { include: String },
    #[error("the record allows only this host, but mail leaves through {relay}")]
    OnlyThisHost { relay: String },
    #[error("the record does not allow mail from {ip}")]
    AddressNotAllowed { ip: IpAddr },
    #[error("the record has a syntax error, a broken include or more than 10 DNS lookups")]
    BrokenSpf,
    #[error("{name} has no A record; publish one, or set SYNAPSEA_PUBLIC_IPS")]
    NoAddress { name: String },
    #[error("bounces would go to \"{host}\" and not to {ours}")]
    BouncesElsewhere { host: String, ours: String },
    #[error("the record needs p=none, p=quarantine or p=reject")]
    NoPolicy,
    #[error("it points at {host} and not at {ours}")]
    PointsElsewhere { host: String, ours: String },
    #[error("the DNS lookup failed: {detail}")]
    Unavailable { detail: String },
    /// As format 0001 stored them all.
    #[error("{0}")]
    #[serde(untagged)]
    InWords(String),
}

impl From<DnsError> for Fault {
    fn from(error: DnsError) -> Self {
        match error {
            DnsError::Unavailable(detail) => Self::Unavailable { detail },
            DnsError::NoSuchName => Self::Unavailable { detail: error.to_string() },
        }
    }
}

pub(super) fn or_empty<T>(result: Result<Vec<T>, DnsError>) -> Result<Vec<T>, DnsError> {
    match result {
        Err(DnsError::NoSuchName) => Ok(Vec::new()),
        other => other,
    }
}
