//! One job of one recipient: the checks, the choice of a route, the handover, and what is to happen next.

use std::sync::Arc;

use jiff::Timestamp;
use synapsea_core::address::{Address, SIMULATOR_DOMAIN};
use synapsea_core::event::{Details, EventType};
use synapsea_core::schedule::spread;
use synapsea_core::verdict::Reason;

use super::bodies::Bodies;
use super::content::{CopyContent, Transmission};
use super::failover::Failover;
use super::handover::{self, Handover};
use super::internal_error::InternalError;
use super::placement::{Placement, Placer};
use super::sites::Lookups;
use super::{copy, lanes, simulator};
use crate::queue::{Feedback, JobContext, Limits};
use crate::routing::{Choice, Route};
use crate::service::Service;
use crate::store::itinerary::Itinerary;
use crate::store::mail_queue::{MailJob, Outgoing};
use crate::store::route_health::RouteNews;
use crate::store::{Fact, MailLane, RouteUse, withdrawals};
use crate::transport::{Blame, NextHop, SmtpResult};

pub struct MailAttempt<'a> {
    pub service: &'a Arc<Service>,
    pub bodies: &'a Bodies,
    pub lookups: &'a Lookups,
    pub job: &'a mut MailJob,
    pub context: JobContext,
}

/// What comes of a job.
pub struct Disposition {
    pub facts: Vec<Fact>,
    pub route: Option<RouteUse>,
    pub next: Next,
    pub feedback: Feedback,
}

pub enum Next {
    Nothing,
    AgainAt(Timestamp),
    /// It goes on at once in another lane.
    Lane(MailLane),
}

impl Disposition {
    /// No server was asked, and there is nothing to tell.
    pub fn skipped(next: Next) -> Self {
        Self { facts: Vec::new(), route: None, next, feedback: Feedback::Skipped }
    }

    pub fn failure(service: &Service, reason: Reason, detail: Option<String>) -> Self {
        let fact = Fact::new(EventType::Failed, service.clock.now(), Details::answer(Some(reason), None, detail));
        Self { facts: vec![fact], ..Self::skipped(Next::Nothing) }
    }
}

/// A copy that has passed the checks.
struct Ready {
    outgoing: Outgoing,
    address: Address,
    canary_name: String,
}

