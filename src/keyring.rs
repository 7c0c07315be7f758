//! The installation's secret key: it encrypts stored secrets and authenticates tokens.

use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use anyhow::Context;
use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::{digest, hmac};
use synapsea_core::token::Tokens;

/// The file in the data directory that holds a generated key.
pub const KEY_FILE: &str = "secret.key";
const SEALED_VERSION: u8 = 1;

#[derive(Clone)]
pub struct SecretKey([u8; 32]);

impl FromStr for SecretKey {
    type Err = &'static str;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        let bytes = data_encoding::HEXLOWER_PERMISSIVE.decode(hex.trim().as_bytes()).ok();
        let key = bytes.and_then(|bytes| bytes.try_into().ok());
        key.map(Self).ok_or("must be 64 hex digits; `openssl rand -hex 32` makes them")
    }
}

impl SecretKey {
    /// The key in `folder`, if there is one.
    pub fn read(folder: &Path) -> anyhow::Result<Option<Self>> {
        let path = folder.join(KEY_FILE);
        match std::fs::read_to_string(&path) {
            Ok(hex) => hex.parse().map(Some).map_err(|problem| anyhow::anyhow!("{} {problem}", path.display())),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    pub fn generate() -> Self {
        Self(random())
    }

    /// Writes the key whole or not at all, readable by its owner alone.
    pub fn save(&self, folder: &Path) -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", data_encoding::HEXLOWER.encode(&self.0))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(folder.join(KEY_FILE))?;
        std::fs::File::open(folder)?.sync_all()
    }

    /// A value for one purpose, from which neither the key nor any other such value follows.
    pub fn derive(&self, purpose: &str) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), purpose.as_bytes()).as_ref().to_vec()
    }

    /// What a database remembers of its key, to tell a wrong one at start.
    pub fn fingerprint(&self) -> Vec<u8> {
        self.derive("fingerprint")
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a stored secret cannot be encrypted or decrypted with this secret key")]
pub struct SealError;

pub struct Keyring {
    pub secret_key: SecretKey,
    pub tokens: Tokens,
    cipher: LessSafeKey,
}

impl Keyring {
    pub fn new(secret_key: SecretKey) -> Result<Self, SealError> {
        let key = UnboundKey::new(&AES_256_GCM_SIV, &secret_key.derive("stored secrets")).map_err(|_| SealError)?;
        Ok(Self { tokens: Tokens::new(&secret_key.0), cipher: LessSafeKey::new(key), secret_key })
    }

    /// Encrypts a secret of the row with this id; it cannot be opened as another row's.
    pub fn seal(&self, row: i64, secret: &[u8]) -> Result<Vec<u8>, SealError> {
        let (nonce, mut sealed) = (random::<NONCE_LEN>(), secret.to_vec());
        (self.cipher)
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(row.to_be_bytes()), &mut sealed)
            .map_err(|_| SealError)?;
        Ok([&[SEALED_VERSION][..], &nonce, &sealed].concat())
    }

    pub fn open(&self, row: i64, sealed: &[u8]) -> Result<Vec<u8>, SealError> {
        let parts = sealed.strip_prefix(&[SEALED_VERSION]).and_then(<[u8]>::split_first_chunk::<NONCE_LEN>);
        let (nonce, sealed) = parts.ok_or(SealError)?;
        let (nonce, mut buffer) = (Nonce::assume_unique_for_key(*nonce), sealed.to_vec());
        let secret = self.cipher.open_in_place(nonce, Aad::from(row.to_be_bytes()), &mut buffer);
        secret.map(|secret| secret.to_vec()).map_err(|_| SealError)
    }
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the operating system has no randomness to give");
    bytes
}

/// 160 random bits as lower-case letters and digits.
pub fn random_text() -> String {
    data_encoding::BASE32_DNSSEC.encode(&random::<20>())
}

/// How a random credential is stored. Guessing one is hopeless, so the hash need not be slow.
pub fn sha256(bytes: &[u8]) -> Vec<u8> {
    digest::digest(&digest::SHA256, bytes).as_ref().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_opens_only_with_its_key_and_in_its_row() {
        let keyring = Keyring::new(SecretKey([1; 32])).unwrap();
        let sealed = keyring.seal(7, b"secret").unwrap();
        assert_eq!(keyring.open(7, &sealed).unwrap(), b"secret");
        assert!(keyring.open(8, &sealed).is_err());
        assert!(Keyring::new(SecretKey([2; 32])).unwrap().open(7, &sealed).is_err());
    }
}
