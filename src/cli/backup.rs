//! `synapsea backup`. The folder that it fills is a data directory.

use std::path::PathBuf;

use anyhow::Context;

use crate::config::Storage;
use crate::keyring::{KEY_FILE, SecretKey};
use crate::store::backup;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where the copy goes; it is made if it is new, and must not hold another copy
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    storage: Storage,
}

pub async fn run(Arguments { folder, storage }: Arguments) -> anyhow::Result<()> {
    // A key that is given as a setting is kept apart from the data on purpose, so it stays out of the copy.
    let is_given = storage.secret_key.is_some() || storage.database_url.is_some();
    let key = if is_given { None } else { SecretKey::read(&storage.folder())? };
    let backup = backup::back_up(&storage.location(), &folder, &super::progress::bar()?).await?;
    if let Some(key) = &key {
        let is_current = SecretKey::read(&storage.folder())?.as_ref() == Some(key);
        anyhow::ensure!(is_current, "the secret key was replaced meanwhile; run this again");
        key.save(&folder).with_context(|| format!("cannot write {}", folder.join(KEY_FILE).display()))?;
    }
    backup.put_in_place()?;
    let dev = if storage.dev { " --dev" } else { "" };
    println!("Backed up. To restore: synapsea restore{dev} {}", folder.display());
    if key.is_none() {
        println!("The secret key is not in the copy; serve it with the same SYNAPSEA_SECRET_KEY.");
    }
    Ok(())
}
