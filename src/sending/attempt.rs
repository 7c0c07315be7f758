//! One turn of one recipient: the checks, the lookup of the site, the handover, and what is to happen next.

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
use super::lanes::{self, RELAY_LANE};
use super::letter::{Letter, Progress};
use super::sites::{self, Found, Lookups};
use super::{copy, simulator};
use crate::config::RelayDelivered;
use crate::message::Unreadable;
use crate::queue::{Feedback, Job, Turn};
use crate::service::Service;
use crate::store::emails::Email;
use crate::store::mail_queue::{LOOKUP_LANE, MailJob, Outgoing, RETRY_LANE};
use crate::store::{self, Fact, Outcome};
use crate::transport::{Envelope, Handover, NextHop, Site};

/// `email.sent` shares the commit of the server's answer, unless that takes longer than this.
const SENT_WAITS: Duration = Duration::from_secs(1);
/// The longest that a lookup may hold a place in a site's lane.
const LOOKUP_IN_A_LANE: Duration = Duration::from_millis(500);

pub struct Attempt<'a> {
    pub service: &'a Arc<Service>,
    pub bodies: &'a Bodies,
    pub lookups: &'a Lookups,
    pub job: &'a mut MailJob,
    pub turn: Turn,
}

/// What comes of a turn.
pub struct Ending {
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

impl Ending {
    /// No server was asked, and there is nothing to tell.
    pub fn skipped(next: Next) -> Self {
        Self { facts: Vec::new(), next, feedback: Feedback::Skipped }
    }

    pub fn failure(service: &Service, reason: Reason, detail: Option<String>) -> Self {
        let fact = Fact::new(EventType::Failed, service.clock.now(), Details::answer(Some(reason), None, detail));
        Self { facts: vec![fact], ..Self::skipped(Next::Nothing) }
    }
}

/// A fault of our own.
pub enum Setback {
    Database(store::Error),
    /// Trying again would not help.
    Broken(String),
}

impl From<store::Error> for Setback {
    fn from(error: store::Error) -> Self {
        if error.is_about_the_data() { Self::Broken(error.to_string()) } else { Self::Database(error) }
    }
}

impl From<Unreadable> for Setback {
    fn from(error: Unreadable) -> Self {
        Self::Broken(error.to_string())
    }
}

impl From<tokio::task::JoinError> for Setback {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Broken(error.to_string())
    }
}

/// Where a recipient stands after the lookup.
enum Way {
    Here(Arc<Site>),
    In(Arc<str>),
    /// There is no host to hand the message to.
    Closed(Handover),
}

