//! The DNS records of a sending domain, and what a check has found of each.

mod check;
mod fault;
mod spf;
mod zone_file;

use serde::{Deserialize, Serialize};
use synapsea_core::address::{DomainName, registrable_domain};

pub use self::check::{check_spf_include, tag};
pub use self::fault::Fault;
pub use self::spf::{Senders, SpfNeeds};
pub use self::zone_file::zone_file;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Dkim,
    Spf,
    ReturnPath,
    Dmarc,
    Tracking,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub purpose: Purpose,
    /// `TXT`, `MX` or `CNAME`.
    pub kind: String,
    pub name: String,
    pub value: String,
    pub priority: Option<u16>,
    pub required: bool,
}

impl Record {
    fn new(purpose: Purpose, name: String, value: String, required: bool) -> Self {
        let (kind, priority) = match purpose {
            Purpose::ReturnPath => ("MX", Some(10)),
            Purpose::Tracking => ("CNAME", None),
            Purpose::Dkim | Purpose::Spf | Purpose::Dmarc => ("TXT", None),
        };
        Self { purpose, kind: kind.to_owned(), name, value, priority, required }
    }

    /// The registered domain, which is the zone unless a subdomain has been delegated.
    pub fn zone(&self) -> &str {
        registrable_domain(&self.name).unwrap_or(&self.name)
    }

    /// As a DNS panel wants it that appends the zone by itself.
    pub fn relative_name(&self) -> &str {
        self.name.strip_suffix(self.zone()).and_then(|rest| rest.strip_suffix('.')).unwrap_or("@")
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Verified,
    Missing,
    Wrong,
    /// DNS did not answer, so nothing was learnt.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckedRecord {
    pub record: Record,
    pub status: Status,
    pub found: Vec<String>,
    pub problem: Option<Fault>,
}

#[derive(Debug, Clone)]
pub struct DkimKey {
    pub selector: String,
    /// The base64 SubjectPublicKeyInfo.
    pub public_key: String,
}

impl DkimKey {
    pub fn name_in(&self, domain: &DomainName) -> String {
        format!("{}._domainkey.{domain}", self.selector)
    }
}

/// Everything that decides what a domain must publish.
#[derive(Debug, Clone)]
pub struct Expected {
    pub domain: DomainName,
    pub key: DkimKey,
    pub next_key: Option<DkimKey>,
    pub return_path_domain: String,
    /// The tracking host, and what it is an alias of.
    pub tracking: Option<(String, String)>,
    pub spf: SpfNeeds,
}

impl Expected {
    pub fn records(&self) -> Vec<Record> {
        let Self { domain, return_path_domain, spf, .. } = self;
        let senders = &spf.senders;
        let dkim = |key: &DkimKey, required| {
            Record::new(Purpose::Dkim, key.name_in(domain), format!("v=DKIM1; k=rsa; p={}", key.public_key), required)
        };
        let mut records = vec![dkim(&self.key, true)];
        records.extend(self.next_key.iter().map(|key| dkim(key, false)));
        if senders.gets_bounces || !senders.includes.is_empty() {
            records.push(Record::new(
                Purpose::Spf,
                return_path_domain.clone(),
                spf.for_a_return_path(),
                senders.is_direct,
            ));
        }
        if !senders.includes_of_the_domain.is_empty() {
            records.push(Record::new(Purpose::Spf, domain.to_string(), spf.for_the_domain(), false));
        }
        records.push(Record::new(
            Purpose::ReturnPath,
            return_path_domain.clone(),
            spf.hostname.clone(),
            senders.gets_bounces,
        ));
        records.push(Record::new(Purpose::Dmarc, format!("_dmarc.{domain}"), "v=DMARC1; p=none".to_owned(), false));
        if let Some((host, target)) = self.tracking.clone() {
            records.push(Record::new(Purpose::Tracking, host, target, false));
        }
        records
    }
}
