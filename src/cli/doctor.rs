//! `synapsea doctor`. It takes the settings of `serve`, prints a line for each check, and fails if any check does.

use std::io::Write;

use synapsea_core::address::DomainName;

use crate::config::Config;
use crate::doctor::{self, Grade};

#[derive(clap::Args)]
#[command(mut_args(hide_settings))]
pub struct Arguments {
    /// The domain whose mail server is greeted, to see that port 25 is open; no mail is sent
    #[arg(long, env = "SYNAPSEA_PROBE_DOMAIN", value_name = "DOMAIN", default_value = "gmail.com")]
    #[arg(value_parser = |text: &str| DomainName::parse(text).map_err(|problem| format!("it {problem}")))]
    probe_domain: DomainName,
    #[command(flatten)]
    config: Config,
}

/// `serve --help` lists them.
fn hide_settings(flag: clap::Arg) -> clap::Arg {
    let is_own = flag.get_id() == "probe_domain";
    flag.hide(!is_own)
}

pub async fn run(Arguments { probe_domain, config }: Arguments) -> anyhow::Result<()> {
    let findings = doctor::examine(&config, &probe_domain).await?;
    let count = |grade| findings.iter().filter(|finding| finding.grade == grade).count();
    let mut out = std::io::stdout().lock();
    for finding in &findings {
        writeln!(out, "{finding}")?;
    }
    let (failures, warnings) = (count(Grade::Failure), count(Grade::Warning));
    anyhow::ensure!(failures == 0, "{failures} of {} checks failed", findings.len());
    Ok(writeln!(out, "\nNo check failed. Warnings: {warnings}.")?)
}