impl MailAttempt<'_> {
    pub async fn run(mut self) -> Result<Disposition, InternalError> {
        let service = &**self.service;
        // Only a lane that answers is sure to need the body soon.
        let outgoing = service.store.outgoing(self.job, self.context.is_answering && !self.context.is_passing).await?;
        let Some(outgoing) = outgoing.filter(|outgoing| !outgoing.progress.is_settled()) else {
            return Ok(Disposition::skipped(Next::Nothing));
        };
        if self.has_been_held_long() {
            let lifetime_from = Some(service.clock.now());
            self.job.itinerary = Some(Itinerary { lifetime_from, ..self.itinerary(&outgoing).clone() });
        }
        let email = &outgoing.email;
        let address = Address::parse(&outgoing.address);
        let address = address.map_err(|problem| InternalError::Broken(format!("the address {problem}")))?;
        if outgoing.is_suppressed {
            return Ok(Disposition::failure(service, Reason::Suppressed, None));
        }
        if email.expires_at().is_some_and(|expiry| service.clock.now() >= expiry) {
            return Ok(Disposition::failure(service, Reason::Expired, Some(withdrawals::EXPIRED.to_owned())));
        }
        if lanes::is_held_by_a_pause(service, email) {
            return Ok(Disposition::skipped(Next::Lane(MailLane::Paused { project: email.project })));
        }
        if simulator::takes(service, email.project, &address) {
            if simulator::diverts(service, email.project, &address) {
                self.job.provider = Some(SIMULATOR_DOMAIN.into());
            }
            let facts = simulator::facts(&address, self.job.attempts, service.clock.now());
            return Ok(self.conclude(&outgoing, &address, facts, Feedback::Fine));
        }
        let Some(domain) = service.store.directory().domain_named(email.project, &email.sender_domain) else {
            return Ok(Disposition::failure(service, Reason::DomainNotVerified, None));
        };
        // It was verified when this mail was accepted, and DNS may only have slipped.
        if !domain.verified {
            let detail = format!("{} has lost its DKIM record", domain.name);
            let details = Details::answer(Some(Reason::DomainNotVerified), None, Some(detail));
            let deferral = Fact::new(EventType::Deferred, service.clock.now(), details);
            return Ok(self.conclude(&outgoing, &address, vec![deferral], Feedback::Skipped));
        }
        if !copy::can_sign(service, &domain) {
            return Err(InternalError::Broken(format!("the DKIM key of {} is damaged", domain.name)));
        }
        // A dead site would take days to fail its whole backlog one last attempt after another.
        if self.waits_for_a_failing_server() && service.clock.now() >= self.expiry(&outgoing) {
            let detail = format!("{} took no mail in time", lanes::destination(&self.job.lane));
            return Ok(Disposition::failure(service, Reason::Expired, Some(detail)));
        }
        self.route(Ready { outgoing, address, canary_name: domain.dkim_name() }).await
    }

    /// The routes and rules may have changed since the mail was queued, so every job chooses anew.
    async fn route(&mut self, ready: Ready) -> Result<Disposition, InternalError> {
        let (service, routing) = (self.service, self.service.routing());
        let placer = Placer {
            service,
            lookups: self.lookups,
            lane: &self.job.lane,
            context: &self.context,
            domain: ready.address.domain(),
            canary_name: &ready.canary_name,
        };
        let rule = match placer.rule(&routing, &ready.outgoing.email).await {
            Placement::Here(rule) => rule,
            Placement::Elsewhere(lane) => return Ok(self.go_on_in(lane, ready)),
            Placement::Unreachable(result) => {
                let deferral = Details::answer(result.judgement.reason, None, result.detail);
                let facts = vec![Fact::new(EventType::Deferred, service.clock.now(), deferral)];
                return Ok(self.conclude(&ready.outgoing, &ready.address, facts, Feedback::Skipped));
            }
        };
        let itinerary = self.itinerary(&ready.outgoing).clone();
        let mut failover = Failover { routing: &routing, rule, itinerary };
        let (route, own_lane) = match failover.choose(service.clock.now()) {
            Choice::Ready(route) => {
                (route, route.relay.as_ref().map(|_| MailLane::Relay { route: route.name.clone() }))
            }
            Choice::Resting(route) => (route, Some(lanes::stalled(&routing, &failover.candidates()))),
            Choice::None => return Ok(self.go_on_in(lanes::held(&routing, &failover.candidates()), ready)),
        };
        if let Some(lane) = own_lane.clone().filter(|lane| *lane != self.job.lane || self.context.is_passing) {
            return Ok(self.go_on_in(lane, ready));
        }
        if let Some(relay) = &route.relay {
            return self.deliver(route, NextHop::Relay(&relay.server), failover, ready).await;
        }
        let (placement, provider) = placer.site(route, own_lane.is_some()).await?;
        self.job.provider = provider.or(self.job.provider.take());
        match placement {
            Placement::Here(site) => self.deliver(route, NextHop::Site(&site), failover, ready).await,
            Placement::Elsewhere(lane) => Ok(self.go_on_in(lane, ready)),
            Placement::Unreachable(result) => {
                failover.set_out(route, service.clock.now());
                let feedback = if result.congested { Feedback::Congested } else { Feedback::Skipped };
                Ok(self.settle(route, RouteUse::of(&route.name), result, feedback, failover, ready).await)
            }
        }
    }

    fn go_on_in(&mut self, lane: MailLane, ready: Ready) -> Disposition {
        self.job.carry(ready.outgoing);
        Disposition::skipped(Next::Lane(lane))
    }

    async fn deliver(
        &mut self,
        route: &Arc<Route>,
        next_hop: NextHop<'_>,
        mut failover: Failover<'_>,
        ready: Ready,
    ) -> Result<Disposition, InternalError> {
        let (service, now) = (self.service, self.service.clock.now());
        if let Some(limit) = route.settings.daily_limit
            && !service.store.count_within(&route.name, limit).await?
        {
            route.note_daily_limit(now);
            service.live_routing.changed.notify_one();
            return Ok(self.go_on_in(MailLane::Lookup, ready));
        }
        failover.set_out(route, now);
        let Ready { outgoing: Outgoing { email, body, .. }, address, canary_name } = &ready;
        let (bodies, job, body, transmission) = (self.bodies, &*self.job, body.as_deref(), Transmission::default());
        let handover = Handover {
            content: CopyContent { service, bodies, job, email, address, route, body, transmission },
            next_hop,
            canary_name,
            has_a_stand_in: failover.has_a_stand_in_for(route, now),
            preemption: &self.context.preemption,
        };
        let result = match handover.run().await {
            Ok(result) if !result.withdrawn => result,
            no_attempt => {
                if route.settings.daily_limit.is_some() {
                    service.store.note_route(&route.name, RouteNews::NotCarried).await;
                }
                return no_attempt.map(|_| Disposition::skipped(Next::AgainAt(service.clock.now())));
            }
        };
        let feedback = if result.congested { Feedback::Congested } else { Feedback::Fine };
        Ok(self.settle(route, handover::use_of(route, &result), result, feedback, failover, ready).await)
    }

    /// Sends the copy on to its next route, or ends the attempt.
    async fn settle(
        &mut self,
        route: &Route,
        route_use: RouteUse,
        result: SmtpResult,
        feedback: Feedback,
        mut failover: Failover<'_>,
        ready: Ready,
    ) -> Disposition {
        let (service, now) = (self.service, self.service.clock.now());
        let moves_on = failover.moves_on(route, &result, now);
        if self.job.itinerary.is_some() || failover.itinerary != ready.outgoing.itinerary {
            self.job.itinerary = Some(failover.itinerary);
        }
        // A rest would hold back the lane's other mail, which has a next route too, or rests in a lane of its own.
        let is_leaving = result.blame == Blame::Route && !matches!(self.job.lane, MailLane::Stalled { .. });
        let feedback =
            if feedback == Feedback::Congested && (moves_on || is_leaving) { Feedback::Crowded } else { feedback };
        if moves_on {
            service.store.handovers.call_off(self.job.recipient);
            service.metrics.failovers.with_label_values(&[&*route.name]).inc();
            if let Some(news) = route_use.news {
                service.store.note_route(&route.name, news).await;
            }
            return Disposition { feedback, ..self.go_on_in(MailLane::Lookup, ready) };
        }
        let facts = handover::facts_of(route, result, now);
        Disposition { route: Some(route_use), ..self.conclude(&ready.outgoing, &ready.address, facts, feedback) }
    }

    fn itinerary<'a>(&'a self, outgoing: &'a Outgoing) -> &'a Itinerary {
        self.job.itinerary.as_ref().unwrap_or(&outgoing.itinerary)
    }

    /// Under a rate, mail waits long without any server's fault.
    fn waits_for_a_failing_server(&self) -> bool {
        let has_a_rate =
            |limits: Limits| limits.interval.or(limits.shared.and_then(|shared| shared.interval)).is_some();
        self.context.is_struggling && !has_a_rate(lanes::limits(self.service, &self.job.lane))
    }

    /// Whether the copy has spent half a lifetime waiting for us: behind a pause or a limit, or while no node ran.
    fn has_been_held_long(&self) -> bool {
        let is_overdue = self.service.clock.now() > self.job.due + self.service.config.mail_lifetime / 2;
        let is_untried = || self.job.attempts == 0 && !self.waits_for_a_failing_server();
        is_overdue && (matches!(self.job.lane, MailLane::Held { .. }) || is_untried())
    }

    /// Mail that our own pauses and limits have kept waiting gets its whole lifetime after them.
    fn expiry(&self, outgoing: &Outgoing) -> Timestamp {
        let controls = self.service.store.directory().controls(outgoing.email.project);
        let released_at = controls.and_then(|controls| controls.resumed_at).max(self.itinerary(outgoing).lifetime_from);
        outgoing.email.due_at().max(released_at.unwrap_or_default()) + self.service.config.mail_lifetime
    }

    /// A temporary failure is tried again, for the last time at the end of the email's life.
    fn conclude(
        &mut self,
        outgoing: &Outgoing,
        address: &Address,
        mut facts: Vec<Fact>,
        feedback: Feedback,
    ) -> Disposition {
        self.job.attempts += 1;
        let mut next = Next::Nothing;
        if let Some(deferral) = facts.last_mut().filter(|fact| fact.kind == EventType::Deferred) {
            let expiry = self.expiry(outgoing);
            if deferral.at < expiry {
                let wait = self.service.config.mail_retries.repeating_wait_after(self.job.attempts);
                next = Next::AgainAt(expiry.min(deferral.at + spread(wait, fastrand::f64())));
                self.job.lane =
                    simulator::lane(self.service, outgoing.email.project, address).unwrap_or(MailLane::Retry);
            } else {
                (deferral.kind, deferral.details.reason) = (EventType::Failed, Some(Reason::Expired.to_string()));
            }
        }
        Disposition { facts, route: None, next, feedback }
    }
}
