//! `synapsea serve`: starts a node, says what to do next, and stops it on a signal.

use std::io::Write;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::field::display;

use crate::accounts::keys;
use crate::app::{Addresses, App, local_url};
use crate::clock::Clock;
use crate::config::{Config, LogFormat};
use crate::dashboard::{self, Entrance};

pub async fn run(config: Config) -> anyhow::Result<()> {
    super::logs::start(&config)?;
    // The usual soft limit of 1,024 files is less than the connections that a busy node keeps.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    // Caught, a limit on the size of files is a full disk like any other, and not the end of the process.
    drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let mut app = App::start(config, Clock::default()).await?;
    let welcome = if app.service.config.storage.dev { dev_welcome(&app) } else { String::new() };
    let welcome = welcome + &dashboard_welcome(&app).await;
    let welcome = match app.service.config.log_format {
        LogFormat::Text => welcome,
        // A container's log holds both streams, and whoever collects it expects only JSON.
        LogFormat::Json => format!("{}\n", serde_json::json!({"level": "INFO", "message": welcome.trim()})),
    };
    // Nobody may be reading, and that is no reason to stop.
    let _ = std::io::stdout().write_all(welcome.as_bytes());
    warn_if_logins_are_impossible(&app.service.config);
    if app.service.config.hold {
        tracing::warn!("on hold: mail and webhooks wait, and leave at the first start without --hold");
    }
    log_listeners(app.addresses);

    let signal = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let served = app.serve_until(signal).await;
    tracing::info!(cause = served.as_ref().err().map(display), "stopping");
    let stopped = tokio::select! {
        stopped = app.stop() => stopped,
        _ = interrupt.recv() => Err(anyhow::anyhow!("stopped at once; work in flight will be done again")),
    };
    served.and(stopped)
}

fn warn_if_logins_are_impossible(config: &Config) {
    let is_open_to_others = !config.submission_listen.ip().is_loopback();
    if is_open_to_others && !config.has_certificates() && config.networks_for_plain_logins().is_empty() {
        tracing::warn!(
            "no other host or container can log in over SMTP; set SYNAPSEA_ACME_EMAIL or SYNAPSEA_TLS_CERT, or name a \
             private range in SYNAPSEA_SUBMISSION_TRUSTED_NETWORKS"
        );
    }
}

fn log_listeners(Addresses { http, https, tracking, inbound, submission, submission_tls }: Addresses) {
    let (https, tracking, submission_tls) = (https.map(display), tracking.map(display), submission_tls.map(display));
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(version, %http, https, tracking, %inbound, %submission, submission_tls, "serving");
}

async fn dashboard_welcome(app: &App) -> String {
    let config = &app.service.config;
    // Behind a proxy, the public URL may lead only to the paths for readers.
    let public = config.public_url.clone().filter(|_| config.https_listen.is_some() && config.is_public_url_secure());
    let url = public.unwrap_or_else(|| local_url(app.addresses.http));
    match dashboard::entrance(&app.service).await {
        Ok(Entrance::Developer(path)) => {
            format!("4. See it all in the dashboard. This link signs you in:\n\n   {url}{path}\n\n")
        }
        Ok(Entrance::FirstRun(path)) => {
            format!("Open this link to create the dashboard's owner. It works once:\n\n   {url}{path}\n\n")
        }
        Ok(Entrance::SignIn(path)) => format!("The dashboard is at {url}{path}\n"),
        // The node is at work already, and a moment without the database is no reason to end that.
        Err(error) => {
            tracing::warn!(%error, "if the dashboard has no owner yet, the next start shows the link that creates one");
            String::new()
        }
    }
}

fn dev_welcome(app: &App) -> String {
    let key = keys::development_token(&app.service.store, app.service.config.dev_key.as_deref());
    let url = local_url(app.addresses.http);
    // After `cargo run`, it is not on the path.
    let program = std::env::args_os().next().unwrap_or_else(|| "synapsea".into());
    let program = program.display();
    format!(
        r#"Synapsea is running in development mode: no mail leaves this machine.

1. In another terminal, send an email:

   export SYNAPSEA_URL={url} SYNAPSEA_API_KEY={key}
   curl {url}/v1/emails -H "Authorization: Bearer {key}" -H "Content-Type: application/json" \
     -d '{{"from": "shop@example.com", "to": "anna@example.com", "subject": "Hello", "html": "<p>It works</p>"}}'

2. See what became of it:

   curl {url}/v1/events -H "Authorization: Bearer {key}"

   For other events, send to bounced@, rejected@, complained@, opened@, clicked@ or failed@simulator.test.

3. Have the events posted to your application, signed, and cause one:

   {program} listen --forward-to localhost:3000/webhooks/mail
   {program} trigger email.bounced

"#
    )
}
