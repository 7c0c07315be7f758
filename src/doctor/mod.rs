//! Whether this host is fit to send. The checks only look: they send no mail and store nothing, so they can run before
//! the first start or beside a server. Whatever is not fine comes with its fix.

mod certificates;
mod mail;
mod reach;
mod routes;
mod storage;

use std::fmt;

use synapsea_core::address::DomainName;

use self::routes::RouteCheck;
use crate::config::Config;
use crate::routing::LiveRouting;
use crate::service::Network;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Grade {
    #[strum(to_string = "ok")]
    Fine,
    /// Mail goes out, but something is lost or at risk.
    #[strum(to_string = "warn")]
    Warning,
    #[strum(to_string = "FAIL")]
    Failure,
}

pub struct Diagnosis {
    pub grade: Grade,
    topic: String,
    seen: String,
    fix: Option<String>,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Remote servers and zones are quoted, and must not be able to drive the terminal.
        write!(f, "{:<4}  {}: {}", self.grade, self.topic, self.seen.replace(char::is_control, " "))?;
        if let Some(fix) = &self.fix {
            write!(f, "\n      fix: {fix}")?;
        }
        Ok(())
    }
}

/// What a check is about.
#[derive(Clone, Copy)]
struct Topic<'a>(&'a str);

impl Topic<'_> {
    fn fine(self, seen: impl fmt::Display) -> Diagnosis {
        Diagnosis { grade: Grade::Fine, topic: self.0.to_owned(), seen: seen.to_string(), fix: None }
    }

    fn warning(self, seen: impl fmt::Display, fix: impl Into<String>) -> Diagnosis {
        Diagnosis { grade: Grade::Warning, fix: Some(fix.into()), ..self.fine(seen) }
    }

    fn failure(self, seen: impl fmt::Display, fix: impl Into<String>) -> Diagnosis {
        Diagnosis { grade: Grade::Failure, ..self.warning(seen, fix) }
    }
}

/// `probe` is the domain whose mail server a direct route greets.
pub async fn examine(config: &Config, probe: &DomainName) -> anyhow::Result<Vec<Diagnosis>> {
    let network = Network::new(config)?;
    let (database, installation) = storage::database(config, &network.hostname).await;
    let routing = LiveRouting::new(config)?.current(|| installation.routing.clone(), config);
    let mail = async {
        if config.storage.dev {
            return vec![Topic("mail").fine("with --dev it all goes to the simulator, and needs no DNS")];
        }
        let routes = RouteCheck { config, network: &network, installation: &installation, routing: &routing, probe };
        let (host, routes, domains) = tokio::join!(
            mail::host(config, &network, &routing),
            routes.all(),
            mail::domains(config, &network, &routing, &installation),
        );
        let inbound = routing.needs_inbound_port().then(|| reach::inbound(config));
        let spf = mail::spf_include(config, &network, &routing).await;
        host.into_iter().chain(spf).chain(routes).chain(inbound).chain(domains).collect()
    };
    let (mail, public_url) = tokio::join!(mail, reach::public_url(config, &network, installation.keyring.as_ref()));
    let certificates = certificates::all(config, &network.hostname, &installation.certificates);
    Ok(mail
        .into_iter()
        .chain([public_url])
        .chain(certificates)
        .chain([database])
        .chain(storage::disk(&config.storage))
        .collect())
}
