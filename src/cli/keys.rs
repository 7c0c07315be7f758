//! `synapsea keys`. It writes to the database directly, so it works whether or not a server is running.

use anyhow::bail;

use crate::accounts::{Name, keys, projects};
use crate::clock::Clock;
use crate::config::Storage;
use crate::error::quoted;
use crate::grant::Grant;
use crate::store::Database;
use crate::store::NO_PROJECT;
use crate::store::keys::Permission;
use crate::store::projects::DEFAULT_PROJECT;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new key. It is not stored, and cannot be shown again
    Create {
        /// The project that the key opens; it is made if it is new [default: the only one, or else `default`]
        #[arg(long)]
        project: Option<Name>,
        /// What the dashboard calls the key
        #[arg(long, default_value = "command line")]
        name: Name,
        /// Let it send, and nothing else
        #[arg(long)]
        send_only: bool,
        /// Make a key of the whole installation: for projects and routes, and with X-Synapsea-Project for any project
        #[arg(long, conflicts_with_all = ["project", "send_only"])]
        admin: bool,
        #[command(flatten)]
        storage: Storage,
    },
}

pub async fn run(Command::Create { project, name, send_only, admin, storage }: Command) -> anyhow::Result<()> {
    let is_new = Database::open_existing(&storage.location(), Clock::default()).await?.is_none();
    let database = Database::open(&storage.location(), Clock::default()).await?;
    // A key that opens nothing is the usual end of a wrong data directory, or of a misspelled project.
    if is_new {
        let place =
            if storage.database_url.is_some() { "PostgreSQL".into() } else { storage.folder().display().to_string() };
        eprintln!("Made a new database in {place}");
    }
    let key = if admin {
        keys::create(&database, Grant::of_operator(NO_PROJECT), &name, Permission::Admin, None).await?
    } else {
        let permission = if send_only { Permission::SendOnly } else { Permission::Full };
        keys::create(&database, open_project(&database, project).await?, &name, permission, None).await?
    };
    database.close().await;
    println!("{}", key.token);
    Ok(())
}

async fn open_project(database: &Database, named: Option<Name>) -> anyhow::Result<Grant> {
    let known = database.projects().await?;
    let names: Vec<&str> = known.iter().map(|project| project.name.as_str()).collect();
    let name = match (named, &known[..]) {
        (Some(name), _) => name,
        (None, [only]) => return Ok(Grant::of_operator(only.id)),
        (None, _) if known.is_empty() || names.contains(&DEFAULT_PROJECT) => {
            DEFAULT_PROJECT.parse().map_err(anyhow::Error::msg)?
        }
        (None, _) => bail!("there are several projects; name one with --project: {}", names.join(", ")),
    };
    let grant = projects::open_as_operator(database, &name).await?;
    let is_the_usual_first = names.is_empty() && name.as_str() == DEFAULT_PROJECT;
    if !is_the_usual_first && !names.contains(&name.as_str()) {
        let others = if names.is_empty() { String::new() } else { format!(", beside {}", names.join(", ")) };
        eprintln!("Made the new project {}{others}", quoted(name.as_str()));
    }
    Ok(grant)
}
