//! What a certificate says, for one that is trusted as it is and not for who has issued it.
//!
//! The TLS library refuses what plain `openssl req -x509` makes, even as a root: it is marked as an authority, and often
//! has its name only in the subject.

use std::net::IpAddr;
use std::time::Duration;

use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

#[derive(Debug)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub public_key: SubjectPublicKeyInfoDer<'static>,
    /// Since 1970.
    pub not_before: Duration,
    pub not_after: Duration,
    /// Host names and addresses.
    names: Vec<String>,
}

impl Certificate {
    pub fn parse(der: CertificateDer<'static>) -> Option<Self> {
        let content = x509_cert::Certificate::from_der(&der).ok()?.tbs_certificate;
        let names = match content.get::<SubjectAltName>().ok()? {
            Some((_, alternatives)) => alternatives.0.iter().filter_map(text_of).collect(),
            None => {
                let subject = content.subject.0.iter().flat_map(|part| part.0.iter());
                let common_names = subject.filter(|part| part.oid == COMMON_NAME);
                common_names.filter_map(|name| str::from_utf8(name.value.value()).ok().map(str::to_owned)).collect()
            }
        };
        Some(Self {
            public_key: content.subject_public_key_info.to_der().ok()?.into(),
            not_before: content.validity.not_before.to_unix_duration(),
            not_after: content.validity.not_after.to_unix_duration(),
            names,
            der,
        })
    }

    pub(super) fn check(&self, host: &ServerName<'_>, now: UnixTime) -> Result<(), CertificateError> {
        let (host, time) = (host.to_str(), Duration::from_secs(now.as_secs()));
        let host = host.trim_end_matches('.');
        let covers = |name: &String| match name.strip_prefix("*.") {
            Some(parent) => host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(parent)),
            None => name.eq_ignore_ascii_case(host),
        };
        if time < self.not_before {
            Err(CertificateError::NotValidYet)
        } else if time > self.not_after {
            Err(CertificateError::ExpiredContext { time: now, not_after: UnixTime::since_unix_epoch(self.not_after) })
        } else if self.names.iter().any(covers) {
            Ok(())
        } else {
            Err(CertificateError::NotValidForName)
        }
    }
}

fn text_of(name: &GeneralName) -> Option<String> {
    match name {
        GeneralName::DnsName(host) => Some(host.to_string()),
        GeneralName::IpAddress(octets) => {
            let v4 = <[u8; 4]>::try_from(octets.as_bytes()).map(IpAddr::from);
            v4.or_else(|_| <[u8; 16]>::try_from(octets.as_bytes()).map(IpAddr::from)).ok().map(|ip| ip.to_string())
        }
        _ => None,
    }
}
