//! Handing one copy to a route's next hop, and what that shows about the route.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use synapsea_core::address::Address;
use synapsea_core::event::{Details, EventType};
use synapsea_core::verdict::Verdict;
use tokio_util::sync::CancellationToken;

use super::content::CopyContent;
use super::copy;
use super::internal_error::InternalError;
use crate::routing::{EnvelopeSender, Route, Trial};
use crate::store::route_health::RouteNews;
use crate::store::{Fact, Outcome, RouteUse};
use crate::transport::{Blame, Envelope, NextHop, SmtpResult};

/// `email.sent` shares the commit of the server's answer, unless that takes longer than this.
const SENT_WAITS: Duration = Duration::from_secs(1);
/// How long a relay may take to ask for the message, if another route is ready. Postscreen alone takes 6 s.
const PATIENCE_WITH_A_STAND_IN: Duration = Duration::from_secs(8);
const MAX_TROUBLE: usize = 500;

pub struct Handover<'a> {
    pub content: CopyContent<'a>,
    pub next_hop: NextHop<'a>,
    pub canary_name: &'a str,
    pub has_a_stand_in: bool,
    pub preemption: &'a CancellationToken,
}

impl Handover<'_> {
    pub async fn run(self) -> Result<SmtpResult, InternalError> {
        let CopyContent { service, job, email, address, route, .. } = self.content;
        let (token, began) = (copy::token(service, job.recipient), Instant::now());
        let relays_sender = route.relay.as_ref().and_then(|relay| match &relay.sender {
            EnvelopeSender::ReturnPath => None,
            EnvelopeSender::From => copy::address_in(&email.from),
            EnvelopeSender::Address(address) => Some(address.clone()),
        });
        // Reports go to the sender, and a person's mailbox has no use for one on every delivery.
        let report_as = Some(token.as_str()).filter(|_| route.relay.is_some() && relays_sender.is_none());
        let domain = service.store.directory().domain_named(email.project, &email.sender_domain);
        let sender = relays_sender
            .map_or_else(|| copy::return_path(domain.as_deref(), &email.sender_domain, &token), |it| it.on_the_wire());
        let envelope = Envelope { sender: &sender, recipient: address, report_as, canary_name: self.canary_name };

        let result = self.watch(envelope).await;
        if let Some(error) = self.content.transmission.error.lock().take() {
            return Err(error);
        }
        if !result.withdrawn {
            service.metrics.mail_attempts.observe(began.elapsed().as_secs_f64());
            let (verdict, rule) = (result.judgement.verdict, result.judgement.rule);
            tracing::debug!(email = %email.id, route = %route.name, lane = %job.lane, ?verdict, rule, "attempt");
            service.metrics.route_copies.with_label_values(&[&*route.name]).inc_by(result.may_have_been_taken().into());
            self.note_condition(&result, sender).await;
        }
        Ok(result)
    }

    /// Delivers, unless the job is cut short before a server has begun to take the message.
    async fn watch(&self, envelope: Envelope<'_>) -> SmtpResult {
        let CopyContent { service, job, route, ref transmission, .. } = self.content;
        let mut delivery =
            pin!(service.network.transport.deliver(&route.egress, self.next_hop, envelope, &self.content));
        let is_not_under_way = || !transmission.is_under_way.load(Ordering::Relaxed);
        let is_preempted = async {
            self.preemption.cancelled().await;
            is_not_under_way()
        };
        let relay_is_slow = async {
            tokio::time::sleep(PATIENCE_WITH_A_STAND_IN).await;
            let our_own_time = *transmission.making.lock().await;
            tokio::time::sleep(our_own_time.min(PATIENCE_WITH_A_STAND_IN)).await;
            is_not_under_way()
        };
        let answer_is_slow = async {
            transmission.transmitted.notified().await;
            let sent = Fact::new(EventType::Sent, service.clock.now(), Details::default());
            tokio::time::sleep(SENT_WAITS).await;
            sent
        };
        tokio::select! {
            biased;
            result = &mut delivery => result,
            true = is_preempted => match &route.relay {
                Some(relay) => SmtpResult::relay_is_slow(relay.server.host()),
                None => SmtpResult::cut_short(&format!("the mail host of {}", envelope.recipient.domain())),
            },
            true = relay_is_slow, if self.has_a_stand_in && route.relay.is_some() => {
                SmtpResult::relay_is_slow(route.relay.as_ref().map_or("", |relay| relay.server.host()))
            }
            sent = answer_is_slow, if route.relay.is_none() => {
                let (provider, route) = (job.provider.clone(), Some(RouteUse::of(&route.name)));
                service.store.record_in_background(Outcome { provider, route, ..Outcome::new(job.recipient, vec![sent]) }).await;
                delivery.await
            }
        }
    }

    async fn note_condition(&self, result: &SmtpResult, sender: String) {
        let CopyContent { service, route, address, .. } = self.content;
        let now = service.clock.instant();
        let has_changed = match result.blame {
            Blame::Recipient if result.judgement.verdict == Verdict::Delivered => route.note_success(now),
            Blame::Recipient | Blame::Site => route.end_rest(),
            Blame::Sender | Blame::Route => {
                let trouble = without_the_recipient(&result.explanation(), address);
                let is_proof = !result.is_about_a_whole_message();
                let trial = (result.blame == Blame::Route).then_some(Trial { sender, is_proof });
                let has_changed = route.note_trouble(&trouble, trial, now);
                service.metrics.route_failures.with_label_values(&[&*route.name]).inc();
                service.store.note_route(&route.name, RouteNews::Trouble(trouble)).await;
                has_changed
            }
        };
        if has_changed {
            service.live_routing.changed.notify_one();
        }
    }
}

