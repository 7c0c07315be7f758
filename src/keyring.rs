//! The secret key, and the data keys beneath it, which encrypt stored secrets and authenticate tokens.
//!
//! An installation's first secret key is its data key too. Later ones only wrap the data keys, so replacing the secret
//! key changes no link and no stored secret.

use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use anyhow::Context;
use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::{digest, hmac};
use synapsea_core::token::Tokens;
use tempfile::NamedTempFile;

/// What is shown in the place of a stored secret. Given back, it keeps that secret.
pub const HIDDEN: &str = "(hidden)";
/// The file in the data directory that holds a generated key.
pub const KEY_FILE: &str = "secret.key";
const SEALED_VERSION: u8 = 1;
const WRAPPING: &str = "data keys";

#[derive(Clone, PartialEq, Eq)]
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

    /// Writes the key whole or not at all, readable by its owner alone. It never replaces another.
    pub fn save(&self, folder: &Path) -> std::io::Result<()> {
        self.draft_in(folder)?.persist_noclobber(folder.join(KEY_FILE))?;
        std::fs::File::open(folder)?.sync_all()
    }

    pub fn replace_saved(&self, folder: &Path) -> std::io::Result<()> {
        self.draft_in(folder)?.persist(folder.join(KEY_FILE))?;
        std::fs::File::open(folder)?.sync_all()
    }

    fn draft_in(&self, folder: &Path) -> std::io::Result<NamedTempFile> {
        let mut file = NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", data_encoding::HEXLOWER.encode(&self.0))?;
        file.as_file().sync_all().map(|()| file)
    }

    /// A value for one purpose, from which neither the key nor any other such value follows.
    fn derive(&self, purpose: &str) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), purpose.as_bytes()).as_ref().to_vec()
    }

    /// What a database remembers of its first key, to tell a wrong one at start.
    pub fn fingerprint(&self) -> Vec<u8> {
        self.derive("fingerprint")
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a stored secret cannot be encrypted or decrypted with this secret key")]
pub struct SealError;

struct Cipher(LessSafeKey);

impl Cipher {
    fn new(key: &SecretKey, purpose: &str) -> Result<Self, SealError> {
        let key = UnboundKey::new(&AES_256_GCM_SIV, &key.derive(purpose)).map_err(|_| SealError)?;
        Ok(Self(LessSafeKey::new(key)))
    }

    fn seal(&self, row: i64, secret: &[u8]) -> Result<Vec<u8>, SealError> {
        let (nonce, mut sealed) = (random::<NONCE_LEN>(), secret.to_vec());
        (self.0)
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(row.to_be_bytes()), &mut sealed)
            .map_err(|_| SealError)?;
        Ok([&[SEALED_VERSION][..], &nonce, &sealed].concat())
    }

    fn open(&self, row: i64, sealed: &[u8]) -> Result<Vec<u8>, SealError> {
        let parts = sealed.strip_prefix(&[SEALED_VERSION]).and_then(<[u8]>::split_first_chunk::<NONCE_LEN>);
        let (nonce, sealed) = parts.ok_or(SealError)?;
        let (nonce, mut buffer) = (Nonce::assume_unique_for_key(*nonce), sealed.to_vec());
        let secret = self.0.open_in_place(nonce, Aad::from(row.to_be_bytes()), &mut buffer);
        secret.map(|secret| secret.to_vec()).map_err(|_| SealError)
    }
}

pub struct Keyring {
    pub tokens: Tokens,
    data_key: SecretKey,
    /// Never replaced, since a digest cannot be made again without what it hides.
    digest_key: SecretKey,
    cipher: Cipher,
}

impl Keyring {
    pub fn of_first_key(key: &SecretKey) -> Result<Self, SealError> {
        Self::new(key.clone(), key.clone())
    }

    fn new(data_key: SecretKey, digest_key: SecretKey) -> Result<Self, SealError> {
        let cipher = Cipher::new(&data_key, "stored secrets")?;
        Ok(Self { tokens: Tokens::new(&data_key.0), data_key, digest_key, cipher })
    }

    pub fn with_new_data_key(&self) -> Result<Self, SealError> {
        Self::new(SecretKey::generate(), self.digest_key.clone())
    }

    pub fn wrap(&self, secret_key: &SecretKey) -> Result<Vec<u8>, SealError> {
        Cipher::new(secret_key, WRAPPING)?.seal(0, &[self.data_key.0, self.digest_key.0].concat())
    }

    pub fn from_wrapped(wrapped: &[u8], secret_key: &SecretKey) -> Result<Self, SealError> {
        match Cipher::new(secret_key, WRAPPING)?.open(0, wrapped)?.as_chunks() {
            (&[data_key, digest_key], []) => Self::new(SecretKey(data_key), SecretKey(digest_key)),
            _ => Err(SealError),
        }
    }

    /// A secret for one purpose.
    pub fn derive(&self, purpose: &str) -> Vec<u8> {
        self.data_key.derive(purpose)
    }

    /// What is stored to know a text again without keeping it.
    pub fn digest(&self, text: &str) -> Vec<u8> {
        self.digest_key.derive(text)
    }

    /// Encrypts a secret of the row with this id; it cannot be opened as another row's.
    pub fn seal(&self, row: i64, secret: &[u8]) -> Result<Vec<u8>, SealError> {
        self.cipher.seal(row, secret)
    }

    pub fn open(&self, row: i64, sealed: &[u8]) -> Result<Vec<u8>, SealError> {
        self.cipher.open(row, sealed)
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
        let keyring = Keyring::of_first_key(&SecretKey([1; 32])).unwrap();
        let sealed = keyring.seal(7, b"secret").unwrap();
        assert_eq!(keyring.open(7, &sealed).unwrap(), b"secret");
        assert!(keyring.open(8, &sealed).is_err());
        assert!(Keyring::of_first_key(&SecretKey([2; 32])).unwrap().open(7, &sealed).is_err());
    }
}
