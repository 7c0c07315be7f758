//! A private certificate authority, with its certificates in files as an operator would have them.

use std::fs;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use synapsea::net::server_certificates::ServerCertificates;
use synapsea::net::tls::TlsAcceptor;
use tempfile::TempDir;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

/// A certificate and its key as PEM files, which last as long as this value.
pub struct Certificate {
    pub cert: PathBuf,
    pub key: PathBuf,
    _folder: TempDir,
}

impl Authority {
    pub fn create() -> Self {
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name.push(DnType::CommonName, "Lab root");
        let issuer = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
        let authority = Self { issuer, folder: TempDir::new().unwrap() };
        fs::write(authority.root(), authority.issuer.pem()).unwrap();
        authority
    }

    /// The file to give as `EXTRA_CA`.
    pub fn root(&self) -> PathBuf {
        self.folder.path().join("root.pem")
    }

    /// For a host name or an IP address.
    pub fn issue(&self, name: &str) -> Certificate {
        self.sign(CertificateParams::new([name.to_owned()]).unwrap())
    }

    pub fn issue_expired(&self, name: &str) -> Certificate {
        self.issue_until(name, jiff::civil::date(2001, 1, 1))
    }

    pub fn issue_until(&self, name: &str, day: jiff::civil::Date) -> Certificate {
        let mut request = CertificateParams::new([name.to_owned()]).unwrap();
        request.not_after = rcgen::date_time_ymd(day.year().into(), day.month() as u8, day.day() as u8);
        self.sign(request)
    }

    fn sign(&self, request: CertificateParams) -> Certificate {
        let key = KeyPair::generate().unwrap();
        Certificate::save(&request.signed_by(&key, &self.issuer).unwrap(), &key)
    }
}

impl Certificate {
    pub fn self_signed(name: &str) -> Self {
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        Self::save(&made.cert, &made.signing_key)
    }

    /// As `openssl req -x509 -subj /CN=…` makes it: marked as an authority, with its name only in the subject.
    pub fn like_openssls(name: &str, last_year: i32) -> Self {
        let (mut request, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        request.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        request.distinguished_name.push(DnType::CommonName, name);
        request.not_after = rcgen::date_time_ymd(last_year, 12, 31);
        Self::save(&request.self_signed(&key).unwrap(), &key)
    }

    fn save(certificate: &rcgen::Certificate, pair: &KeyPair) -> Self {
        let folder = TempDir::new().unwrap();
        let (cert, key) = (folder.path().join("cert.pem"), folder.path().join("key.pem"));
        fs::write(&cert, certificate.pem()).unwrap();
        fs::write(&key, pair.serialize_pem()).unwrap();
        Self { cert, key, _folder: folder }
    }

    /// It goes on serving this certificate after the files are gone.
    pub fn acceptor(&self) -> TlsAcceptor {
        ServerCertificates::new("lab.test", Some((&self.cert, &self.key))).unwrap().for_smtp().unwrap()
    }
}
