//! One attempt for one recipient. However it ends, it ends in one outcome that also gives up the lease.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use jiff::Timestamp;
use synapsea_core::address::Address;
use synapsea_core::event::{Details, EventType};
use synapsea_core::schedule::{Rate, spread};
use synapsea_core::verdict::{Reason, Verdict};
use tokio::sync::oneshot;

use super::bodies::LargeBodies;
use super::copy::{self, Copy};
use super::policies::Policies;
use super::rates::Rates;
use super::simulator;
use crate::config::{Config, RelayDelivered};
use crate::message::{Body, Unreadable};
use crate::queue::{Claim, Feedback, Limits, Tuning, Worker};
use crate::service::Service;
use crate::store::emails::Email;
use crate::store::mail_queue::{AttemptEnd, MailJob, Outgoing};
use crate::store::{self, Fact, Outcome};
use crate::transport::{Handover, Parcel};

/// The lane of all mail that goes through the relay. No domain has this name.
pub const RELAY_LANE: &str = "relay";
/// `email.sent` shares the commit of the server's answer, unless that takes longer than this.
const SENT_WAITS: Duration = Duration::from_secs(1);
const PAUSE_WITHOUT_DATABASE: Duration = Duration::from_secs(2);

pub fn tuning(config: &Config) -> Tuning {
    Tuning {
        budget: 512,
        window: 8192,
        initial_concurrency: 4,
        min_concurrency: 1,
        max_concurrency: 20,
        max_backoff: config.mail_retries.repeating_wait_after(1),
    }
}

fn first_due(email: &Email) -> Timestamp {
    email.scheduled_at.unwrap_or(email.id.created_at())
}

pub struct Courier {
    service: Arc<Service>,
    rates: Arc<Rates>,
    large_bodies: LargeBodies,
    policies: Policies,
}

/// What comes of an attempt.
struct Ending {
    facts: Vec<Fact>,
    again_at: Option<Timestamp>,
    provider: Option<Arc<str>>,
    feedback: Feedback,
}

impl Ending {
    /// No server was asked, there is nothing to tell, and nothing more to do.
    const SKIPPED: Self = Self { facts: Vec::new(), again_at: None, provider: None, feedback: Feedback::Skipped };
}

/// A fault of our own.
pub(super) enum Setback {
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

impl Worker for Courier {
    type Job = MailJob;

    fn limits(&self, lane: &Arc<str>) -> Limits {
        Limits { interval: self.rates.of(lane).map(Rate::interval), ..Limits::NONE }
    }

    async fn claim(&self, claim: Claim<Arc<str>>) {
        self.service.store.claim_mail(claim).await;
    }

    async fn perform(&self, mut job: MailJob, struggling: bool) -> Feedback {
        if !self.service.may_start(job.owner).await {
            return Feedback::None;
        }
        // Without an outcome the row would stay leased for good.
        let attempt = AssertUnwindSafe(self.attempt(&mut job, struggling)).catch_unwind().await;
        let attempt = attempt.unwrap_or_else(|_| Err(Setback::Broken("a fault in Synapsea; see its log".into())));
        let Ending { facts, again_at, provider, feedback } = match attempt {
            Ok(ending) => ending,
            Err(Setback::Database(error)) => {
                tracing::warn!(email = %job.recipient.email, %error, "cannot read an email; it stays in the queue");
                Ending { again_at: Some(self.service.clock.now() + PAUSE_WITHOUT_DATABASE), ..Ending::SKIPPED }
            }
            Err(Setback::Broken(problem)) => {
                tracing::error!(email = %job.recipient.email, problem, "an email cannot be sent");
                self.failure(Reason::Internal, Some(problem))
            }
        };
        let outcome = Outcome::new(job.recipient, facts);
        self.service
            .store
            .record_in_background(Outcome { attempt: Some(AttemptEnd { job, again_at }), provider, ..outcome })
            .await;
        feedback
    }
}

impl Courier {
    pub fn new(service: Arc<Service>, rates: Arc<Rates>) -> Self {
        Self { rates, service, large_bodies: LargeBodies::new(), policies: Policies::new() }
    }

    fn failure(&self, reason: Reason, detail: Option<String>) -> Ending {
        let fact = Fact::new(EventType::Failed, self.service.clock.now(), Details::answer(Some(reason), None, detail));
        Ending { facts: vec![fact], ..Ending::SKIPPED }
    }

    fn expiry(&self, email: &Email) -> Timestamp {
        first_due(email) + self.service.config.mail_lifetime
    }

