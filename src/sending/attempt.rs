//! One job of one recipient: the checks, the lookup of the site, the conversation, and what is to happen next.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use synapsea_core::address::Address;
use synapsea_core::event::{Details, EventType};
use synapsea_core::schedule::spread;
use synapsea_core::verdict::{Reason, Verdict};

use super::bodies::Bodies;
use super::internal_error::InternalError;
use super::lanes::{self, RELAY_LANE};
use super::sites::{self, Found, Lookups};
use super::source::{MessageSource, Transmission};
use super::{copy, simulator};
use crate::config::RelayDelivered;
use crate::queue::{Feedback, Job, JobContext};
use crate::service::Service;
use crate::store::emails::Email;
use crate::store::mail_queue::{LOOKUP_LANE, MailJob, Outgoing, RETRY_LANE};
use crate::store::{self, Fact, Outcome};
use crate::transport::{Envelope, NextHop, Site, SmtpResult};

/// `email.sent` shares the commit of the server's answer, unless that takes longer than this.
const SENT_WAITS: Duration = Duration::from_secs(1);
/// The longest that a lookup may hold a place in a site's lane.
const LOOKUP_IN_A_LANE: Duration = Duration::from_millis(500);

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
    pub next: Next,
    pub feedback: Feedback,
}

pub enum Next {
    Nothing,
    AgainAt(Timestamp),
    /// It goes on at once in another lane.
    Lane(Arc<str>),
}

impl Disposition {
    /// No server was asked, and there is nothing to tell.
    pub fn skipped(next: Next) -> Self {
        Self { facts: Vec::new(), next, feedback: Feedback::Skipped }
    }

    pub fn failure(service: &Service, reason: Reason, detail: Option<String>) -> Self {
        let fact = Fact::new(EventType::Failed, service.clock.now(), Details::answer(Some(reason), None, detail));
        Self { facts: vec![fact], ..Self::skipped(Next::Nothing) }
    }
}

/// Where a recipient stands after the lookup.
enum Placement {
    Here(Arc<Site>),
    Elsewhere(Arc<str>),
    /// There is no host to hand the message to.
    Unreachable(SmtpResult),
}

