//! `synapsea rotate-key`. After a crash at any point a key that is still known opens the database, and the command can
//! be run again.

use anyhow::{Context, ensure};

use crate::clock::Clock;
use crate::config::Storage;
use crate::keyring::{KEY_FILE, SecretKey};
use crate::secret_key;
use crate::store::Database;

const COSTS: &str = "\
- Links in mail that was already sent stop working: tracked links and unsubscribe links.
  - Bounces and complaints about that mail are no longer recognised.
  - The events URL of each hosted relay changes, and must be given to its provider again.
If the database has leaked too, also rotate each DKIM key and webhook secret, change the relays' passwords, and revoke
the old certificates. New ones are ordered at the next start.";

#[derive(clap::Args)]
pub struct Arguments {
    /// The key to replace SYNAPSEA_SECRET_KEY with; a key in the data directory is generated
    #[arg(long, env = "SYNAPSEA_NEW_SECRET_KEY", value_name = "HEX", hide_env_values = true)]
    new_secret_key: Option<SecretKey>,

    /// Let the old key open the database too, until every node has the new one and this is run again
    #[arg(long, conflicts_with = "after_leak")]
    keep_old: bool,

    /// Also replace the data key beneath it, so that the old key can neither read nor forge links
    #[arg(long)]
    after_leak: bool,

    /// Accept what --after-leak costs
    #[arg(long, requires = "after_leak")]
    yes: bool,

    #[command(flatten)]
    storage: Storage,
}

pub async fn run(Arguments { new_secret_key, keep_old, after_leak, yes, storage }: Arguments) -> anyhow::Result<()> {
    ensure!(yes || !after_leak, "nothing was changed. Add --yes to accept what --after-leak costs:\n  {COSTS}");
    let (folder, is_in_a_file) = (storage.folder(), storage.secret_key.is_none());
    ensure!(
        is_in_a_file || new_secret_key.is_some(),
        "give the new key in SYNAPSEA_NEW_SECRET_KEY; `openssl rand -hex 32` makes one"
    );
    if storage.database_url.is_none() {
        folder.expect_database()?;
    }
    let database = Database::open(&storage.location(), Clock::default()).await?;
    ensure!(database.identity().await?.is_some(), "this database has never been served, so it has no key yet");

    let _only_rotation = database.folder.as_ref().map(|folder| folder.lock_for_opening()).transpose()?;
    let mut _no_server = None;
    if after_leak && database.folder.is_some() {
        _no_server = Some(folder.lock_for_serving().context("stop the server first")?);
    } else if after_leak {
        let nodes = database.connected_nodes().await?;
        ensure!(nodes.is_empty(), "stop every node first; these are running: {}", nodes.join(", "));
    }

    let (old, new) = (secret_key::load(&storage, &database).await?, new_secret_key.unwrap_or_else(SecretKey::generate));
    ensure!(old != new, "SYNAPSEA_NEW_SECRET_KEY is the same as SYNAPSEA_SECRET_KEY; give the old key and the new one");
    let keyring = match database.unlock(storage.mode(), &old).await {
        Ok(keyring) => keyring,
        // An earlier run has got this far.
        Err(error) => database.unlock(storage.mode(), &new).await.or(Err(error))?,
    };
    database.set_secret_keys(&keyring, &[&old, &new]).await?;
    if is_in_a_file {
        new.replace_saved(&folder).with_context(|| format!("cannot write {}", folder.join(KEY_FILE).display()))?;
    }
    if after_leak {
        database.replace_data_key(&keyring, &new).await?;
    } else if !keep_old {
        database.set_secret_keys(&keyring, &[&new]).await?;
    }
    database.close().await;

    if is_in_a_file {
        println!("The new key is in {}. Earlier backups keep their own.", folder.join(KEY_FILE).display());
    } else {
        println!("Now set SYNAPSEA_SECRET_KEY to the new key on every node. Earlier backups need the old one.");
    }
    if after_leak {
        println!("The data key is replaced too:\n  {COSTS}");
    } else if keep_old {
        println!(
            "Both keys open the database. When every node has the new one, run this again with both and without --keep-old."
        );
    } else {
        println!("The old key no longer opens the database. If it has leaked, see --after-leak.");
    }
    Ok(())
}
