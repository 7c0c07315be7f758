//! The mail queue's worker. However a job ends, it joins another lane or ends in one outcome that gives up the lease.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use synapsea_core::verdict::Reason;

use super::attempt::{Disposition, MailAttempt, Next};
use super::bodies::Bodies;
use super::internal_error::InternalError;
use super::lanes;
use super::sites::Lookups;
use crate::config::Config;
use crate::queue::{Claim, Feedback, JobContext, Limits, Tuning, Worker, slots_within_file_limit};
use crate::service::{Service, cores};
use crate::store::mail_queue::{AttemptEnd, MailJob};
use crate::store::{MailLane, Outcome};

const PAUSE_WITHOUT_DATABASE: Duration = Duration::from_secs(2);

pub fn tuning(config: &Config) -> Tuning {
    Tuning {
        slots: slots_within_file_limit(2048),
        starting: 24 * cores().max(2),
        longest_start: Duration::from_millis(125),
        window: 8192,
        initial_concurrency: 4,
        min_concurrency: 1,
        max_concurrency: 20,
        max_backoff: config.mail_retries.repeating_wait_after(1),
        // Postfix's postscreen keeps a new client waiting for 6 s.
        patience: Some(Duration::from_secs(7)),
    }
}

pub struct MailWorker {
    service: Arc<Service>,
    bodies: Bodies,
    lookups: Lookups,
}

impl MailWorker {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, bodies: Bodies::new(), lookups: Lookups::new() }
    }

    async fn attempt(&self, job: &mut MailJob, context: JobContext) -> Disposition {
        let (Self { service, bodies, lookups }, email) = (self, job.recipient.email);
        let attempt = MailAttempt { service, bodies, lookups, job, context };
        // Without a disposition the row would stay leased for good.
        let disposition = AssertUnwindSafe(attempt.run()).catch_unwind().await;
        match disposition.unwrap_or_else(|_| Err(InternalError::Broken("a fault in Synapsea; see its log".into()))) {
            Ok(disposition) => disposition,
            Err(InternalError::Database(error)) => {
                tracing::warn!(%email, %error, "cannot read an email; it stays in the queue");
                Disposition::skipped(Next::AgainAt(service.clock.now() + PAUSE_WITHOUT_DATABASE))
            }
            Err(InternalError::Broken(problem)) => {
                tracing::error!(%email, problem, "an email cannot be sent");
                Disposition::failure(service, Reason::Internal, Some(problem))
            }
        }
    }
}

impl Worker for MailWorker {
    type Job = MailJob;

    fn limits(&self, lane: &MailLane) -> Limits {
        lanes::limits(&self.service, lane)
    }

    async fn ready(&self) {
        self.service.store.until_work_may_start().await;
    }

    async fn claim(&self, claim: Claim<MailLane>) {
        self.service.store.claim_mail(claim).await;
    }

    async fn give_back(&self, jobs: Vec<MailJob>) {
        for job in jobs {
            let (recipient, again_at) = (job.recipient, Some(job.due));
            let outcome =
                Outcome { attempt: Some(AttemptEnd { job, again_at }), ..Outcome::new(recipient, Vec::new()) };
            self.service.store.record_in_background(outcome).await;
        }
    }

    async fn perform(&self, mut job: MailJob, context: JobContext) -> Feedback {
        if !self.service.may_start(job.owner).await {
            return Feedback::None;
        }
        let Disposition { facts, route, next, feedback } = self.attempt(&mut job, context).await;
        let again_at = match next {
            Next::Nothing => None,
            Next::AgainAt(time) => Some(time),
            Next::Lane(lane) => {
                job.lane = lane;
                let Err(refused) = self.service.store.mail.offer(job) else { return feedback };
                job = refused;
                // Overdue, so that it keeps its place before the mail that came after it.
                Some(job.due)
            }
        };
        let (recipient, provider) = (job.recipient, job.provider.take());
        let attempt = Some(AttemptEnd { job, again_at });
        self.service
            .store
            .record_in_background(Outcome { attempt, provider, route, ..Outcome::new(recipient, facts) })
            .await;
        feedback
    }
}