impl MailAttempt<'_> {
    pub async fn run(mut self) -> Result<Disposition, InternalError> {
        let service = &**self.service;
        // Only a lane that answers is sure to need the body soon.
        let outgoing = service.store.outgoing(self.job, self.context.is_answering).await?;
        let Some(outgoing) = outgoing.filter(|outgoing| !outgoing.progress.is_settled()) else {
            return Ok(Disposition::skipped(Next::Nothing));
        };
        let email = &outgoing.email;
        let address = Address::parse(&outgoing.address);
        let address = address.map_err(|problem| InternalError::Broken(format!("the address {problem}")))?;
        if outgoing.is_suppressed {
            return Ok(Disposition::failure(service, Reason::Suppressed, None));
        }
        if simulator::takes(service, &address) {
            let facts = simulator::facts(&address, self.job.attempts, service.clock.now());
            return Ok(self.conclude(email, &address, facts, Feedback::Fine));
        }
        let Some(domain) = service.store.directory().domain_named(email.project, &email.sender_domain) else {
            return Ok(Disposition::failure(service, Reason::DomainNotVerified, None));
        };
        // It was verified when this mail was accepted, and DNS may only have slipped.
        if !domain.verified {
            let detail = format!("{} has lost its DKIM record", domain.name);
            let details = Details::answer(Some(Reason::DomainNotVerified), None, Some(detail));
            let deferral = Fact::new(EventType::Deferred, service.clock.now(), details);
            return Ok(self.conclude(email, &address, vec![deferral], Feedback::Skipped));
        }
        if service.signers.of(&domain, &service.store.keyring).is_none() {
            return Err(InternalError::Broken(format!("the DKIM key of {} is damaged", domain.name)));
        }
        // A dead site would take days to fail its whole backlog one last attempt after another. Under a rate, though,
        // mail outlives its time without any fault, and failing it would save nothing.
        let is_hopeless = self.context.is_struggling && lanes::rate_of(service, &self.job.lane).is_none();
        if is_hopeless && service.clock.now() >= self.expiry(email) {
            return Ok(Disposition::failure(
                service,
                Reason::Expired,
                Some(format!("{} took no mail in time", self.job.lane)),
            ));
        }

        let canary_name = domain.dkim_name();
        // A relay may have been set or removed since the mail was queued.
        let placement = match service.network.transport.relay() {
            Some(relay) if &*self.job.lane == RELAY_LANE => {
                return self.deliver(NextHop::Relay(relay), &outgoing, &address, &canary_name).await;
            }
            Some(_) => Placement::Elsewhere(RELAY_LANE.into()),
            None => self.place(&address, &canary_name).await?,
        };
        match placement {
            Placement::Here(site) => self.deliver(NextHop::Site(&site), &outgoing, &address, &canary_name).await,
            Placement::Elsewhere(lane) => {
                self.job.carry(outgoing);
                Ok(Disposition::skipped(Next::Lane(lane)))
            }
            Placement::Unreachable(result) => {
                let feedback = if result.congested { Feedback::Congested } else { Feedback::Skipped };
                let facts = self.facts_of(result);
                Ok(self.conclude(email, &address, facts, feedback))
            }
        }
    }

    async fn place(&mut self, address: &Address, canary_name: &str) -> Result<Placement, InternalError> {
        let (service, lane) = (&**self.service, self.job.lane.clone());
        let site = match self.look_up(address, canary_name).await? {
            Some(Ok(site)) => site,
            Some(Err(result)) => return Ok(Placement::Unreachable(result)),
            None => return Ok(Placement::Elsewhere(LOOKUP_LANE.into())),
        };
        self.job.provider = Some(site.provider.clone());
        Ok(match lanes::under_a_rate(service, &site) {
            None if lanes::belongs_to(&lane, &site) => Placement::Here(site),
            Some(limited) if limited == lane => Placement::Here(site),
            // This lane has no rate, so here the address may only show that it answers.
            Some(limited) if lanes::is_for_a_new_address(&lane, &site) => {
                let transport = &service.network.transport;
                if transport.has_answered(&site) {
                    return Ok(Placement::Elsewhere(limited));
                }
                match self.context.preemption.run_until_cancelled(Box::pin(transport.reach(&site))).await {
                    Some(Ok(())) => Placement::Elsewhere(limited),
                    Some(Err(result)) => Placement::Unreachable(result),
                    None => Placement::Unreachable(SmtpResult::cut_short(&site.name)),
                }
            }
            _ => Placement::Elsewhere(lanes::of_site(service, &site)),
        })
    }

    /// `None` if DNS is too slow to be waited for in this lane.
    async fn look_up(&self, address: &Address, canary_name: &str) -> store::Result<Option<Found>> {
        let (service, domain) = (&**self.service, address.domain());
        let mut lookup = pin!(self.lookups.site(service, domain, canary_name));
        if MailJob::is_destination(&self.job.lane) {
            if let Ok(found) = tokio::time::timeout(LOOKUP_IN_A_LANE, &mut lookup).await {
                return found.map(Some);
            }
            // Under a rate it would have grown old again by its next turn.
            let recent = sites::recent(service, domain);
            if recent.is_some() || lanes::rate_of(service, &self.job.lane).is_none() {
                return Ok(recent.map(Ok));
            }
        }
        let given_up = || Ok(Err(SmtpResult::lookup_cut_short(domain.as_str())));
        self.context.preemption.run_until_cancelled(lookup).await.unwrap_or_else(given_up).map(Some)
    }

    async fn deliver(
        &mut self,
        next_hop: NextHop<'_>,
        outgoing: &Outgoing,
        address: &Address,
        canary_name: &str,
    ) -> Result<Disposition, InternalError> {
        let (service, email, began) = (self.service, &outgoing.email, Instant::now());
        let token = copy::token(service, self.job.recipient);
        let return_path = copy::return_path(email, &token);
        let envelope = Envelope { return_path: &return_path, recipient: address, id: &token, canary_name };
        let (body, transmission) = (outgoing.body.as_deref(), Transmission::default());
        let source = MessageSource { service, bodies: self.bodies, job: self.job, email, address, body, transmission };
        let result = self.watch(next_hop, envelope, &source).await;
        if let Some(error) = source.transmission.error.into_inner() {
            return Err(error);
        }
        if result.withdrawn {
            return Ok(Disposition::skipped(Next::AgainAt(service.clock.now())));
        }
        service.metrics.mail_attempts.observe(began.elapsed().as_secs_f64());
        let SmtpResult { judgement, congested, .. } = &result;
        tracing::debug!(email = %email.id, lane = %self.job.lane, verdict = ?judgement.verdict, rule = judgement.rule, "attempt");
        let feedback = if *congested { Feedback::Congested } else { Feedback::Fine };
        let facts = self.facts_of(result);
        Ok(self.conclude(email, address, facts, feedback))
    }

    /// Delivers, unless the job is preempted before a server has begun to take the message.
    async fn watch(&self, next_hop: NextHop<'_>, envelope: Envelope<'_>, source: &MessageSource<'_>) -> SmtpResult {
        let service = self.service;
        let mut delivery = pin!(service.network.transport.deliver(next_hop, envelope, source));
        let is_preempted = async {
            self.context.preemption.cancelled().await;
            !source.transmission.is_under_way.load(Ordering::Relaxed)
        };
        let answer_is_slow = async {
            source.transmission.transmitted.notified().await;
            let sent = Fact::new(EventType::Sent, service.clock.now(), Details::default());
            tokio::time::sleep(SENT_WAITS).await;
            sent
        };
        tokio::select! {
            biased;
            result = &mut delivery => result,
            true = is_preempted => {
                SmtpResult::cut_short(&format!("the mail host of {}", envelope.recipient.domain()))
            }
            sent = answer_is_slow, if matches!(next_hop, NextHop::Site(_)) => {
                let outcome = Outcome { provider: self.job.provider.clone(), ..Outcome::new(self.job.recipient, vec![sent]) };
                service.store.record_in_background(outcome).await;
                delivery.await
            }
        }
    }

    fn facts_of(&self, SmtpResult { judgement, smtp, detail, transmitted, .. }: SmtpResult) -> Vec<Fact> {
        let (config, now) = (&self.service.config, self.service.clock.now());
        let kind = match judgement.verdict {
            Verdict::Delivered => EventType::Delivered,
            Verdict::Bounced => EventType::Bounced,
            Verdict::Rejected => EventType::Rejected,
            _ => EventType::Deferred,
        };
        let answer = Fact::new(kind, now, Details::answer(judgement.reason, smtp, detail));
        let sent = |details| Fact::new(EventType::Sent, now, details);
        match (config.relay_url.as_ref().map(|_| config.relay_delivered), kind) {
            (None, _) if transmitted => vec![sent(Details::default()), answer],
            (Some(RelayDelivered::OnReport), EventType::Delivered) => vec![sent(answer.details)],
            (Some(RelayDelivered::OnAccept), EventType::Delivered) => vec![sent(answer.details.clone()), answer],
            _ => vec![answer],
        }
    }

    fn expiry(&self, email: &Email) -> Timestamp {
        email.scheduled_at.unwrap_or(email.id.created_at()) + self.service.config.mail_lifetime
    }

    /// A temporary failure is tried again, for the last time at the end of the email's life.
    fn conclude(&mut self, email: &Email, address: &Address, mut facts: Vec<Fact>, feedback: Feedback) -> Disposition {
        self.job.attempts += 1;
        let mut next = Next::Nothing;
        if let Some(deferral) = facts.last_mut().filter(|fact| fact.kind == EventType::Deferred) {
            if deferral.at < self.expiry(email) {
                let wait = self.service.config.mail_retries.repeating_wait_after(self.job.attempts);
                next = Next::AgainAt(self.expiry(email).min(deferral.at + spread(wait, fastrand::f64())));
                self.job.lane = lanes::without_lookup(self.service, address).unwrap_or_else(|| RETRY_LANE.into());
            } else {
                (deferral.kind, deferral.details.reason) = (EventType::Failed, Some(Reason::Expired.to_string()));
            }
        }
        Disposition { facts, next, feedback }
    }
}
