//! Whether each route lets mail out, and where its relay is to post events.

use synapsea_core::address::DomainName;

use super::storage::Installation;
use super::{Diagnosis, Topic};
use crate::config::Config;
use crate::routes::trial::{self, Passed, TrialFailure};
use crate::routing::{RelayRoute, Route, Routing};
use crate::service::Network;
use crate::transport::Blame;

pub struct RouteCheck<'a> {
    pub config: &'a Config,
    pub network: &'a Network,
    pub installation: &'a Installation,
    pub routing: &'a Routing,
    /// Whose mail server a direct route greets.
    pub probe: &'a DomainName,
}

impl RouteCheck<'_> {
    /// `default` is left out if the rules give it no mail.
    pub async fn all(&self) -> Vec<Diagnosis> {
        let routes = self.routing.routes.iter().filter(|route| !route.is_default() || self.routing.is_in_use(route));
        let checks = routes.map(|route| async move {
            match &route.relay {
                _ if route.settings.is_paused => vec![self.paused(route)],
                Some(relay) => self.relay(route, relay).await.into_iter().chain(self.events(route)).collect(),
                None => vec![self.direct(route).await],
            }
        });
        futures_util::future::join_all(checks).await.into_iter().flatten().collect()
    }

    /// With no routes of one's own, nothing speaks of them.
    fn topic(&self, route: &Route, subject: &str) -> String {
        if self.routing.routes.len() == 1 {
            subject.to_owned()
        } else {
            format!("{subject} of the route {}", route.name)
        }
    }

    fn paused(&self, route: &Route) -> Diagnosis {
        let (topic, fix) = (self.topic(route, "sending"), "resume it in the dashboard");
        if self.routing.routes.iter().any(|other| self.routing.is_in_use(other) && !other.settings.is_paused) {
            Topic(&topic).warning("it is paused", fix)
        } else {
            Topic(&topic).failure("it is paused, so no mail leaves", fix)
        }
    }

    async fn direct(&self, route: &Route) -> Diagnosis {
        let topic = self.topic(route, &format!("outbound port {}", self.config.mx_port));
        match trial::run(self.network, route, "", Some(self.probe)).await {
            Ok(passed) => Topic(&topic).fine(passed.words),
            Err(TrialFailure { words, .. }) => Topic(&topic).failure(
                words,
                "ask your hosting provider to open the port, or send through a relay with SYNAPSEA_RELAY_URL; \
                 --probe-domain tries another receiver",
            ),
        }
    }

    async fn relay(&self, route: &Route, relay: &RelayRoute) -> Vec<Diagnosis> {
        let topic = self.topic(route, "relay");
        let setting = |field: &str| {
            if route.is_default() {
                format!("SYNAPSEA_RELAY_{}", field.to_uppercase())
            } else {
                format!("its `{field}`")
            }
        };
        let likely = trial::sender(self.routing, (route, relay), None, self.installation.domains.iter().flatten());
        let sender = likely.clone().unwrap_or_else(|| trial::postmaster(self.network));
        let tried = trial::run(self.network, route, &sender, None).await;
        let waits_for_reports = relay.hosted.is_none() && !relay.is_delivered_on_accept;
        let gets_none = |passed: &Passed| !passed.offers_reports || !relay.reports_by_mail();
        let silence = (waits_for_reports && tried.as_ref().is_ok_and(gets_none)).then(|| {
            Topic(&self.topic(route, "reports")).warning(
                "the relay will report no delivery to us, so its mail stays `sent`",
                format!("set {} to on-accept, to count mail as delivered once the relay has it", setting("delivered")),
            )
        });
        let login = match tried {
            Ok(passed) => Topic(&topic).fine(passed.words),
            Err(TrialFailure { blame: Blame::Sender, words }) => {
                let fix = format!(
                    "verify your domain with the relay; if it takes only its login as the sender, set {} to that address",
                    setting("envelope_sender")
                );
                // With no domain yet, the sender was only a guess.
                if likely.is_some() { Topic(&topic).failure(words, fix) } else { Topic(&topic).warning(words, fix) }
            }
            Err(TrialFailure { words, .. }) => Topic(&topic).failure(
                words,
                format!(
                    "check the host, port, user and password in {}; port 465 takes smtps://, others smtp://",
                    setting("url")
                ),
            ),
        };
        [login].into_iter().chain(silence).collect()
    }

    fn events(&self, route: &Route) -> Option<Diagnosis> {
        let (title, topic) = (route.hosted()?.dialect().title, self.topic(route, "events"));
        let lost = format!("{title} has no URL to post to, so its mail stays `sent` and nobody is stop-listed");
        Some(match self.installation.keyring.as_ref().map(|keyring| route.events_url(self.config, keyring)) {
            Some(Some(url)) => Topic(&topic).fine(format!("{title} is to post them to {url}")),
            None if self.config.public_url.is_some() => {
                Topic(&topic).warning(lost, "start `synapsea serve` once, which makes the URL, and run this again")
            }
            _ => Topic(&topic).warning(lost, "set SYNAPSEA_PUBLIC_URL to the https:// address of this server"),
        })
    }
}
