//! `synapsea restore`.

use std::path::PathBuf;

use crate::config::Storage;
use crate::store::Folder;
use crate::store::restore::{Restored, Waiting, restore};

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that `synapsea backup` has made; it is left as it is
    #[arg(value_name = "DIR")]
    backup: PathBuf,

    #[command(flatten)]
    storage: Storage,
}

pub async fn run(Arguments { backup, storage }: Arguments) -> anyhow::Result<()> {
    anyhow::ensure!(
        storage.database_url.is_none(),
        "a backup is restored into a data directory. Do that without SYNAPSEA_DATABASE_URL, then run \
         `synapsea move-to-postgres` with an empty database"
    );
    let folder = storage.folder();
    let Restored { waiting, aside, has_an_older_key } =
        restore(&Folder(backup), &folder, storage.mode(), storage.secret_key).await?;
    let Waiting { recipients, not_yet_due, webhooks, newest_event_at } = waiting;
    println!("Restored into {folder}.");
    if let Some(time) = newest_event_at {
        println!(
            "Its newest event is of {time:.0}. What happened after the backup is not in it, nor on its stop-list."
        );
    }
    if let Some(aside) = aside {
        println!("What was there before is now in {}.", aside.display());
    }
    if has_an_older_key {
        println!(
            "It has brought its own secret key back. If that one was replaced, run `synapsea rotate-key` as you did then."
        );
    }
    if recipients + webhooks == 0 {
        println!("Nothing in it is waiting to be sent.");
    } else {
        println!(
            "Still waiting to be sent:\n{recipients:>12}  emails, by recipient ({not_yet_due} not due yet)\n\
             {webhooks:>12}  webhooks\n\
             They go out after the start, even if the old server has sent them since. To look at them or cancel them \
             first, serve with --hold."
        );
    }
    Ok(())
}
