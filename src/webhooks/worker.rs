//! One attempt at one delivery: sign, POST, and record the answer with what is to happen next.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use synapsea_core::id::EndpointId;
use synapsea_core::schedule::spread;
use synapsea_core::signature::Secret;

use super::{endpoints, request};
use crate::net::request_fault::RequestFault;
use crate::queue::{Claim, Feedback, JobContext, Limits, Tuning, Worker, slots_within_file_limit};
use crate::service::{Service, cores};
use crate::store::deliveries::{Attempt, DeliveryJob, DeliveryResult, DeliveryStatus};
use crate::store::endpoints::Endpoint;

/// The retry schedule is a promise, so a struggling endpoint gets fewer requests at once but never a rest.
pub fn tuning() -> Tuning {
    Tuning {
        slots: slots_within_file_limit(4096),
        starting: 64 * cores().max(2),
        longest_start: Duration::from_millis(10),
        window: 8192,
        initial_concurrency: 16,
        min_concurrency: 4,
        max_concurrency: 128,
        max_backoff: Duration::ZERO,
        patience: None,
    }
}

const RESPONSE_KEPT: usize = 4096;

pub struct WebhookWorker {
    service: Arc<Service>,
}

impl Worker for WebhookWorker {
    type Job = DeliveryJob;

    fn limits(&self, lane: &EndpointId) -> Limits {
        if self.service.config.hold {
            return Limits::PAUSED;
        }
        let directory = self.service.store.directory();
        let Some(endpoint) = directory.endpoint(*lane) else { return Limits::NONE };
        if endpoint.paused {
            return Limits::PAUSED;
        }
        Limits {
            concurrency: endpoint.max_concurrency.map(|most| most as usize),
            interval: endpoint.rate_limit.and_then(|rate| Duration::from_secs(1).checked_div(rate)),
            ..Limits::NONE
        }
    }

    async fn ready(&self) {
        self.service.store.until_work_may_start().await;
    }

    async fn give_back(&self, jobs: Vec<DeliveryJob>) {
        self.service.store.give_back_deliveries(jobs).await;
    }

    async fn claim(&self, claim: Claim<EndpointId>) {
        self.service.store.claim_deliveries(claim).await;
    }

    async fn perform(&self, job: DeliveryJob, _: JobContext) -> Feedback {
        let Service { store, config, clock, metrics, .. } = &*self.service;
        if !self.service.may_start(job.owner).await {
            return Feedback::None;
        }
        if !store.is_still_pending(&job).await {
            return Feedback::Skipped;
        }
        let Some(endpoint) = store.directory().endpoint(job.id.endpoint) else { return Feedback::None };
        // Without a result the row would stay leased for good.
        let (attempt, feedback) =
            AssertUnwindSafe(self.attempt(&endpoint, &job)).catch_unwind().await.unwrap_or_else(|_| {
                (
                    Attempt { error: Some("a fault in Synapsea; see its log".into()), ..Attempt::default() },
                    Feedback::None,
                )
            });

        let now = clock.now();
        let (status, due) = match (&attempt.error, job.resume_at, config.webhook_retries.wait_after(job.failures + 1)) {
            (None, ..) => (DeliveryStatus::Delivered, now),
            (_, Some(scheduled), _) => (DeliveryStatus::Pending, scheduled),
            // The database keeps whole milliseconds, and a retry is never early.
            (_, None, Some(wait)) => {
                (DeliveryStatus::Pending, now + spread(wait, fastrand::f64()) + Duration::from_millis(1))
            }
            (_, None, None) => (DeliveryStatus::Failed, now),
        };
        metrics.webhook_attempts.observe(f64::from(attempt.duration_ms) / 1000.0);
        if status == DeliveryStatus::Delivered {
            metrics.webhook_delays.observe(now.duration_since(job.created_at).as_secs_f64().max(0.0));
        }
        tracing::debug!(delivery = %job.id, %status, error = attempt.error, "attempt");
        store.record_delivery_result(DeliveryResult::new(&job, attempt, status, due)).await;
        feedback
    }
}

impl WebhookWorker {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service }
    }

    /// During a rotation, a receiver that refuses one secret is offered the other at once. Any failure may be such a
    /// refusal, but most are not, so a first attempt goes on only after a plain one.
    async fn attempt(&self, endpoint: &Endpoint, job: &DeliveryJob) -> (Attempt, Feedback) {
        let is_refusal = |attempt: &Attempt| matches!(attempt.status_code, Some(400 | 401 | 403));
        let (began, live) = (Instant::now(), endpoint.secrets.live(self.service.clock.now()));
        let (mut attempt, mut feedback) = self.post(endpoint, job, live[0], &live).await;
        for other in &live[1..] {
            if attempt.error.is_none() || (job.attempts == 0 && !is_refusal(&attempt)) {
                break;
            }
            let next = self.post(endpoint, job, other, &live).await;
            let has_worked = next.0.error.is_none();
            if has_worked {
                Box::pin(endpoints::prefer(&self.service, endpoint.id, other)).await;
            }
            // If all fail, the history shows the failure that is not about the signature.
            if has_worked || is_refusal(&attempt) {
                (attempt, feedback) = next;
            }
        }
        let duration_ms = began.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
        let custom_headers = endpoint.secrets.headers.keys().cloned().collect();
        (
            Attempt { url: endpoint.url.to_string(), format: endpoint.format, custom_headers, duration_ms, ..attempt },
            feedback,
        )
    }

    async fn post(
        &self,
        endpoint: &Endpoint,
        job: &DeliveryJob,
        secret: &Secret,
        live: &[&Secret],
    ) -> (Attempt, Feedback) {
        let Service { network, config, clock, .. } = &*self.service;
        let body = request::body(job.body.clone(), endpoint.format);
        let signed = request::sign(job.id.event, &body, clock.now().as_second(), secret, live);
        let make = || request::build(&endpoint.url, &endpoint.secrets.headers, job.id.event, &signed, body.clone());
        let answer = network.http.make_and_send(make, config.webhook_timeout, RESPONSE_KEPT).await;
        match answer {
            Ok(answer) => {
                let is_overloaded = matches!(answer.status.as_u16(), 429 | 502..=504);
                let (status_code, response) =
                    (Some(answer.status.as_u16()), String::from_utf8_lossy(&answer.body).into());
                let attempt = Attempt {
                    status_code,
                    response,
                    is_cut: answer.is_cut,
                    error: request::error_of(&answer),
                    fault: RequestFault::of_answer(&answer),
                    ..signed
                };
                (attempt, if is_overloaded { Feedback::Congested } else { Feedback::Fine })
            }
            Err(error) => {
                let feedback = if error.is_timeout() { Feedback::Congested } else { Feedback::None };
                (Attempt { error: Some(error.to_string()), fault: Some(error.into()), ..signed }, feedback)
            }
        }
    }
}
