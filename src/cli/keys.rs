//! `synapsea keys`. It writes to the database directly, so it works whether or not a server is running.

use std::io::IsTerminal;

use crate::accounts::{Name, keys, projects};
use crate::clock::Clock;
use crate::config::Storage;
use crate::grant::Grant;
use crate::store::Database;
use crate::store::projects::{DEFAULT_PROJECT, NO_PROJECT, Permission};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new key. It is not stored, and cannot be shown again
    Create {
        /// The project that the key opens; it is made if it is new
        #[arg(long, default_value = DEFAULT_PROJECT)]
        project: Name,
        /// What the dashboard calls the key
        #[arg(long, default_value = "command line")]
        name: Name,
        /// Let it send, and nothing else
        #[arg(long)]
        send_only: bool,
        /// Make a key of the whole installation: for routes, and with X-Synapsea-Project for any project
        #[arg(long, conflicts_with_all = ["project", "send_only"])]
        admin: bool,
        #[command(flatten)]
        storage: Storage,
    },
}

pub async fn run(Command::Create { project, name, send_only, admin, storage }: Command) -> anyhow::Result<()> {
    super::logs::errors_only();
    let database = Database::open(&storage.location(), Clock::default()).await?;
    let key = if admin {
        keys::create(&database, Grant::of_operator(NO_PROJECT), &name, Permission::Admin).await?
    } else {
        tell_of_a_new_project(&database, &project, &storage).await?;
        let permission = if send_only { Permission::SendOnly } else { Permission::Full };
        keys::create(&database, projects::open_as_operator(&database, &project).await?, &name, permission).await?
    };
    database.close().await;
    println!("{key}");
    Ok(())
}

/// A key that opens nothing is the usual end of a wrong data directory or a renamed project.
async fn tell_of_a_new_project(database: &Database, project: &Name, storage: &Storage) -> anyhow::Result<()> {
    let known: Vec<String> = database.projects().await?.into_iter().map(|project| project.name).collect();
    if !known.iter().any(|known| known == project.as_str()) && std::io::stderr().is_terminal() {
        let place =
            if storage.database_url.is_some() { "PostgreSQL".into() } else { storage.folder().display().to_string() };
        let others = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        eprintln!("Making the new project {:?} in {place}. Projects there so far: {others}", project.as_str());
    }
    Ok(())
}
