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
mod progress;
mod restore;
mod rotate_key;
mod serve;
mod trigger;

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches};

use crate::config::{Config, Storage};
use crate::stop_list::workbook;

macro_rules! examples {
    ($($line:literal),+) => { concat!("Examples:", $("\n  synapsea ", $line),+) };
}

#[derive(clap::Parser)]
#[command(name = "synapsea", version, about, max_term_width = 120)]
#[command(after_help = examples!("serve --dev", "keys create", "help serve"))]
enum Command {
    /// Run everything: the API, the dashboard, SMTP and both queues
    #[command(after_help = examples!("serve --dev", "serve --hostname mail.example.com --inbound-listen 0.0.0.0:25"))]
    Serve(Box<Config>),
    /// Check that this host is fit to send, and say how to mend what is not; it takes the settings of `serve`
    #[command(after_help = examples!("doctor --hostname mail.example.com"))]
    Doctor(Box<doctor::Arguments>),
    /// Make API keys
    #[command(subcommand)]
    #[command(after_help = examples!("keys create", "keys create --project shop --send-only"))]
    Keys(keys::Command),
    /// Print a new password for a member of the dashboard, and sign them out everywhere
    #[command(after_help = examples!("reset-password anna@example.com"))]
    ResetPassword(password::Arguments),
    /// Show live events, and forward them as signed webhooks to a local URL
    #[command(after_help = examples!("listen --forward-to localhost:3000/webhooks/mail"))]
    Listen(listen::Arguments),
    /// Make a simulated email produce an event
    #[command(after_help = examples!("trigger email.bounced --tag orders"))]
    Trigger(trigger::Arguments),
    /// Tell what a bounce, a complaint or an SMTP reply means
    #[command(after_help = examples!("classify bounce.eml", "classify --json --replies < replies.tsv"))]
    Classify(classify::Arguments),
    /// Make a consistent copy of the data, even while serving
    #[command(after_help = examples!("backup /var/backups/synapsea/$(date +%F)"))]
    Backup(backup::Arguments),
    /// Put a backup in the place of the data, and keep that aside
    #[command(after_help = examples!("restore /var/backups/synapsea/2026-04-24"))]
    Restore(restore::Arguments),
    /// Replace the secret key; links, DKIM keys and webhook secrets go on working
    #[command(after_help = examples!("rotate-key", "rotate-key --after-leak"))]
    RotateKey(rotate_key::Arguments),
    /// Copy the data directory's database into an empty PostgreSQL database
    #[command(after_help = examples!("move-to-postgres --database-url postgres://synapsea@localhost/synapsea"))]
    MoveToPostgres(Storage),
    /// Print completions for a shell
    #[command(after_help = examples!("completions bash > ~/.local/share/bash-completion/completions/synapsea"))]
    Completions { shell: clap_complete::Shell },
    #[command(name = workbook::COMMAND, hide = true)]
    WorkbookToCsv { sheet: String },
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        if matches!(
            self,
            Self::Keys(_) | Self::ResetPassword(_) | Self::Restore(_) | Self::RotateKey(_) | Self::MoveToPostgres(_)
        ) {
            logs::errors_and_upgrades();
        }
        match self {
            Self::Serve(config) => serve::run(*config).await,
            Self::Doctor(arguments) => doctor::run(*arguments).await,
            Self::Keys(command) => keys::run(command).await,
            Self::ResetPassword(arguments) => password::run(arguments).await,
            Self::Listen(arguments) => listen::run(arguments).await,
            Self::Trigger(arguments) => trigger::run(arguments).await,
            Self::Classify(arguments) => classify::run(arguments),
            Self::Backup(arguments) => backup::run(arguments).await,
            Self::Restore(arguments) => restore::run(arguments).await,
            Self::RotateKey(arguments) => rotate_key::run(arguments).await,
            Self::MoveToPostgres(storage) => move_to_postgres::run(storage).await,
            Self::WorkbookToCsv { sheet } => workbook::convert_standard_input(&sheet),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "synapsea", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
        }
    }
}

pub fn main() -> ExitCode {
    let matches = without_empty_variables(Command::command()).try_get_matches();
    let command = match matches.and_then(|matches| Command::from_arg_matches(&matches)) {
        Ok(command) => command,
        Err(error) => {
            eprintln!("synapsea: {}", bad_setting(&error).unwrap_or_else(|| error.exit()));
            return ExitCode::from(2);
        }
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
    let unset = move |flag: clap::Arg| {
        if flag.get_env().map(ToOwned::to_owned).is_some_and(is_empty) { flag.env(None) } else { flag }
    };
    command.mut_args(unset).mut_subcommands(without_empty_variables)
}

/// One line that names the flag and its variable, but not the value, which may be a secret.
fn bad_setting(error: &clap::Error) -> Option<String> {
    let usage = error.get(ContextKind::InvalidArg)?.to_string();
    let (name, config) = (usage.split(' ').next()?, Config::command());
    let flag = config.get_arguments().find(|flag| flag.get_long() == name.strip_prefix("--"));
    let variable = flag.and_then(clap::Arg::get_env).map(|variable| format!(" ({})", variable.display()));
    let problem = match error.kind() {
        ErrorKind::ValueValidation => format!("is wrong: {}", error.source()?),
        ErrorKind::InvalidValue => format!(
            "must be one of: {}",
            error.get(ContextKind::ValidValue).filter(|values| !values.to_string().is_empty())?
        ),
        ErrorKind::MissingRequiredArgument if variable.is_some() => "must be set too".to_owned(),
        _ => return None,
    };
    Some(format!("{name}{} {problem}", variable.unwrap_or_default()))
}
