//! DKIM keys and signatures (RFC 6376): RSA-2048 with SHA-256, the one kind that every receiver checks.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa;
use aws_lc_rs::signature::KeyPair as _;
use bytes::Bytes;
use encodify::base64;
use mail_auth::common::crypto::{RsaKey, Sha256};
use mail_auth::common::headers::HeaderWriter;
use mail_auth::dkim::{Canonicalization, DkimSigner, Done};
use rustls::pki_types::PrivateKeyDer;

/// Named once more than they occur, so that adding one breaks the signature (RFC 6376 §8.15).
const OVERSIGNED: &[&str] = &["From", "To", "Cc", "Reply-To", "Subject", "Date", "Message-ID", "Content-Type"];

/// RFC 8058 §4 and RFC 9477 §3.1 void their headers unless they are signed, and so does Gmail with `Feedback-ID`.
const SIGNED: &[&str] = &[
    "MIME-Version",
    "Content-Transfer-Encoding",
    "In-Reply-To",
    "References",
    "CFBL-Address",
    "CFBL-Feedback-ID",
    "Feedback-ID",
    "List-Id",
    "List-Unsubscribe",
    "List-Unsubscribe-Post",
];

/// Those of both lists that some relays replace, or add where they are missing.
const REWRITTEN: &[&str] = &["Date", "Message-ID", "Feedback-ID", "List-Unsubscribe", "List-Unsubscribe-Post"];

/// Which headers a signature covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Coverage {
    Full,
    /// Those that outlast a relay which rewrites headers.
    Lasting,
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("an RSA key could not be generated")]
    Generation,
    #[error("the DKIM key is not an RSA private key in PKCS #8 form")]
    Malformed,
}

pub struct KeyPair {
    /// PKCS #8.
    pub private_der: Vec<u8>,
    /// Base64 of the SubjectPublicKeyInfo: the `p=` of the DNS record.
    pub public_key: String,
}

/// Makes a new key. This computes for tens to hundreds of milliseconds, so keep it off an async thread.
pub fn generate() -> Result<KeyPair, KeyError> {
    let generate = || -> Result<_, aws_lc_rs::error::Unspecified> {
        let pair = rsa::KeyPair::generate(rsa::KeySize::Rsa2048)?;
        let public_key = base64::STANDARD.encode(pair.public_key().as_der()?.as_ref());
        Ok(KeyPair { private_der: pair.as_der()?.as_ref().to_vec(), public_key })
    };
    generate().map_err(|_| KeyError::Generation)
}

/// Signs for one domain. Making one checks the key, which costs more than a signature: keep it.
pub struct Signer(DkimSigner<RsaKey<Sha256>, Done>);

impl Signer {
    pub fn new(domain: &str, selector: &str, private_der: &[u8], coverage: Coverage) -> Result<Self, KeyError> {
        let mut headers = [OVERSIGNED, OVERSIGNED, SIGNED].concat();
        headers.retain(|name| coverage == Coverage::Full || !REWRITTEN.contains(name));
        let key = RsaKey::from_key_der(PrivateKeyDer::Pkcs8(private_der.into())).map_err(|_| KeyError::Malformed)?;
        let signer = DkimSigner::from_key(key)
            .domain(domain)
            .selector(selector)
            .headers(headers)
            .header_canonicalization(Canonicalization::Relaxed)
            // mail-auth's relaxed body hash is wrong for a body that ends in a line of spaces.
            .body_canonicalization(Canonicalization::Simple);
        Ok(Self(signer))
    }

    /// The `DKIM-Signature` header for a message. With a checked key, only a fault in the RSA library gives `None`.
    pub(super) fn sign(&self, message: &[Bytes]) -> Option<Bytes> {
        let mut stream = self.0.sign_streaming();
        for chunk in message {
            stream.write(chunk);
        }
        let signature = stream.finish().inspect_err(|error| tracing::error!(%error, "DKIM signing failed")).ok()?;
        Some(signature.to_header().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::testing::{dkim_passes, draft, file, signed, stamp};
    use crate::message::{Body, Draft, Stamp};

    #[tokio::test]
    async fn the_signature_passes_however_the_body_ends() {
        for text in ["", "a", "a\n", "a\n \n", "a\n\n\n", ".\n", "я \r"] {
            for attachments in [vec![], vec![file("a.bin", &[1; 40_000])]] {
                let body = Body::compose(Draft { text: Some(text.into()), attachments, ..draft() }).unwrap();
                assert!(dkim_passes(&signed(&body, &stamp())).await, "{text:?}");
            }
        }
    }

    #[tokio::test]
    async fn changing_or_adding_an_important_header_breaks_it() {
        let stamp = Stamp { unsubscribe_url: Some("https://t.test/u/1"), ..stamp() };
        let raw = signed(&Body::compose(draft()).unwrap(), &stamp);
        assert!(dkim_passes(&raw).await);
        for name in ["From", "Subject", "To", "Reply-To", "Content-Type"] {
            assert!(!dkim_passes(&format!("{name}: x@shop.test\r\n{raw}")).await, "{name}");
        }
        for name in ["CFBL-Address", "CFBL-Feedback-ID", "Feedback-ID", "List-Unsubscribe", "List-Unsubscribe-Post"] {
            assert!(!dkim_passes(&raw.replace(&format!("\n{name}: "), &format!("\n{name}: x"))).await, "{name}");
        }
    }

    #[test]
    fn a_damaged_key_is_refused() {
        assert!(matches!(Signer::new("shop.test", "s", b"key", Coverage::Full), Err(KeyError::Malformed)));
    }
}
