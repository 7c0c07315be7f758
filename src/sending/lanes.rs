//! Which lane mail waits in.
//!
//! Mail whose site is known waits under the site's name, or the provider's if that has a rate. But anyone can put a dead
//! host under a provider's name, so until its first address has answered, mail waits under the name and the address.

use std::sync::Arc;

use synapsea_core::address::Address;
use synapsea_core::schedule::Rate;

use super::simulator;
use crate::service::Service;
use crate::store::mail_queue::{LOOKUP_LANE, RETRY_LANE};
use crate::transport::Site;
use synapsea_core::address::SIMULATOR_DOMAIN;

/// The lane of all mail that goes through the relay. No site has this name.
pub const RELAY_LANE: &str = "relay";

/// The lane of mail that goes to no MX.
pub fn without_lookup(service: &Service, address: &Address) -> Option<Arc<str>> {
    if simulator::takes(service, address) {
        return Some(address.domain().as_str().into());
    }
    service.config.relay_url.as_ref().map(|_| RELAY_LANE.into())
}

pub fn of_site(service: &Service, site: &Site) -> Arc<str> {
    if !service.network.transport.has_answered(site) {
        return format!("{} {}", site.name, site.address).into();
    }
    under_a_rate(service, site).unwrap_or_else(|| site.name.clone())
}

/// The lane in which the site's mail must take its turn, if its provider has a rate.
pub fn under_a_rate(service: &Service, site: &Site) -> Option<Arc<str>> {
    service.network.rates.of(&site.provider).map(|_| site.provider.clone())
}

/// Whether the lane is the site's own, with or without an address.
pub fn belongs_to(lane: &str, site: &Site) -> bool {
    lane == &*site.name || is_for_a_new_address(lane, site)
}

pub fn is_for_a_new_address(lane: &str, site: &Site) -> bool {
    lane.rsplit_once(' ').is_some_and(|(name, last)| name == &*site.name && last.parse::<std::net::IpAddr>().is_ok())
}

pub fn rate_of(service: &Service, lane: &str) -> Option<Rate> {
    match lane {
        LOOKUP_LANE | RETRY_LANE => None,
        SIMULATOR_DOMAIN => service.network.rates.named_exactly(lane),
        _ if lane.contains(' ') => None,
        provider => service.network.rates.of(provider),
    }
}
