//! `PROVIDER_LIMITS` by provider. A limit may name one (`google.com`) or any domain that it serves (`gmail.com`).

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::RwLock;
use synapsea_core::address::DomainName;
use synapsea_core::schedule::Rate;

use crate::config::ProviderLimit;
use crate::service::Service;
use crate::store::suppressions::SIMULATOR_DOMAIN;

/// A domain can move to another provider.
const BETWEEN_LOOKUPS: Duration = Duration::from_hours(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub struct Rates {
    named: HashMap<Arc<str>, Rate>,
    others: Option<Rate>,
    /// Who serves each named domain, as far as that has been found out.
    providers: RwLock<HashMap<DomainName, Arc<str>>>,
}

impl Rates {
    pub fn new(limits: &[ProviderLimit]) -> Self {
        let named = limits.iter().filter_map(|limit| Some((limit.provider.as_ref()?.as_str().into(), limit.rate)));
        let others = limits.iter().find(|limit| limit.provider.is_none()).map(|limit| limit.rate);
        Self { named: named.collect(), others, providers: RwLock::default() }
    }

    /// A provider's own name goes before the domains that lead to it, and of those the slowest wins.
    pub fn of(&self, provider: &str) -> Option<Rate> {
        let through_a_domain = || {
            let providers = self.providers.read();
            let served = providers.iter().filter(|(_, serving)| ***serving == *provider);
            served.filter_map(|(domain, _)| self.named.get(domain.as_str())).max_by_key(|rate| rate.interval()).copied()
        };
        let others = self.others.filter(|_| provider != SIMULATOR_DOMAIN);
        self.named.get(provider).copied().or_else(through_a_domain).or(others)
    }

    /// Takes in who serves a domain, whoever has looked that up.
    pub fn learn(&self, domain: &DomainName, provider: &Arc<str>) {
        if self.named.contains_key(domain.as_str())
            && self.providers.write().insert(domain.clone(), provider.clone()).as_ref() != Some(provider)
        {
            tracing::info!(name = %domain, %provider, "mail to this provider is limited");
        }
    }

    /// `false` if some name's provider is still unknown.
    pub async fn look_up(&self, service: &Service) -> bool {
        let names = service.config.provider_limits.iter().filter_map(|limit| limit.provider.as_ref());
        let lookups = names.map(|name| async move {
            match service.network.transport.look_up_provider(name).await {
                Ok(provider) => self.learn(name, &provider),
                Err(error) => {
                    tracing::warn!(%name, %error, "cannot find out whose mail this name limits; trying again")
                }
            }
            self.providers.read().contains_key(name)
        });
        !join_all(lookups).await.contains(&false)
    }

    /// Goes on after a first [`Self::look_up`].
    pub async fn keep_looking_up(&self, service: &Service, mut knows_all: bool) {
        loop {
            service.clock.sleep(if knows_all { BETWEEN_LOOKUPS } else { PAUSE_AFTER_FAILURE }).await;
            knows_all = self.look_up(service).await;
        }
    }
}
