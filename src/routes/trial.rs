//! Trying a route without sending anything.

use std::sync::Arc;
use std::time::Duration;

use synapsea_core::address::{Address, DomainName};

use super::find;
use crate::error::Result;
use crate::grant::Grant;
use crate::routing::{EnvelopeSender, RelayRoute, Route, Routing};
use crate::sending::copy::return_path;
use crate::service::{Network, Service};
use crate::store::domains::Domain;
use crate::store::route_health::RouteNews;
use crate::transport::{Blame, SmtpResult};

/// A delivery would wait minutes for a greeting; a person would not.
const TIMEOUT: Duration = Duration::from_secs(35);

pub struct TrialFailure {
    pub blame: Blame,
    pub words: String,
}

impl From<SmtpResult> for TrialFailure {
    fn from(result: SmtpResult) -> Self {
        Self { blame: result.blame, words: result.explanation() }
    }
}

pub struct Passed {
    pub words: String,
    /// Whether a relay can be asked to report on each delivery.
    pub offers_reports: bool,
}

pub type Tried = std::result::Result<Passed, TrialFailure>;

/// A relay is logged into and given `sender`. A direct route has its sources checked, and greets the MX of `to_domain`.
pub async fn run(network: &Network, route: &Route, sender: &str, to_domain: Option<&DomainName>) -> Tried {
    let trial = async {
        let Some(relay) = &route.relay else {
            return Ok(Passed { words: try_direct(network, route, to_domain).await?, offers_reports: false });
        };
        let tried = network.transport.try_relay(&relay.server, &route.egress, sender).await;
        let failure = match tried {
            Ok(offers) => {
                let words = format!("{} lets us in, and takes the sender {sender}", relay.server);
                return Ok(Passed { words, offers_reports: offers.dsn });
            }
            Err(failure) => TrialFailure::from(failure),
        };
        let subject =
            if failure.blame == Blame::Sender { format!(" refuses the sender {sender}") } else { String::new() };
        Err(TrialFailure { words: format!("{}{subject}: {}", relay.server, failure.words), ..failure })
    };
    let timed_out =
        |_| Err(TrialFailure { blame: Blame::Route, words: format!("no answer came in {} s", TIMEOUT.as_secs()) });
    tokio::time::timeout(TIMEOUT, trial).await.unwrap_or_else(timed_out)
}

async fn try_direct(
    network: &Network,
    route: &Route,
    to_domain: Option<&DomainName>,
) -> std::result::Result<String, TrialFailure> {
    let sources = &route.egress.sources;
    let missing = sources.iter().filter(|source| !source.is_on_this_host()).map(|source| source.ip.to_string());
    let missing: Vec<String> = missing.collect();
    let note =
        if missing.is_empty() { String::new() } else { format!("; this host does not have {}", missing.join(", ")) };
    if !sources.is_empty() && missing.len() == sources.len() {
        return Err(TrialFailure { blame: Blame::Route, words: format!("it has no source to send from{note}") });
    }
    let Some(domain) = to_domain else { return Ok(format!("no mail server was greeted, for want of a domain{note}")) };
    match network.transport.try_mx(&route.egress, domain).await.map_err(TrialFailure::from) {
        Ok(host) => Ok(format!("{host} greets us{note}")),
        Err(failure) => {
            Err(TrialFailure { words: format!("no mail server of {domain} talks to us: {}", failure.words), ..failure })
        }
    }
}

/// What the relay would be given for mail from `from`, or else for mail that is likely to take this route.
/// `None` if that depends on a domain, and there is none.
pub fn sender<'a>(
    routing: &Routing,
    (route, relay): (&Route, &RelayRoute),
    from: Option<&Address>,
    domains: impl Iterator<Item = &'a Domain>,
) -> Option<String> {
    let takes_it =
        |domain: &Domain| routing.routes_from(domain.project, &domain.name).iter().any(|it| it.id == route.id);
    let candidates = domains.filter(|domain| from.is_none_or(|from| *from.domain() == domain.name));
    let likeliest = candidates.min_by_key(|domain| (!takes_it(domain), !domain.verified, domain.id));
    match (&relay.sender, from) {
        (EnvelopeSender::Address(address), _) | (EnvelopeSender::From, Some(address)) => Some(address.on_the_wire()),
        (EnvelopeSender::From, None) => match relay.server.user().map(Address::parse) {
            Some(Ok(login)) => Some(login.on_the_wire()),
            _ => Some(format!("postmaster@{}", likeliest?.name)),
        },
        (EnvelopeSender::ReturnPath, Some(from)) => Some(return_path(likeliest, from.domain().as_str(), "test")),
        (EnvelopeSender::ReturnPath, None) => Some(return_path(likeliest, likeliest?.name.as_str(), "test")),
    }
}

/// For want of a better sender.
pub fn postmaster(network: &Network) -> String {
    format!("postmaster@{}", network.hostname)
}

/// A route that passes is used again at once.
pub async fn test(
    service: &Service,
    grant: Grant,
    name: &str,
    from: Option<&Address>,
    to_domain: Option<&DomainName>,
) -> Result<Tried> {
    let (route, domains) = (find(service, grant, name).await?, service.store.directory().all_domains());
    let sender_for = |relay| sender(&service.routing(), (&route, relay), from, domains.iter().map(Arc::as_ref));
    let sender = route.relay.as_ref().and_then(sender_for).unwrap_or_else(|| postmaster(&service.network));
    let tried = run(&service.network, &route, &sender, to_domain).await;
    if tried.is_ok() {
        note_well(service, &route).await;
    }
    Ok(tried)
}

pub(super) async fn note_well(service: &Service, route: &Route) {
    route.note_success(service.clock.instant());
    service.live_routing.changed.notify_one();
    service.store.note_route(&route.name, RouteNews::Well).await;
}