/// A route's trouble outlives the copy that met it, and erasure does not reach it.
fn without_the_recipient(words: &str, recipient: &Address) -> String {
    let local_part = format!("{}@", recipient.local_part().to_lowercase());
    let hide = |word| if str::to_lowercase(word).contains(&local_part) { "…" } else { word };
    let words = words.split_whitespace().map(hide).collect::<Vec<_>>().join(" ");
    words[..words.floor_char_boundary(MAX_TROUBLE)].to_owned()
}

/// A relay's 250 is only `email.sent`, unless the route says that it counts as more.
pub fn facts_of(route: &Route, result: SmtpResult, now: Timestamp) -> Vec<Fact> {
    let SmtpResult { judgement, smtp, detail, transmitted, .. } = result;
    let kind = Fact::kind_for(judgement).unwrap_or(EventType::Deferred);
    let answer = Fact::new(kind, now, Details::answer(judgement.reason, smtp, detail));
    let sent = |details| Fact::new(EventType::Sent, now, details);
    match (&route.relay, kind) {
        (None, _) if transmitted => vec![sent(Details::default()), answer],
        (Some(relay), EventType::Delivered) if relay.is_delivered_on_accept => {
            vec![sent(answer.details.clone()), answer]
        }
        (Some(_), EventType::Delivered) => vec![sent(answer.details)],
        _ => vec![answer],
    }
}

/// What is kept of the route's part in a result.
pub fn use_of(route: &Route, result: &SmtpResult) -> RouteUse {
    let was_counted = route.settings.daily_limit.is_some();
    let reply = result.smtp.as_ref().filter(|_| result.judgement.verdict == Verdict::Delivered);
    let relay_id = route.hosted().zip(reply).and_then(|(hosted, smtp)| hosted.dialect().id_in(&smtp.reply));
    let news = if result.may_have_been_taken() {
        Some(RouteNews::Carried { was_counted })
    } else {
        was_counted.then_some(RouteNews::NotCarried)
    };
    RouteUse { relay_id: relay_id.map(str::to_owned), news, ..RouteUse::of(&route.name) }
}
