//! Where an installation's secret key comes from.

use anyhow::{Context, bail};

use crate::config::Storage;
use crate::keyring::{KEY_FILE, SecretKey};
use crate::store::{Backend, Database};

/// The key that was given, or the one in the data directory. Only a database that has never been served gets a new one.
pub async fn load(storage: &Storage, database: &Database) -> anyhow::Result<SecretKey> {
    if let Some(given) = &storage.secret_key {
        return Ok(given.clone());
    }
    if database.backend == Backend::Postgres {
        bail!(
            "SYNAPSEA_SECRET_KEY is required with PostgreSQL, the same on every node; `openssl rand -hex 32` makes one"
        );
    }
    let folder = storage.folder();
    if let Some(saved) = SecretKey::read(&folder)? {
        return Ok(saved);
    }
    if database.identity().await?.is_some() {
        bail!(
            "{} is missing; restore it, or set SYNAPSEA_SECRET_KEY to this database's key",
            folder.join(KEY_FILE).display()
        );
    }
    let key = SecretKey::generate();
    key.save(&folder).with_context(|| format!("cannot write {}", folder.join(KEY_FILE).display()))?;
    Ok(key)
}
