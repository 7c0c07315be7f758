//! `PROVIDER_LIMITS` by lane. A limit may name a provider (`google.com`) or any domain that it serves (`gmail.com`).

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use synapsea_core::schedule::Rate;

use crate::service::Service;
use crate::store::suppressions::SIMULATOR_DOMAIN;

pub struct Rates {
    named: HashMap<Arc<str>, Rate>,
    others: Option<Rate>,
}

impl Rates {
    /// Looks up who serves each named domain. A provider's own name goes before the domains that lead to it.
    pub async fn resolve(service: &Service) -> Self {
        let limits = &service.config.provider_limits;
        let given: Vec<_> = limits.iter().filter_map(|limit| Some((limit.provider.as_ref()?, limit.rate))).collect();
        let mut named: HashMap<_, _> = given.iter().map(|&(name, rate)| (name.as_str().into(), rate)).collect();
        let providers = join_all(given.iter().map(|(name, _)| service.network.transport.provider(name))).await;
        for ((name, rate), provider) in given.into_iter().zip(providers) {
            tracing::info!(%name, %provider, "mail to this provider is limited");
            named.entry(provider).or_insert(rate);
        }
        Self { named, others: limits.iter().find(|limit| limit.provider.is_none()).map(|limit| limit.rate) }
    }

    pub fn of(&self, lane: &str) -> Option<Rate> {
        self.named.get(lane).copied().or(self.others.filter(|_| lane != SIMULATOR_DOMAIN))
    }
}
