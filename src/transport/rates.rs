//! `PROVIDER_LIMITS` by provider. A limit may name one (`google.com`) or any domain that it serves (`gmail.com`).

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::RwLock;
use synapsea_core::address::DomainName;
use synapsea_core::schedule::Rate;

use super::{Transport, provider_of};
use crate::clock::Clock;

/// A domain can move to another provider.
const BETWEEN_LOOKUPS: Duration = Duration::from_hours(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub struct Rates {
    named: HashMap<DomainName, Rate>,
    others: Option<Rate>,
    /// Who serves each named domain, as far as that has been found out.
    providers: RwLock<HashMap<DomainName, Arc<str>>>,
}

impl Rates {
    /// A limit without a name is for each of the other providers.
    pub fn new<'a>(limits: impl Iterator<Item = (Option<&'a DomainName>, Rate)>) -> Self {
        let mut rates = Self { named: HashMap::new(), others: None, providers: RwLock::default() };
        for (name, rate) in limits {
            match name {
                Some(name) => {
                    rates.named.insert(name.clone(), rate);
                }
                None => rates.others = rates.others.or(Some(rate)),
            }
        }
        rates
    }

    /// A provider's own name goes before the domains that lead to it, and of those the slowest wins.
    pub fn of(&self, provider: &str) -> Option<Rate> {
        let through_a_domain = || {
            let providers = self.providers.read();
            let served = providers.iter().filter(|(_, serving)| ***serving == *provider);
            served.filter_map(|(domain, _)| self.named.get(domain)).max_by_key(|rate| rate.interval()).copied()
        };
        self.named_exactly(provider).or_else(through_a_domain).or(self.others)
    }

    pub fn of_others(&self) -> Option<Rate> {
        self.others
    }

    pub fn named_exactly(&self, name: &str) -> Option<Rate> {
        self.named.iter().find(|(named, _)| named.as_str() == name).map(|(_, rate)| *rate)
    }

    /// Who serves a name that has a limit, if that has been found out.
    pub fn provider_of(&self, name: &DomainName) -> Option<Arc<str>> {
        self.providers.read().get(name).cloned()
    }

    /// Takes in who serves a domain, whoever has looked that up.
    pub fn learn(&self, domain: &DomainName, provider: &Arc<str>) {
        if self.named.contains_key(domain)
            && self.providers.write().insert(domain.clone(), provider.clone()).as_ref() != Some(provider)
        {
            tracing::info!(name = %domain, %provider, "mail to this provider is limited");
        }
    }

    /// `false` if some name's provider is still unknown.
    pub async fn look_up(&self, transport: &Transport) -> bool {
        let lookups = self.named.keys().map(|name| async move {
            match transport.mail_hosts(name, None).await {
                Err(failure) if failure.is_deferred() => {
                    let error = failure.explanation();
                    tracing::warn!(%name, error, "cannot find out whose mail this name limits; trying again");
                }
                found => self.learn(name, &provider_of(name, &found.unwrap_or_default())),
            }
            self.provider_of(name).is_some()
        });
        !join_all(lookups).await.contains(&false)
    }

    /// Goes on after a first [`Self::look_up`].
    pub async fn keep_looking_up(&self, transport: &Transport, clock: &Clock, mut knows_all: bool) {
        loop {
            clock.sleep(if knows_all { BETWEEN_LOOKUPS } else { PAUSE_AFTER_FAILURE }).await;
            knows_all = self.look_up(transport).await;
        }
    }
}
