//! The log, on standard error. However often a fault recurs, it fills neither the disk nor the reader's screen.

use std::io::IsTerminal;

use jiff::Timestamp;
use tracing::callsite::Identifier;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

use crate::config::{Config, LogFormat};
use crate::throttle::Throttle;

/// How often one and the same warning or error is written.
const REPEATS: &str = "6/m";

struct FewRepeats(Throttle<Identifier>);

impl<S: Subscriber> tracing_subscriber::Layer<S> for FewRepeats {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let line = event.metadata();
        *line.level() > Level::WARN || self.0.admit(line.callsite(), Timestamp::now()).is_ok()
    }
}

pub fn start(config: &Config) -> anyhow::Result<()> {
    // Libraries log their queries and peers, so only their errors are let through.
    let filter = Targets::new().with_default(Level::ERROR).with_target("synapsea", config.log_level);
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false).with_target(false);
    let lines = match config.log_format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(FewRepeats(Throttle::new(REPEATS.parse()?))).with(filter).init();
    Ok(())
}

/// For a command that may upgrade the database, or that uses an operation, which logs the cause of a fault and returns
/// only that there was one.
pub fn errors_and_upgrades() {
    let filter = Targets::new().with_default(Level::ERROR).with_target("synapsea::store::migrate", Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).without_time();
    tracing_subscriber::registry().with(lines.with_ansi(std::io::stderr().is_terminal())).with(filter).init();
}
