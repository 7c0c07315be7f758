//! The mode and the secret keys that a database belongs with, and replacing those keys.

use anyhow::{Context, bail};

use super::sql::{sql, words};
use super::transaction::Tx;
use super::{Database, Result};
use crate::keyring::{Keyring, SecretKey};

/// Every column that the data key encrypts, by table. A session's notice is left out: losing one is harmless.
pub const SEALED_COLUMNS: [(&str, &str); 6] = [
    ("acme_accounts", "sealed_credentials"),
    ("certificates", "sealed_pem"),
    ("domains", "sealed_next_key"),
    ("domains", "sealed_private_key"),
    ("endpoints", "sealed_secrets"),
    ("routes", "sealed_settings"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    Live,
    /// All mail goes to the simulator.
    Dev,
}

words!(Mode);

impl Database {
    /// The mode and the key fingerprint that the database was first served with.
    pub async fn identity(&self) -> Result<Option<(Mode, Vec<u8>)>> {
        let query = sql!("SELECT mode, key_fingerprint FROM installation WHERE mode IS NOT NULL");
        self.first(query, |row| Ok((row.read()?, row.read()?))).await
    }

    /// Remembers the mode and the key if the database is new, and refuses others if it is not.
    pub async fn unlock(&self, mode: Mode, key: &SecretKey) -> anyhow::Result<Keyring> {
        if self.identity().await?.is_none() {
            let first = "UPDATE installation SET mode = ?, key_fingerprint = ? WHERE mode IS NULL";
            self.write(sql!(first, mode, key.fingerprint().as_slice())).await?;
        }
        let (known_mode, first_key) = self.identity().await?.context("the database is damaged")?;
        match (known_mode, mode) {
            (Mode::Dev, Mode::Live) => {
                bail!("this database was made by `serve --dev`; add --dev, or choose another --data-dir for real mail")
            }
            (Mode::Live, Mode::Dev) => {
                bail!("this database holds real mail, which --dev would not send; choose another --data-dir")
            }
            _ => {}
        }
        let wrapped: Vec<Vec<u8>> = self.all(sql!("SELECT wrapped FROM wrapped_keys"), |row| row.read()).await?;
        if let Some(keyring) = wrapped.iter().find_map(|wrapped| Keyring::from_wrapped(wrapped, key).ok()) {
            Ok(keyring)
        } else if !wrapped.is_empty() {
            bail!("SYNAPSEA_SECRET_KEY (or secret.key) is not the key that `rotate-key` last gave this database")
        } else if first_key != key.fingerprint() {
            bail!("SYNAPSEA_SECRET_KEY (or secret.key) is not the key that this database was made with")
        } else {
            Ok(Keyring::of_first_key(key)?)
        }
    }

    /// From now on these secret keys open the database, and no others.
    pub async fn set_secret_keys(&self, keyring: &Keyring, keys: &[&SecretKey]) -> Result<()> {
        let mut tx = self.begin().await?;
        wrap(&mut tx, keyring, keys).await?;
        tx.commit().await
    }

    /// Encrypts every stored secret anew, all or none. No node may be running, since it would go on with the old key.
    pub async fn replace_data_key(&self, old: &Keyring, secret_key: &SecretKey) -> Result<()> {
        let (new, mut tx) = (old.with_new_data_key()?, self.begin().await?);
        // These replace themselves, so what has leaked of them need not stay in use.
        tx.run(sql!("DELETE FROM acme_accounts")).await?;
        tx.run(sql!("UPDATE certificates SET due_at = ?", self.clock.now())).await?;
        for (table, column) in SEALED_COLUMNS {
            let query = sql!(format!("SELECT id, {column} FROM {table} WHERE {column} IS NOT NULL"));
            for (id, sealed) in tx.all(query, |row| Ok((row.read::<i64>()?, row.read::<Vec<u8>>()?))).await? {
                let sealed = new.seal(id, &old.open(id, &sealed)?)?;
                tx.run(sql!(format!("UPDATE {table} SET {column} = ? WHERE id = ?"), sealed.as_slice(), id)).await?;
            }
        }
        wrap(&mut tx, &new, &[secret_key]).await?;
        tx.commit().await
    }
}

async fn wrap(tx: &mut Tx, keyring: &Keyring, keys: &[&SecretKey]) -> Result<()> {
    tx.run(sql!("DELETE FROM wrapped_keys")).await?;
    for (id, key) in keys.iter().enumerate() {
        tx.run(sql!("INSERT INTO wrapped_keys (id, wrapped) VALUES (?, ?)", id, keyring.wrap(key)?.as_slice())).await?;
    }
    Ok(())
}