    async fn attempt(&self, job: &mut MailJob, struggling: bool) -> Result<Ending, Setback> {
        let service = &*self.service;
        let outgoing = service.store.outgoing(job).await?.filter(|outgoing| !outgoing.progress.is_settled());
        let Some(Outgoing { email, address, is_suppressed, body, .. }) = outgoing else { return Ok(Ending::SKIPPED) };
        let address = Address::parse(&address).map_err(|problem| Setback::Broken(format!("the address {problem}")))?;
        if is_suppressed {
            return Ok(self.failure(Reason::Suppressed, None));
        }
        if simulator::takes(service, &address) {
            let facts = simulator::facts(&address, job.attempts, service.clock.now());
            return Ok(self.conclude(job, &email, facts, Feedback::Fine));
        }
        let domain = service.store.directory().domain_named(email.project, &email.sender_domain);
        let Some(domain) = domain else { return Ok(self.failure(Reason::DomainNotVerified, None)) };
        // It was verified when this mail was accepted, and DNS may only have slipped.
        if !domain.verified {
            let detail = format!("{} has lost its DKIM record", domain.name);
            let details = Details::answer(Some(Reason::DomainNotVerified), None, Some(detail));
            let deferral = Fact::new(EventType::Deferred, service.clock.now(), details);
            return Ok(self.conclude(job, &email, vec![deferral], Feedback::Skipped));
        }
        if service.store.signer_of(&domain).is_none() {
            return Err(Setback::Broken(format!("the DKIM key of {} is damaged", domain.name)));
        }
        if let Some(moved) = self.change_lane(job, &email, &address).await {
            return Ok(moved);
        }
        // A last try each would take a dead provider's whole backlog days to expire.
        if struggling && service.clock.now() >= self.expiry(&email) {
            return Ok(self.failure(Reason::Expired, Some(format!("{} took no mail in time", job.lane))));
        }

        let policy = self.policies.of(service, address.domain(), job.attempts > 0).await?;
        let (email, recipient) = (Arc::new(email), job.recipient);
        let (Copy { return_path, token, message }, _loan) = match body {
            // Signed right here. With threads of its own for that, the writer runs more often, and for smaller commits.
            Some(stored) => {
                (copy::make(service, &email, recipient, address.as_str(), &Body::from_stored(&stored)?), None)
            }
            None => {
                let loan = self.large_bodies.borrow(&service.store, &email).await?;
                let (service, email, to, body) =
                    (self.service.clone(), email.clone(), address.clone(), loan.body.clone());
                let make = move || copy::make(&service, &email, recipient, to.as_str(), &body);
                (tokio::task::spawn_blocking(make).await?, Some(loan))
            }
        };
        let parcel = Parcel {
            return_path: &return_path,
            recipient: &address,
            envelope_id: &token,
            message: &message,
            control_name: &domain.dkim_name(),
            policy: policy.as_deref(),
            // After a pause of this process, another node may have sent it.
            is_wanted: &|| service.store.holds(job.owner),
        };
        let began = Instant::now();
        let handover = self.hand_over(job, parcel).await;
        if handover.withdrawn {
            return Ok(Ending { again_at: Some(service.clock.now()), ..Ending::SKIPPED });
        }
        service.metrics.mail_attempts.record(began.elapsed());
        let Handover { judgement, congested, .. } = &handover;
        tracing::debug!(email = %email.id, lane = %job.lane, verdict = ?judgement.verdict, rule = judgement.rule, "attempt");
        let feedback = if *congested { Feedback::Congested } else { Feedback::Fine };
        Ok(self.conclude(job, &email, self.facts_of(handover), feedback))
    }

    /// Mail waits under its domain's name until the provider is known, and then joins the provider's other mail.
    /// It also moves when a relay has been set or removed since it was queued.
    async fn change_lane(&self, job: &mut MailJob, email: &Email, address: &Address) -> Option<Ending> {
        let is_unplaced = *job.lane == *address.domain().as_str() || &*job.lane == RELAY_LANE;
        let provider = match self.service.config.relay_url {
            Some(_) if &*job.lane != RELAY_LANE => None,
            None if is_unplaced => Some(self.service.network.transport.provider(address.domain()).await),
            _ => return None,
        };
        if let Some(provider) = provider.as_ref().filter(|provider| ***provider != *address.domain().as_str()) {
            self.rates.learn(address.domain(), provider);
        }
        let lane = provider.clone().unwrap_or_else(|| RELAY_LANE.into());
        let has_moved = std::mem::replace(&mut job.lane, lane) != job.lane;
        // Overdue, so that it keeps its place before the mail that came after it.
        let again_at = Some(first_due(email).min(self.service.clock.now()));
        has_moved.then_some(Ending { again_at, provider, ..Ending::SKIPPED })
    }

    async fn hand_over(&self, job: &MailJob, parcel: Parcel<'_>) -> Handover {
        let (tell, transmitted) = oneshot::channel();
        let mut delivery = pin!(self.service.network.transport.deliver(parcel, || tell.send(()).unwrap_or_default()));
        let answer_is_slow = async {
            transmitted.await.ok().filter(|()| self.service.config.relay_url.is_none())?;
            let sent = Fact::new(EventType::Sent, self.service.clock.now(), Details::default());
            tokio::time::sleep(SENT_WAITS).await;
            Some(sent)
        };
        tokio::select! {
            biased;
            handover = &mut delivery => handover,
            Some(sent) = answer_is_slow => {
                self.service.store.record_in_background(Outcome::new(job.recipient, vec![sent])).await;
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

    /// A temporary failure is tried again, for the last time at the end of the email's life.
    fn conclude(&self, job: &mut MailJob, email: &Email, mut facts: Vec<Fact>, feedback: Feedback) -> Ending {
        job.attempts += 1;
        let mut again_at = None;
        if let Some(deferral) = facts.last_mut().filter(|fact| fact.kind == EventType::Deferred) {
            if deferral.at < self.expiry(email) {
                let wait = spread(self.service.config.mail_retries.repeating_wait_after(job.attempts), fastrand::f64());
                again_at = Some(self.expiry(email).min(deferral.at + wait));
            } else {
                (deferral.kind, deferral.details.reason) = (EventType::Failed, Some(Reason::Expired.to_string()));
            }
        }
        Ending { facts, again_at, provider: None, feedback }
    }
}
