//! The ways out, and which of them a recipient's copy takes. Nothing here does I/O.

mod condition;
mod envelope_sender;
mod route;
mod rule;
mod senders;
mod warnings;

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::RwLock;
use synapsea_core::address::DomainName;
use tokio::sync::Notify;

pub use self::condition::Trial;
pub use self::envelope_sender::EnvelopeSender;
pub use self::route::{DEFAULT_CONNECTIONS, EVENTS_PATH, RelayRoute, Route};
pub use self::rule::{Mail, Rule};
use crate::config::Config;
use crate::store::itinerary::DetourCause;
use crate::store::routes::{DEFAULT_ROUTE, StoredRouting};

/// The routes and rules of one moment.
pub struct Routing {
    /// Oldest first.
    pub routes: Vec<Arc<Route>>,
    /// The last is the one for mail that no stored rule matches.
    rules: Vec<Rule>,
    pub stored: Arc<StoredRouting>,
}

pub enum Choice<'a> {
    Ready(&'a Arc<Route>),
    /// Every route that could take the mail is resting. This is the first of them.
    Resting(&'a Arc<Route>),
    /// They are all paused, or have reached their daily limits.
    None,
}

impl Routing {
    /// A route that has not changed since `earlier` keeps its connections and its condition.
    pub fn new(stored: Arc<StoredRouting>, config: &Config, earlier: &[Arc<Route>]) -> Self {
        let mut routes = Vec::new();
        for route in &stored.routes {
            let unchanged = earlier.iter().find(|old| old.id == route.id && old.egress.id == route.revision);
            match unchanged.cloned().map_or_else(|| Route::new(route, config).map(Arc::new), Ok) {
                Ok(route) => routes.push(route),
                Err(error) => tracing::error!(route = route.name, %error, "a route cannot be used; its mail waits"),
            }
        }
        let rules = stored.rules.iter().filter_map(|rule| Rule::new(rule).ok());
        Self { routes, rules: rules.chain([Rule::only(DEFAULT_ROUTE)]).collect(), stored }
    }

    pub fn route(&self, name: &str) -> Option<&Arc<Route>> {
        self.routes.iter().find(|route| &*route.name == name)
    }

    /// The first rule that matches. The error is a domain whose provider must be known before that can be told.
    pub fn rule_for(
        &self,
        mail: Mail<'_>,
        provider_of: impl Fn(&DomainName) -> Option<Arc<str>>,
    ) -> Result<&Rule, DomainName> {
        let (conditional, last) = self.rules.split_at(self.rules.len() - 1);
        for rule in conditional {
            if rule.matches(mail, &provider_of)? {
                return Ok(rule);
            }
        }
        Ok(&last[0])
    }

    pub fn choose<'a>(&self, names: impl IntoIterator<Item = &'a str>, now: Timestamp) -> Choice<'_> {
        let mut choice = Choice::None;
        for route in names.into_iter().filter_map(|name| self.route(name)) {
            match (route.obstacle(now), &choice) {
                (None, _) => return Choice::Ready(route),
                (Some(DetourCause::Resting), Choice::None) => choice = Choice::Resting(route),
                _ => {}
            }
        }
        choice
    }

    /// Whether some mail can come to a rule that names it.
    pub fn is_in_use(&self, route: &Route) -> bool {
        let reachable = self.rules.iter().position(Rule::matches_everything).map_or(self.rules.len(), |last| last + 1);
        self.rules[..reachable].iter().any(|rule| rule.routes.contains(&route.name))
    }

    /// Whether any mail has another route to take while this one rests.
    pub fn has_a_stand_in_for(&self, route: &Route) -> bool {
        self.rules.iter().any(|rule| rule.routes.len() > 1 && rule.routes.contains(&route.name))
    }
}

/// Keeps the [`Routing`] in step with what is stored.
pub struct LiveRouting {
    current: RwLock<Arc<Routing>>,
    /// Told when a route may have become able or unable to take mail.
    pub changed: Notify,
}

impl LiveRouting {
    /// Fails if the settings make no sound route.
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let stored = Arc::new(StoredRouting::default());
        for route in &stored.routes {
            Route::new(route, config).map_err(|invalid| {
                anyhow::anyhow!("SYNAPSEA_RELAY_{} {}", invalid.field.to_uppercase(), invalid.problem)
            })?;
        }
        Ok(Self { current: RwLock::new(Arc::new(Routing::new(stored, config, &[]))), changed: Notify::new() })
    }

    /// `stored` gives the directory's. It is asked again under the lock, so that an older one never replaces a newer.
    pub fn current(&self, stored: impl Fn() -> Arc<StoredRouting>, config: &Config) -> Arc<Routing> {
        let known = self.current.read().clone();
        if Arc::ptr_eq(&known.stored, &stored()) {
            return known;
        }
        let mut current = self.current.write();
        let stored = stored();
        if !Arc::ptr_eq(&current.stored, &stored) {
            *current = Arc::new(Routing::new(stored, config, &current.routes));
            self.changed.notify_one();
        }
        current.clone()
    }
}