impl Attempt<'_> {
    pub async fn run(mut self) -> Result<Ending, Setback> {
        let service = &**self.service;
        // Only a lane that answers is sure to need the body soon.
        let outgoing = service.store.outgoing(self.job, self.turn.is_answering).await?;
        let Some(outgoing) = outgoing.filter(|outgoing| !outgoing.progress.is_settled()) else {
            return Ok(Ending::skipped(Next::Nothing));
        };
        let email = &outgoing.email;
        let address = Address::parse(&outgoing.address);
        let address = address.map_err(|problem| Setback::Broken(format!("the address {problem}")))?;
        if outgoing.is_suppressed {
            return Ok(Ending::failure(service, Reason::Suppressed, None));
        }
        if simulator::takes(service, &address) {
            let facts = simulator::facts(&address, self.job.attempts, service.clock.now());
            return Ok(self.conclude(email, &address, facts, Feedback::Fine));
        }
        let Some(domain) = service.store.directory().domain_named(email.project, &email.sender_domain) else {
            return Ok(Ending::failure(service, Reason::DomainNotVerified, None));
        };
        // It was verified when this mail was accepted, and DNS may only have slipped.
        if !domain.verified {
            let detail = format!("{} has lost its DKIM record", domain.name);
            let details = Details::answer(Some(Reason::DomainNotVerified), None, Some(detail));
            let deferral = Fact::new(EventType::Deferred, service.clock.now(), details);
            return Ok(self.conclude(email, &address, vec![deferral], Feedback::Skipped));
        }
        if service.store.signer_of(&domain).is_none() {
            return Err(Setback::Broken(format!("the DKIM key of {} is damaged", domain.name)));
        }
        // A last try each would take a dead site's whole backlog days to expire.
        if self.turn.is_struggling && service.clock.now() >= self.expiry(email) {
            return Ok(Ending::failure(
                service,
                Reason::Expired,
                Some(format!("{} took no mail in time", self.job.lane)),
            ));
        }

        let control_name = domain.dkim_name();
        // A relay may have been set or removed since the mail was queued.
        let way = match service.network.transport.relay() {
            Some(relay) if &*self.job.lane == RELAY_LANE => {
                return self.hand_over(NextHop::Relay(relay), &outgoing, &address, &control_name).await;
            }
            Some(_) => Way::In(RELAY_LANE.into()),
            None => self.find_way(&address, &control_name).await?,
        };
        match way {
            Way::Here(site) => self.hand_over(NextHop::Site(&site), &outgoing, &address, &control_name).await,
            Way::In(lane) => {
                self.job.carry(outgoing);
                Ok(Ending::skipped(Next::Lane(lane)))
            }
            Way::Closed(handover) => {
                let feedback = if handover.congested { Feedback::Congested } else { Feedback::Skipped };
                let facts = self.facts_of(handover);
                Ok(self.conclude(email, &address, facts, feedback))
            }
        }
    }

    async fn find_way(&mut self, address: &Address, control_name: &str) -> Result<Way, Setback> {
        let (service, lane) = (&**self.service, self.job.lane.clone());
        let site = match self.look_up(address, control_name).await? {
            Some(Ok(site)) => site,
            Some(Err(handover)) => return Ok(Way::Closed(handover)),
            None => return Ok(Way::In(LOOKUP_LANE.into())),
        };
        self.job.provider = Some(site.provider.clone());
        Ok(match lanes::under_a_rate(service, &site) {
            None if lanes::belongs_to(&lane, &site) => Way::Here(site),
            Some(limited) if limited == lane => Way::Here(site),
            // This lane has no rate, so here the address may only show that it answers.
            Some(limited) if lanes::is_for_a_new_address(&lane, &site) => {
                let transport = &service.network.transport;
                if transport.is_answering(&site) {
                    return Ok(Way::In(limited));
                }
                match self.turn.hurry.run_until_cancelled(Box::pin(transport.reach(&site))).await {
                    Some(Ok(())) => Way::In(limited),
                    Some(Err(handover)) => Way::Closed(handover),
                    None => Way::Closed(Handover::out_of_patience(Reason::Connection, &site.name)),
                }
            }
            _ => Way::In(lanes::of_site(service, &site)),
        })
    }

    /// `None` if DNS is too slow to be waited for in this lane.
    async fn look_up(&self, address: &Address, control_name: &str) -> store::Result<Option<Found>> {
        let (service, domain) = (&**self.service, address.domain());
        let mut lookup = pin!(self.lookups.site(service, domain, control_name));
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
        let given_up = || Handover::out_of_patience(Reason::Dns, &format!("the DNS of {domain}"));
        let found = self.turn.hurry.run_until_cancelled(lookup).await;
        found.unwrap_or_else(|| Ok(Err(Handover { congested: false, ..given_up() }))).map(Some)
    }

    async fn hand_over(
        &mut self,
        next_hop: NextHop<'_>,
        outgoing: &Outgoing,
        address: &Address,
        control_name: &str,
    ) -> Result<Ending, Setback> {
        let (service, email, began) = (self.service, &outgoing.email, Instant::now());
        let token = copy::token(service, self.job.recipient);
        let return_path = copy::return_path(email, &token);
        let envelope = Envelope { return_path: &return_path, recipient: address, id: &token, control_name };
        let (body, progress) = (outgoing.body.as_deref(), Progress::default());
        let letter = Letter { service, bodies: self.bodies, job: self.job, email, address, body, progress };
        let handover = self.watch(next_hop, envelope, &letter).await;
        if let Some(setback) = letter.progress.setback.into_inner() {
            return Err(setback);
        }
        if handover.withdrawn {
            return Ok(Ending::skipped(Next::AgainAt(service.clock.now())));
        }
        service.metrics.mail_attempts.record(began.elapsed());
        let Handover { judgement, congested, .. } = &handover;
        tracing::debug!(email = %email.id, lane = %self.job.lane, verdict = ?judgement.verdict, rule = judgement.rule, "attempt");
        let feedback = if *congested { Feedback::Congested } else { Feedback::Fine };
        let facts = self.facts_of(handover);
        Ok(self.conclude(email, address, facts, feedback))
    }

    /// Delivers, unless the job is hurried before a server has begun to take the message.
    async fn watch(&self, next_hop: NextHop<'_>, envelope: Envelope<'_>, letter: &Letter<'_>) -> Handover {
        let service = self.service;
        let mut delivery = pin!(service.network.transport.deliver(next_hop, envelope, letter));
        let is_hurried = async {
            self.turn.hurry.cancelled().await;
            !letter.progress.is_under_way.load(Ordering::Relaxed)
        };
        let answer_is_slow = async {
            letter.progress.transmitted.notified().await;
            let sent = Fact::new(EventType::Sent, service.clock.now(), Details::default());
            tokio::time::sleep(SENT_WAITS).await;
            sent
        };
        tokio::select! {
            biased;
            handover = &mut delivery => handover,
            true = is_hurried => {
                Handover::out_of_patience(Reason::Connection, &format!("the mail host of {}", envelope.recipient.domain()))
            }
            sent = answer_is_slow, if matches!(next_hop, NextHop::Site(_)) => {
                let outcome = Outcome { provider: self.job.provider.clone(), ..Outcome::new(self.job.recipient, vec![sent]) };
                service.store.record_in_background(outcome).await;
                delivery.await
            }
        }
    }

    fn facts_of(&self, Handover { judgement, smtp, detail, transmitted, .. }: Handover) -> Vec<Fact> {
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
    fn conclude(&mut self, email: &Email, address: &Address, mut facts: Vec<Fact>, feedback: Feedback) -> Ending {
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
        Ending { facts, next, feedback }
    }
}
