//! Why a request has failed, as a value that is stored, so that it can be told in any language.

use hyper::header::LOCATION;
use serde::{Deserialize, Serialize};

use super::http_client::{HttpError, HttpResponse};
use super::tls::TlsFault;

#[derive(Debug, Clone, Serialize, Deserialize, strum::VariantNames)]
#[serde(tag = "cause", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RequestFault {
    Status { code: u16 },
    Redirected { target: String },
    PrivateAddress { ip: String },
    NameNotFound { name: String },
    DnsFailed,
    Refused,
    TimedOut { seconds: String },
    Closed,
    Malformed,
    CertificateExpired,
    CertificateForAnother,
    CertificateUntrusted,
    NoTls,
    Other { detail: String },
}

impl RequestFault {
    pub fn of_answer(HttpResponse { status, headers, .. }: &HttpResponse) -> Option<Self> {
        match headers.get(LOCATION).and_then(|target| target.to_str().ok()) {
            _ if status.is_success() => None,
            Some(target) if status.is_redirection() => {
                Some(Self::Redirected { target: target.chars().take(200).collect() })
            }
            _ => Some(Self::Status { code: status.as_u16() }),
        }
    }
}

impl From<HttpError> for RequestFault {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::Forbidden(forbidden) => Self::PrivateAddress { ip: forbidden.0.to_string() },
            HttpError::NameNotFound(name) => Self::NameNotFound { name },
            HttpError::Dns(_) => Self::DnsFailed,
            HttpError::Refused => Self::Refused,
            HttpError::Timeout(limit) => Self::TimedOut { seconds: limit.as_secs_f32().to_string() },
            HttpError::Closed => Self::Closed,
            HttpError::Malformed(_) => Self::Malformed,
            HttpError::Tls(TlsFault::Expired, _) => Self::CertificateExpired,
            HttpError::Tls(TlsFault::OtherName, _) => Self::CertificateForAnother,
            HttpError::Tls(TlsFault::Untrusted, _) => Self::CertificateUntrusted,
            HttpError::Tls(TlsFault::NotSpoken, _) => Self::NoTls,
            HttpError::Tls(TlsFault::Other, detail) | HttpError::Other(detail) => Self::Other { detail },
        }
    }
}
