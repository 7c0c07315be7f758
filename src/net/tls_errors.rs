//! Plain words for a failed handshake.

use std::error::Error;
use std::io;

use rustls::CertificateError as Bad;

const SELF_SIGNED: &str = "the certificate is self-signed, lacks its chain or comes from an unknown authority; \
                           your own certificate or authority belongs in SYNAPSEA_EXTRA_CA";
const OLD_FORMAT: &str = "the certificate has the old X.509 version 1; make one with a subjectAltName, \
                          or put this very one in SYNAPSEA_EXTRA_CA";

/// `None` if the error is not about TLS.
pub fn explain(error: &(dyn Error + 'static)) -> Option<String> {
    if let Some(wrapper) = error.downcast_ref::<io::Error>() {
        return explain(wrapper.get_ref()?);
    }
    Some(match error.downcast_ref()? {
        rustls::Error::InvalidCertificate(fault) => certificate_fault(fault).to_owned(),
        rustls::Error::NoCertificatesPresented => "the server shows no certificate".to_owned(),
        rustls::Error::InvalidMessage(_) => "the server does not speak TLS on this port".to_owned(),
        rustls::Error::PeerIncompatible(_) => "the server has no TLS version or cipher in common with us".to_owned(),
        other => format!("TLS failed: {other}"),
    })
}

/// What most people can mend without knowing more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TlsFault {
    Expired,
    OtherName,
    Untrusted,
    NotSpoken,
    Other,
}

impl TlsFault {
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        if let Some(inner) = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
            return Self::of(inner);
        }
        match error.downcast_ref() {
            Some(rustls::Error::InvalidMessage(_)) => Self::NotSpoken,
            Some(rustls::Error::InvalidCertificate(fault)) => match fault {
                Bad::Expired | Bad::ExpiredContext { .. } => Self::Expired,
                Bad::NotValidForName | Bad::NotValidForNameContext { .. } => Self::OtherName,
                _ if certificate_fault(fault) == SELF_SIGNED => Self::Untrusted,
                _ => Self::Other,
            },
            _ => Self::Other,
        }
    }
}

fn certificate_fault(fault: &Bad) -> &'static str {
    match fault {
        Bad::Expired | Bad::ExpiredContext { .. } => "the certificate has expired",
        Bad::NotValidYet | Bad::NotValidYetContext { .. } => "the certificate is not valid yet",
        Bad::NotValidForNameContext { presented, .. } if presented.is_empty() => {
            "the certificate has no subjectAltName; make one with it, or put this very one in SYNAPSEA_EXTRA_CA"
        }
        Bad::NotValidForName | Bad::NotValidForNameContext { .. } => "the certificate is for another name",
        Bad::UnknownIssuer => SELF_SIGNED,
        Bad::Revoked => "the certificate has been revoked",
        Bad::BadEncoding => "the certificate is damaged",
        Bad::BadSignature => "a signature does not fit the certificate, or the authority of that name is another one",
        Bad::InvalidPurpose | Bad::InvalidPurposeContext { .. } => "the certificate is not meant for a server",
        Bad::UnsupportedSignatureAlgorithmContext { .. }
        | Bad::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "the certificate is signed in a way that is too weak or unknown, such as SHA-1"
        }
        Bad::Other(other) => match other.0.downcast_ref() {
            Some(webpki::Error::CaUsedAsEndEntity) => SELF_SIGNED,
            Some(webpki::Error::UnsupportedCertVersion) => OLD_FORMAT,
            Some(webpki::Error::EndEntityUsedAsCa) => "the certificate is issued by one that is no authority",
            Some(webpki::Error::NameConstraintViolation) => "the certificate's authority may not vouch for this name",
            _ => "the certificate or its chain breaks the rules for X.509",
        },
        _ => "the certificate or its chain breaks the rules for X.509",
    }
}
