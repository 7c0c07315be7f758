//! The command line, a file for each command. Whatever goes wrong ends as one line and a non-zero exit.

mod backup;
mod classify;
mod client;
mod doctor;
mod event_line;
mod keys;
mod listen;
mod logs;
mod move_to_postgres;
mod password;
mod serve;
mod trigger;

use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches};

use crate::config::{Config, Storage};

#[derive(clap::Parser)]
#[command(name = "synapsea", version, about, max_term_width = 120)]
enum Command {
    /// Run everything: the API, the dashboard, SMTP and both queues
    Serve(Box<Config>),
    /// Check that this host is fit to send, and say how to mend what is not
    Doctor(Box<doctor::Arguments>),
    /// Make API keys
    #[command(subcommand)]
    Keys(keys::Command),
    /// Show live events, and forward them as signed webhooks to a local URL
    Listen(listen::Arguments),
    /// Make a simulated email produce an event
    Trigger(trigger::Arguments),
    /// Print a new password for a member of the dashboard, and sign them out everywhere
    ResetPassword(password::Arguments),
    /// Tell what a bounce, a complaint or an SMTP reply means
    Classify(classify::Arguments),
    /// Make a consistent copy of the data, even while serving
    Backup(backup::Arguments),
    /// Copy the data directory's database into an empty PostgreSQL database
    MoveToPostgres(Storage),
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve(config) => serve::run(*config).await,
            Self::Doctor(arguments) => doctor::run(*arguments).await,
            Self::Keys(command) => keys::run(command).await,
            Self::Listen(arguments) => listen::run(arguments).await,
            Self::Trigger(arguments) => trigger::run(arguments).await,
            Self::ResetPassword(arguments) => password::run(arguments).await,
            Self::Classify(arguments) => classify::run(arguments),
            Self::Backup(arguments) => backup::run(arguments).await,
            Self::MoveToPostgres(storage) => move_to_postgres::run(storage).await,
        }
    }
}

pub fn main() -> ExitCode {
    let matches = without_empty_variables(Command::command()).try_get_matches();
    let command = match matches.and_then(|matches| Command::from_arg_matches(&matches)) {
        Ok(command) => command,
        Err(error) if error.kind() == ErrorKind::ValueValidation => {
            eprintln!("synapsea: {}", bad_setting(&error));
            return ExitCode::from(2);
        }
        Err(error) => error.exit(),
    };
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        runtime.shutdown_timeout(Duration::from_millis(200));
        outcome
    });
    outcome.map_or_else(
        |error| {
            eprintln!("synapsea: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Compose files and systemd units spell "not set" as `NAME=`.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |name| std::env::var_os(name).is_some_and(|value| value.is_empty());
    let unset = move |flag: clap::Arg| match flag.get_env().map(ToOwned::to_owned).is_some_and(is_empty) {
        true => flag.env(None),
        false => flag,
    };
    command.mut_args(unset).mut_subcommands(without_empty_variables)
}

/// Names the flag and its variable, but not the value, which may be a secret.
fn bad_setting(error: &clap::Error) -> String {
    let usage = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let cause = error.source().map(ToString::to_string).unwrap_or_default();
    let config = Config::command();
    let flag = config
        .get_arguments()
        .find(|flag| usage.split(' ').next().and_then(|name| name.strip_prefix("--")) == flag.get_long());
    match flag.and_then(|flag| flag.get_long().zip(flag.get_env())) {
        Some((name, variable)) => format!("--{name} ({}) is wrong: {cause}", variable.display()),
        None => format!("{usage} is wrong: {cause}"),
    }
}
