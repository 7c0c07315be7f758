//! The certificates that our listeners show, chosen by the name that the client asks for.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use rcgen::{CertificateParams, CustomExtension, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::certificate::Certificate;
use super::tls::{TlsAcceptor, provider, read_pair};

/// RFC 8737.
const CHALLENGE_PROTOCOL: &[u8] = b"acme-tls/1";

#[derive(Debug)]
pub struct ServerCertificates {
    hostname: String,
    files: Option<Files>,
    /// Until the first order is done, it lets those encrypt who do not ask who answers, as mail servers do.
    self_signed: Arc<CertifiedKey>,
    ordered: RwLock<HashMap<String, Ordered>>,
}

/// What an authority has issued for a name, and what it is to be shown during an order.
#[derive(Debug, Default)]
pub struct Ordered {
    issued: Option<(Arc<CertifiedKey>, Timestamp)>,
    challenge: Option<Arc<CertifiedKey>>,
}

impl Ordered {
    /// `issued` is a chain and its key as PEM, with the time at which it expires.
    pub fn new(name: &str, issued: Option<(Vec<u8>, Timestamp)>, challenge: Option<Vec<u8>>) -> anyhow::Result<Self> {
        let mut ordered = Self::default();
        if let Some((pem, expires_at)) = issued {
            let chain = CertificateDer::pem_slice_iter(&pem).collect::<Result<_, _>>()?;
            let pair = CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(&pem)?, &provider())?;
            ordered.issued = Some((Arc::new(pair), expires_at));
        }
        if let Some(digest) = challenge.filter(|digest| digest.len() == 32) {
            ordered.challenge = Some(self_signed(name, vec![CustomExtension::new_acme_identifier(&digest)])?);
        }
        Ok(ordered)
    }
}

impl ServerCertificates {
    /// `files` are a chain and its key.
    pub fn new(hostname: &str, files: Option<(&Path, &Path)>) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            hostname: hostname.to_owned(),
            files: files.map(|(cert, key)| Files::open(cert, key)).transpose()?,
            self_signed: self_signed(hostname, Vec::new())?,
            ordered: RwLock::default(),
        }))
    }

    pub fn for_smtp(self: &Arc<Self>) -> anyhow::Result<TlsAcceptor> {
        self.acceptor(Vec::new())
    }

    pub fn for_https(self: &Arc<Self>) -> anyhow::Result<TlsAcceptor> {
        self.acceptor(vec![b"http/1.1".to_vec(), b"http/1.0".to_vec(), CHALLENGE_PROTOCOL.to_vec()])
    }

    fn acceptor(self: &Arc<Self>, protocols: Vec<Vec<u8>>) -> anyhow::Result<TlsAcceptor> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = protocols;
        Ok(Arc::new(config).into())
    }

    pub fn set(&self, name: String, ordered: Ordered) {
        self.ordered.write().insert(name, ordered);
    }

    /// Whether one that was ordered for this name is still valid.
    pub fn has_issued(&self, name: &str, now: Timestamp) -> bool {
        self.issued(name).is_some_and(|(_, expires_at)| now < expires_at)
    }

    fn issued(&self, name: &str) -> Option<(Arc<CertifiedKey>, Timestamp)> {
        self.ordered.read().get(name)?.issued.clone()
    }

    /// Whether the files hold a valid one for this name, so that none needs ordering.
    pub fn files_cover(&self, name: &str) -> bool {
        let Some((files, name)) = self.files.as_ref().zip(ServerName::try_from(name).ok()) else { return false };
        let own = files.current().cert.first().cloned().and_then(Certificate::parse);
        own.is_some_and(|own| own.check(&name, UnixTime::now()).is_ok())
    }
}

impl ResolvesServerCert for ServerCertificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let name = hello.server_name().unwrap_or(&self.hostname);
        if hello.alpn().is_some_and(|mut protocols| protocols.any(|protocol| protocol == CHALLENGE_PROTOCOL)) {
            return self.ordered.read().get(name)?.challenge.clone();
        }
        match (self.issued(name), &self.files) {
            (Some((pair, _)), _) if !self.files_cover(name) => Some(pair),
            (_, Some(files)) => Some(files.current()),
            (_, None) => Some(self.issued(&self.hostname).map_or_else(|| self.self_signed.clone(), |(pair, _)| pair)),
        }
    }
}

fn self_signed(name: &str, extensions: Vec<CustomExtension>) -> anyhow::Result<Arc<CertifiedKey>> {
    let (mut content, key) = (CertificateParams::new([name.to_owned()])?, KeyPair::generate()?);
    content.custom_extensions = extensions;
    let chain = vec![content.self_signed(&key)?.der().clone()];
    // The pair is not compared: the library would refuse the critical extension of a challenge.
    Ok(Arc::new(CertifiedKey::new(chain, provider().key_provider.load_private_key(key.into())?)))
}

/// When each file was last changed, and its length.
type Stamps = [Option<(SystemTime, u64)>; 2];

/// PEM files that another program renews.
#[derive(Debug)]
struct Files {
    cert: PathBuf,
    key: PathBuf,
    read: Mutex<(Stamps, Arc<CertifiedKey>)>,
}

fn stamps(cert: &Path, key: &Path) -> Stamps {
    [cert, key].map(|path| path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok())
}

impl Files {
    fn open(cert: &Path, key: &Path) -> anyhow::Result<Self> {
        let read = Mutex::new((stamps(cert, key), Arc::new(read_pair(cert, key)?)));
        Ok(Self { cert: cert.to_owned(), key: key.to_owned(), read })
    }

    fn current(&self) -> Arc<CertifiedKey> {
        let now = stamps(&self.cert, &self.key);
        let (seen, pair) = &mut *self.read.lock();
        if *seen != now {
            *seen = now;
            // A renewal writes two files, and between the writes they do not match.
            match read_pair(&self.cert, &self.key) {
                Ok(renewed) => *pair = Arc::new(renewed),
                Err(error) => tracing::warn!("keeping the previous TLS certificate: {error:#}"),
            }
        }
        pair.clone()
    }
}
