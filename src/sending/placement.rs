//! The lookups that tell where a copy belongs. A slow one never holds up the lane of a destination.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use synapsea_core::address::DomainName;

use super::lanes;
use super::sites::{self, Found, Lookups};
use crate::queue::JobContext;
use crate::routing::{Mail, Route, Routing, Rule};
use crate::service::Service;
use crate::store::emails::Email;
use crate::store::{self, MailLane};
use crate::transport::{Site, SmtpResult, provider_of};

/// The longest that a lookup may hold a place in a destination's lane.
const LOOKUP_IN_A_LANE: Duration = Duration::from_millis(500);

/// Where a job stands after a lookup.
pub enum Placement<T> {
    Here(T),
    Elsewhere(MailLane),
    /// There is no host to hand the message to.
    Unreachable(SmtpResult),
}

pub struct Placer<'a> {
    pub service: &'a Service,
    pub lookups: &'a Lookups,
    pub lane: &'a MailLane,
    pub context: &'a JobContext,
    /// The recipient's.
    pub domain: &'a DomainName,
    pub canary_name: &'a str,
}

/// The error is a domain whose provider must be looked up first.
pub fn known_rule<'a>(
    service: &Service,
    routing: &'a Routing,
    email: &Email,
    to_domain: &DomainName,
) -> Result<&'a Rule, DomainName> {
    let mail =
        Mail { project: email.project, from_domain: &email.sender_domain, to_domain, has_list: email.list.is_some() };
    routing.rule_for(mail, |domain| service.network.providers.get(domain))
}

impl Placer<'_> {
    pub async fn rule<'a>(&self, routing: &'a Routing, email: &Email) -> Placement<&'a Rule> {
        loop {
            let domain = match known_rule(self.service, routing, email, self.domain) {
                Ok(rule) => return Placement::Here(rule),
                Err(domain) => domain,
            };
            let lookup = Box::pin(self.service.network.transport.mail_hosts(&domain, None));
            let records = if self.lane.is_destination() {
                let Ok(records) = tokio::time::timeout(LOOKUP_IN_A_LANE, lookup).await else {
                    return Placement::Elsewhere(MailLane::Lookup);
                };
                records
            } else {
                let Some(records) = self.context.preemption.run_until_cancelled(lookup).await else {
                    return Placement::Unreachable(SmtpResult::lookup_cut_short(domain.as_str()));
                };
                records
            };
            // A rule's own name that does not resolve stands for itself, or it would stop all mail.
            let provider = match records {
                Err(failure) if failure.is_deferred() && domain == *self.domain => {
                    return Placement::Unreachable(failure);
                }
                records => provider_of(&domain, &records.unwrap_or_default()),
            };
            self.service.network.providers.insert(domain, provider);
        }
    }

    /// Also gives the site's provider, if that has been learnt. A job that `stays` delivers in whatever lane it is in.
    pub async fn site(&self, route: &Route, stays: bool) -> store::Result<(Placement<Arc<Site>>, Option<Arc<str>>)> {
        let site = match self.look_up().await? {
            Some(Ok(site)) => site,
            Some(Err(result)) => return Ok((Placement::Unreachable(result), None)),
            None => return Ok((Placement::Elsewhere(MailLane::Lookup), None)),
        };
        let provider = Some(site.provider.clone());
        Ok((if stays { Placement::Here(site) } else { self.among_lanes(route, site).await }, provider))
    }

    async fn among_lanes(&self, route: &Route, site: Arc<Site>) -> Placement<Arc<Site>> {
        let (service, lane, transport) = (self.service, self.lane, &self.service.network.transport);
        let is_the_sites = lanes::belongs_to(lane, route, &site);
        match lanes::under_a_rate(service, route, &site) {
            _ if self.context.is_passing => Placement::Elsewhere(lanes::of_site(service, route, &site)),
            None if is_the_sites => Placement::Here(site),
            Some(limited) if limited == *lane => Placement::Here(site),
            // This lane has no rate, so here the address may only show that it answers.
            Some(limited) if is_the_sites && matches!(lane, MailLane::NewAddress { .. }) => {
                if transport.has_answered(&route.egress, &site) {
                    return Placement::Elsewhere(limited);
                }
                let reach = Box::pin(transport.reach(&route.egress, &site));
                match self.context.preemption.run_until_cancelled(reach).await {
                    Some(Ok(())) => Placement::Elsewhere(limited),
                    Some(Err(result)) => Placement::Unreachable(result),
                    None => Placement::Unreachable(SmtpResult::cut_short(&site.name)),
                }
            }
            _ => Placement::Elsewhere(lanes::of_site(service, route, &site)),
        }
    }

    /// `None` if DNS is too slow to be waited for in this lane.
    async fn look_up(&self) -> store::Result<Option<Found>> {
        let (service, domain) = (self.service, self.domain);
        let mut lookup = pin!(self.lookups.site(service, domain, self.canary_name));
        if self.lane.is_destination() {
            if let Ok(found) = tokio::time::timeout(LOOKUP_IN_A_LANE, &mut lookup).await {
                return found.map(Some);
            }
            // Under a rate it would have grown old again by its next turn.
            let (recent, limits) = (sites::recent(service, domain), lanes::limits(service, self.lane));
            let must_wait_anyway =
                limits.interval.is_some() || limits.shared.is_some() || matches!(self.lane, MailLane::Stalled { .. });
            if recent.is_some() || !must_wait_anyway {
                return Ok(recent.map(Ok));
            }
        }
        let given_up = || Ok(Err(SmtpResult::lookup_cut_short(domain.as_str())));
        self.context.preemption.run_until_cancelled(lookup).await.unwrap_or_else(given_up).map(Some)
    }
}
