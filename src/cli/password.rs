//! `synapsea reset-password`. It writes to the database directly, so it works whether or not a server is running.

use anyhow::{Context, bail};
use synapsea_core::address::Address;

use crate::accounts::sign_in;
use crate::clock::Clock;
use crate::config::Storage;
use crate::store::Database;

#[derive(clap::Args)]
pub struct Arguments {
    /// The address that the member signs in with
    email: Address,
    #[command(flatten)]
    storage: Storage,
}

pub async fn run(Arguments { email, storage }: Arguments) -> anyhow::Result<()> {
    let as_it_is = Database::open_existing(&storage.location(), Clock::default()).await?;
    as_it_is.context("there is no database here; give the server's --data-dir or --database-url")?.close().await;
    let database = Database::open(&storage.location(), Clock::default()).await?;
    let Some(member) = database.member_named(&email.key()).await? else {
        let members: Vec<String> = database.members().await?.into_iter().map(|member| member.email).collect();
        if members.is_empty() {
            bail!("this database has no members; check --data-dir, or open the link that `synapsea serve` prints");
        }
        bail!("{email} is not a member; the members are {}", members.join(", "));
    };
    let new = sign_in::reset_password(&database, &member).await?;
    database.close().await;
    println!("{new}");
    Ok(())
}
