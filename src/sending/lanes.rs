//! Which lane mail waits in, and what holds each lane back.

use std::sync::Arc;
use std::time::Duration;

use synapsea_core::address::SIMULATOR_DOMAIN;
use synapsea_core::schedule::Rate;

use crate::queue::{Limits, SharedLimits};
use crate::routing::{Choice, DEFAULT_CONNECTIONS, Route, Routing};
use crate::service::Service;
use crate::store::MailLane;
use crate::store::emails::Email;
use crate::transport::Site;

/// Our own alerts pass, since one of them tells of the pause.
pub fn is_held_by_a_pause(service: &Service, email: &Email) -> bool {
    !email.internal && service.store.directory().is_paused(email.project)
}

pub fn of_site(service: &Service, route: &Route, site: &Site) -> MailLane {
    if !service.network.transport.has_answered(&route.egress, site) {
        return MailLane::NewAddress { route: route.name.clone(), site: site.name.clone(), address: site.address };
    }
    under_a_rate(service, route, site)
        .unwrap_or_else(|| MailLane::Site { route: route.name.clone(), site: site.name.clone() })
}

/// The lane in which the site's mail must take its turn, if its provider has a rate.
pub fn under_a_rate(service: &Service, route: &Route, site: &Site) -> Option<MailLane> {
    service.network.rates.of(&site.provider)?;
    Some(MailLane::Provider { route: route.name.clone(), provider: site.provider.clone() })
}

/// Whether the lane is the site's own, with or without an address.
pub fn belongs_to(lane: &MailLane, route: &Route, site: &Site) -> bool {
    match lane {
        MailLane::Site { route: own, site: name } | MailLane::NewAddress { route: own, site: name, .. } => {
            *own == route.name && *name == site.name
        }
        _ => false,
    }
}

pub fn stalled(routing: &Routing, routes: &[Arc<str>]) -> MailLane {
    MailLane::Stalled { rules_revision: routing.stored.rules_revision, routes: routes.join(",").into() }
}

pub fn held(routing: &Routing, routes: &[Arc<str>]) -> MailLane {
    MailLane::Held { rules_revision: routing.stored.rules_revision, routes: routes.join(",").into() }
}

/// In words, for a message about the lane's mail.
pub fn destination(lane: &MailLane) -> String {
    match lane {
        MailLane::Site { site: name, .. }
        | MailLane::NewAddress { site: name, .. }
        | MailLane::Provider { provider: name, .. } => name.to_string(),
        MailLane::Relay { route: name } | MailLane::Stalled { routes: name, .. } => format!("the route {name}"),
        other => other.to_string(),
    }
}

/// The lane of a route that takes no mail is a passage: its backlog moves on to other routes, or stalls.
pub fn limits(service: &Service, lane: &MailLane) -> Limits {
    let (route, provider) = match lane {
        _ if service.config.hold => return Limits::PAUSED,
        MailLane::Paused { project } if service.store.directory().is_paused(*project) => return Limits::PAUSED,
        MailLane::Paused { .. } => return Limits::PASSAGE,
        MailLane::Lookup | MailLane::Retry => return Limits::NONE,
        MailLane::Simulator { domain } => {
            let rates = &service.network.rates;
            let rate = if &**domain == SIMULATOR_DOMAIN { rates.named_exactly(domain) } else { rates.of(domain) };
            return Limits { interval: rate.map(Rate::interval), ..Limits::NONE };
        }
        MailLane::Stalled { rules_revision, routes } => return limits_of_stalled(service, *rules_revision, routes),
        MailLane::Held { rules_revision, routes } => return limits_of_held(service, *rules_revision, routes),
        MailLane::Relay { route } | MailLane::Site { route, .. } | MailLane::NewAddress { route, .. } => (route, None),
        MailLane::Provider { route, provider } => (route, Some(provider)),
    };
    let routing = service.routing();
    let route = routing.route(route).filter(|route| route.obstacle(service.clock.now()).is_none());
    let Some(route) = route.filter(|route| route.relay.is_some() == matches!(lane, MailLane::Relay { .. })) else {
        return Limits::PASSAGE;
    };
    let Share { connections, interval } = Share::of(service, route);
    if route.relay.is_some() || connections == Some(0) {
        return Limits { concurrency: connections, interval, ..Limits::NONE };
    }
    let shared = SharedLimits { gate: route.id, concurrency: connections.unwrap_or(usize::MAX), interval };
    Limits {
        interval: provider.and_then(|provider| service.network.rates.of(provider)).map(Rate::interval),
        shared: (connections.is_some() || interval.is_some()).then_some(shared),
        ..Limits::NONE
    }
}

/// Without another route, mail tries a resting one a copy at a time, and is deferred and expires as usual.
fn limits_of_stalled(service: &Service, rules_revision: i64, routes: &str) -> Limits {
    let routing = service.routing();
    match routing.choose(routes.split(','), service.clock.now()) {
        _ if rules_revision != routing.stored.rules_revision => Limits::PASSAGE,
        Choice::Ready(_) | Choice::None => Limits::PASSAGE,
        Choice::Resting(route) => {
            let Share { connections, interval } = Share::of(service, route);
            Limits { concurrency: Some(connections.unwrap_or(1).min(1)), interval, ..Limits::NONE }
        }
    }
}

fn limits_of_held(service: &Service, rules_revision: i64, routes: &str) -> Limits {
    let routing = service.routing();
    match routing.choose(routes.split(','), service.clock.now()) {
        Choice::None if rules_revision == routing.stored.rules_revision => Limits::PAUSED,
        _ => Limits::PASSAGE,
    }
}

/// This node's part of a route's limits. The parts of all nodes add up to the whole.
struct Share {
    connections: Option<usize>,
    interval: Option<Duration>,
}

impl Share {
    fn of(service: &Service, route: &Route) -> Self {
        let (rank, nodes) = service.store.rank_among_nodes();
        let usual = route.relay.as_ref().map(|_| DEFAULT_CONNECTIONS);
        let connections = route.settings.max_connections.or(usual).map(|most| most as usize);
        let senders = nodes.min(connections.unwrap_or(nodes));
        // The `*` of `PROVIDER_LIMITS` is, like all its entries, for each node.
        let of_the_settings = service.network.rates.of_others().filter(|_| route.is_default() && route.relay.is_some());
        Self {
            connections: connections.map(|most| most / nodes + usize::from(rank < most % nodes)),
            interval: route.rate.map(|rate| rate.interval() * senders as u32).or(of_the_settings.map(Rate::interval)),
        }
    }
}
