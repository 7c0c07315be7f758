//! What a domain's DNS must allow for, given the routes that its mail can take.

use std::sync::Arc;

use synapsea_core::address::DomainName;
use synapsea_core::id::ProjectId;

use super::envelope_sender::{EnvelopeSender, mailbox_host_spf};
use super::{RelayRoute, Route, Routing};
use crate::net::guard::is_public;
use crate::net::records::Senders;

const LOCAL_ENDINGS: [&str; 7] = ["internal", "local", "lan", "localdomain", "localhost", "svc", "arpa"];

impl Routing {
    /// Each once, in the order of the rules.
    pub fn routes_from(&self, project: ProjectId, domain: &DomainName) -> Vec<&Arc<Route>> {
        let mut routes: Vec<&Arc<Route>> = Vec::new();
        for rule in self.rules.iter().filter(|rule| rule.covers_sender(project, domain.as_str())) {
            for route in rule.routes.iter().filter_map(|name| self.route(name)) {
                if routes.iter().all(|known| known.id != route.id) {
                    routes.push(route);
                }
            }
            if rule.asks_only_for_the_sender() {
                break;
            }
        }
        routes
    }

    /// Whether any reports come by mail.
    pub fn needs_inbound_port(&self) -> bool {
        self.routes
            .iter()
            .any(|route| self.is_in_use(route) && route.relay.as_ref().is_none_or(RelayRoute::reports_by_mail))
    }

    pub fn senders_of(&self, project: ProjectId, domain: &DomainName) -> Senders {
        senders(self.routes_from(project, domain), Some(domain))
    }

    /// Of all domains together.
    pub fn all_senders(&self) -> Senders {
        senders(self.routes.iter().filter(|route| self.is_in_use(route)), None)
    }
}

fn senders<'a>(routes: impl IntoIterator<Item = &'a Arc<Route>>, domain: Option<&DomainName>) -> Senders {
    let mut senders = Senders::default();
    for route in routes {
        let Some(relay) = &route.relay else {
            (senders.is_direct, senders.gets_bounces) = (true, true);
            senders.has_own_host |= route.egress.sources.is_empty();
            senders.sources.extend(route.egress.sources.iter().map(|source| (source.ip, source.hostname.clone())));
            continue;
        };
        senders.gets_bounces |= relay.reports_by_mail();
        match (&relay.sender, relay.hosted) {
            (EnvelopeSender::ReturnPath, Some(hosted)) => senders.includes.push(hosted.dialect().spf_include),
            (EnvelopeSender::ReturnPath, None) if is_nearby(relay.server.host()) => senders.has_own_host = true,
            (EnvelopeSender::ReturnPath, None) => senders.unknown_relays.push(relay.server.host().to_owned()),
            (EnvelopeSender::Address(address), _) if Some(address.domain()) != domain => {}
            _ => senders.includes_of_the_domain.extend(mailbox_host_spf(&relay.server)),
        }
    }
    senders
}

/// On this host, in a container beside it, or behind the same NAT.
fn is_nearby(host: &str) -> bool {
    let is_a_local_name = || host.rsplit_once('.').is_none_or(|(_, ending)| LOCAL_ENDINGS.contains(&ending));
    host.parse().map_or_else(|_| is_a_local_name(), |ip| !is_public(ip))
}
