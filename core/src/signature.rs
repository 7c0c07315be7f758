//! Webhook signatures: `X-Synapsea-Signature` and Standard Webhooks, from one secret.

use std::fmt;

use aws_lc_rs::hmac;
use data_encoding::HEXLOWER;
use encodify::base64::STANDARD as BASE64;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::Event;

pub const TIMESTAMP_HEADER: &str = "x-synapsea-timestamp";
pub const SIGNATURE_HEADER: &str = "x-synapsea-signature";
/// How far a request's timestamp may be from the receiver's clock.
pub const TOLERANCE_SECONDS: u64 = 300;

/// An endpoint's signing secret: `whsec_` and 32 bytes in base64. `Debug` does not show it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Secret {
    shown: String,
    /// Keyed with the secret as shown.
    own: hmac::Key,
    /// Keyed with the decoded bytes.
    standard: hmac::Key,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    #[error("the secret is not `whsec_` followed by base64")]
    Secret,
    #[error("the timestamp is not within 5 minutes of now")]
    Timestamp,
    #[error("the signature does not match")]
    Signature,
    #[error("the body is not an event: {0}")]
    Body(#[from] serde_json::Error),
}

impl Secret {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let shown = format!("whsec_{}", BASE64.encode(bytes));
        let own = hmac::Key::new(hmac::HMAC_SHA256, shown.as_bytes());
        Self { shown, own, standard: hmac::Key::new(hmac::HMAC_SHA256, bytes) }
    }

    pub fn reveal(&self) -> &str {
        &self.shown
    }

    /// The value of `X-Synapsea-Signature`.
    pub fn sign(&self, timestamp: i64, body: &[u8]) -> String {
        let mut signature = String::from("v1=");
        HEXLOWER.encode_append(mac(&self.own, &format!("{timestamp}."), body).as_ref(), &mut signature);
        signature
    }

    /// One signature of `webhook-signature`.
    pub fn sign_standard(&self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let mut signature = String::from("v1,");
        BASE64.encode_append(mac(&self.standard, &format!("{id}.{timestamp}."), body), &mut signature);
        signature
    }

    /// Checks a request, given its two headers and its body exactly as it came, and reads the event.
    pub fn verify(&self, timestamp: &str, signature: &str, body: &[u8], now: Timestamp) -> Result<Event, VerifyError> {
        self.verify_as(timestamp, signature, body, now)
    }

    /// The same for an endpoint that gets other events than those of emails, such as an `Event<StateChange>`.
    pub fn verify_as<T: serde::de::DeserializeOwned>(
        &self,
        timestamp: &str,
        signature: &str,
        body: &[u8],
        now: Timestamp,
    ) -> Result<T, VerifyError> {
        let timestamp: i64 = timestamp.parse().map_err(|_| VerifyError::Timestamp)?;
        if timestamp.abs_diff(now.as_second()) > TOLERANCE_SECONDS {
            return Err(VerifyError::Timestamp);
        }
        aws_lc_rs::constant_time::verify_slices_are_equal(self.sign(timestamp, body).as_bytes(), signature.as_bytes())
            .map_err(|_| VerifyError::Signature)?;
        Ok(serde_json::from_slice(body)?)
    }
}

fn mac(key: &hmac::Key, prefix: &str, body: &[u8]) -> hmac::Tag {
    let mut context = hmac::Context::with_key(key);
    context.update(prefix.as_bytes());
    context.update(body);
    context.sign()
}

impl std::str::FromStr for Secret {
    type Err = VerifyError;

    fn from_str(shown: &str) -> Result<Self, VerifyError> {
        let bytes = shown.strip_prefix("whsec_").and_then(|encoded| BASE64.decode(encoded).ok());
        bytes.filter(|bytes| !bytes.is_empty()).map(|bytes| Self::from_bytes(&bytes)).ok_or(VerifyError::Secret)
    }
}

impl TryFrom<String> for Secret {
    type Error = VerifyError;

    fn try_from(shown: String) -> Result<Self, VerifyError> {
        shown.parse()
    }
}

impl From<Secret> for String {
    fn from(secret: Secret) -> Self {
        secret.shown
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values come from Python's `hmac`.
    #[test]
    fn the_two_schemes_use_the_shown_and_the_decoded_secret() {
        let secret = Secret::from_bytes(&[7; 32]);
        assert_eq!(
            secret.sign(1_777_000_000, b"{}"),
            "v1=e32df326894b979c01c4d45446a7014c18f973592bcf5c51715e4b9c298e2f02"
        );
        assert_eq!(
            secret.sign_standard("ev_1", 1_777_000_000, b"{}"),
            "v1,cgvy8nEwxkDvSJQFq2ia8kgrEDx8F0R5I7Qc7O8qSek="
        );
    }

    #[test]
    fn verify_names_what_is_wrong() {
        let secret: Secret = Secret::from_bytes(&[7; 32]).reveal().parse().unwrap();
        let now = Timestamp::from_second(1_777_000_300).unwrap();
        let signature = secret.sign(1_777_000_000, b"{}");
        assert!(matches!(secret.verify("1777000000", &signature, b"{}", now), Err(VerifyError::Body(_))));
        assert!(matches!(secret.verify("1777000000", &signature, b"{ }", now), Err(VerifyError::Signature)));
        assert!(matches!(secret.verify("1776999999", &signature, b"{}", now), Err(VerifyError::Timestamp)));
        assert!(matches!(secret.verify("soon", &signature, b"{}", now), Err(VerifyError::Timestamp)));
    }
}
