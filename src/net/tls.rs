//! Whom we trust as a TLS client.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme, WantsVerifier,
};
pub use tokio_rustls::TlsAcceptor;

use super::certificate::Certificate;
pub use super::tls_errors::{TlsFault, explain};

pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

pub(super) fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

#[derive(Debug, Clone)]
pub struct Trust {
    /// Demands a certificate for the host's name from the system's roots or the extra ones.
    pub verified: Arc<ClientConfig>,
    /// Encrypts without asking who answers (RFC 7435).
    pub any_certificate: Arc<ClientConfig>,
}

impl Trust {
    pub fn load(extra_ca: Option<&Path>) -> anyhow::Result<Self> {
        let config = |verifier| {
            let builder = client_builder()?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
            anyhow::Ok(Arc::new(builder.with_no_client_auth()))
        };
        Ok(Self { verified: config(Verifier::with_roots(extra_ca)?)?, any_certificate: config(Verifier::Anyone)? })
    }
}

#[derive(Debug)]
enum Verifier {
    Anyone,
    /// The system's roots are read on first use: many installations never verify a certificate.
    Roots {
        extra: RootCertStore,
        /// The same, for a server that shows one of them itself.
        pinned: Vec<Certificate>,
        loaded: OnceLock<Option<Arc<WebPkiServerVerifier>>>,
    },
}

impl Verifier {
    fn with_roots(extra_ca: Option<&Path>) -> anyhow::Result<Self> {
        let (mut extra, mut pinned) = (RootCertStore::empty(), Vec::new());
        if let Some(path) = extra_ca {
            for root in read_certificates(path)? {
                pinned.extend(Certificate::parse(root.clone()));
                extra.add(root).with_context(|| format!("{} holds an unusable certificate", path.display()))?;
            }
        }
        Ok(Self::Roots { extra, pinned, loaded: OnceLock::new() })
    }

    fn pinned(&self, shown: &CertificateDer<'_>) -> Option<&Certificate> {
        let Self::Roots { pinned, .. } = self else { return None };
        pinned.iter().find(|pinned| pinned.der == *shown)
    }

    /// Puts one question to the library's verifier, or gives `unasked` if anyone will do.
    fn ask<T>(
        &self,
        unasked: T,
        question: impl FnOnce(&WebPkiServerVerifier) -> Result<T, rustls::Error>,
    ) -> Result<T, rustls::Error> {
        let Self::Roots { extra, loaded, .. } = self else { return Ok(unasked) };
        let verifier = loaded.get_or_init(|| {
            let mut roots = extra.clone();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().ok()
        });
        question(verifier.as_ref().ok_or(CertificateError::UnknownIssuer)?)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(pinned) = self.pinned(certificate) {
            pinned.check(name, now)?;
            return Ok(ServerCertVerified::assertion());
        }
        self.ask(ServerCertVerified::assertion(), |roots| roots.verify_server_cert(certificate, chain, name, ocsp, now))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if let Some(pinned) = self.pinned(certificate) {
            let key =
                webpki::RawPublicKeyEntity::try_from(&pinned.public_key).or(Err(CertificateError::BadEncoding))?;
            let schemes = provider().signature_verification_algorithms.mapping.iter();
            let mut algorithms = schemes.filter(|(scheme, _)| *scheme == signed.scheme).flat_map(|(_, list)| *list);
            let is_valid =
                algorithms.any(|&algorithm| key.verify_signature(algorithm, message, signed.signature()).is_ok());
            return is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into());
        }
        self.ask(HandshakeSignatureValid::assertion(), |roots| {
            roots.verify_tls12_signature(message, certificate, signed)
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if let Some(pinned) = self.pinned(certificate) {
            let algorithms = provider().signature_verification_algorithms;
            return rustls::crypto::verify_tls13_signature_with_raw_key(
                message,
                &pinned.public_key,
                signed,
                &algorithms,
            );
        }
        self.ask(HandshakeSignatureValid::assertion(), |roots| {
            roots.verify_tls13_signature(message, certificate, signed)
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}

/// What a verifying client makes of a server's certificate.
pub struct Examined {
    pub fault: Option<rustls::Error>,
    pub expires: Option<jiff::Timestamp>,
}

pub fn examine(cert: &Path, key: &Path, name: &str, extra_ca: Option<&Path>) -> anyhow::Result<Examined> {
    let pair = read_pair(cert, key)?;
    let (own, verifier, name) = (pair.end_entity_cert()?, Verifier::with_roots(extra_ca)?, name.try_into()?);
    let fault_at = |time| verifier.verify_server_cert(own, &pair.cert[1..], &name, &[], time).err();
    // The library tells a certificate's last day only by refusing it after that day.
    let expires = match fault_at(UnixTime::since_unix_epoch(Duration::MAX)) {
        Some(rustls::Error::InvalidCertificate(CertificateError::ExpiredContext { not_after, .. })) => {
            jiff::Timestamp::from_second(not_after.as_secs().try_into()?).ok()
        }
        _ => None,
    };
    Ok(Examined { fault: fault_at(UnixTime::now()), expires })
}

pub(super) fn read_pair(cert: &Path, key_file: &Path) -> anyhow::Result<CertifiedKey> {
    let chain = read_certificates(cert)?;
    let key = PrivateKeyDer::from_pem_file(key_file)
        .with_context(|| format!("cannot read a PEM private key from {}", key_file.display()))?;
    CertifiedKey::from_der(chain, key, &provider())
        .with_context(|| format!("{} is not a usable key for {}", key_file.display(), cert.display()))
}

fn read_certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read certificates from {}", path.display()))?;
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(certificates)
}
