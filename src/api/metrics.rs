//! `/metrics` for Prometheus. A key sees its own project's queues and endpoints, and the node's figures, which name
//! no project. The node's are there even when the database is not.

use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Router};
use jiff::Timestamp;
use synapsea_core::event::EventTypes;
use synapsea_core::id::ProjectId;
use tokio::sync::Mutex;

use super::caller::Caller;
use super::health;
use crate::metrics::{BUCKETS, Histogram};
use crate::service::Service;
use crate::store;
use crate::store::gauges::{EndpointGauges, QueueTotals};

/// A count is reused for this many times as long as it took, so scraping costs at most 1% of a core for a project.
const REUSE: u32 = 100;

/// Each project's latest count, and until when it is reused.
type Recent = Arc<Mutex<HashMap<ProjectId, (Arc<QueueTotals>, Instant)>>>;

pub fn routes() -> Router<Arc<Service>> {
    Router::new().route("/metrics", get(metrics).layer(Extension(Recent::default())))
}

async fn metrics(Caller { service, project, .. }: Caller, Extension(recent): Extension<Recent>) -> impl IntoResponse {
    let stored = async {
        let (totals, endpoints) =
            (totals(&service, project, &recent).await?, service.store.endpoint_gauges(project).await?);
        store::Result::Ok((totals, service.store.longest_urgent_wait(project).await?, endpoints))
    };
    let (stored, mut page) = (stored.await, Page(String::new()));
    page.node(&service, stored.is_ok());
    match stored {
        Ok((totals, urgent_wait, endpoints)) => page.project(&totals, urgent_wait, &endpoints, service.clock.now()),
        Err(error) => tracing::warn!(%error, "the queues cannot be measured"),
    }
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.0)
}

async fn totals(service: &Service, project: ProjectId, recent: &Recent) -> store::Result<Arc<QueueTotals>> {
    let mut recent = recent.lock().await;
    if let Some((totals, _)) = recent.get(&project).filter(|(_, until)| service.clock.instant() < *until) {
        return Ok(totals.clone());
    }
    let began = Instant::now();
    let totals = Arc::new(service.store.totals(project).await?);
    let reuse = (began.elapsed() * REUSE).min(Duration::from_mins(1));
    recent.insert(project, (totals.clone(), service.clock.instant() + reuse));
    Ok(totals)
}

/// Prometheus's text format. Labels hold only ids and our own words, so nothing needs escaping.
struct Page(String);

impl Page {
    fn node(&mut self, service: &Service, is_readable: bool) {
        let (metrics, database) = (&service.metrics, &service.store.database);
        let version = format!("{{version=\"{}\"}}", env!("CARGO_PKG_VERSION"));
        self.family("build_info", "The running version", [(version, 1)]);
        self.one("ready", "Whether /readyz answers 200", u8::from(health::obstacle(service).is_none()));
        self.one("database_up", "Whether it can be read and written", u8::from(is_readable && database.is_writable()));
        self.one("database_write_failures_total", "Transactions that it refused", database.writes.failures.get());
        self.histogram("database_commit_seconds", "Writing transactions, with their wait", &database.writes.commits);
        self.one("emails_accepted_total", "Emails stored by this node", metrics.accepted_emails.get());
        self.one("rate_limited_total", "Requests refused by API_RATE_LIMIT", metrics.rate_limited.get());
        self.histogram("mail_attempt_seconds", "Attempts to hand a message over", &metrics.mail_attempts);
        self.histogram("webhook_attempt_seconds", "Attempts to deliver a webhook", &metrics.webhook_attempts);
        self.histogram("webhook_delay_seconds", "From an event to the endpoint's 2xx", &metrics.webhook_delays);
        let trouble = u8::from(service.network.transport.relay_trouble().is_some());
        self.one("relay_failing", "Whether the relay cannot be reached or refuses our login", trouble);
    }

    fn project(&mut self, totals: &QueueTotals, urgent_wait: Duration, endpoints: &[EndpointGauges], now: Timestamp) {
        let age = |since: Option<Timestamp>| since.map_or(0, |since| now.duration_since(since).as_secs().max(0));
        self.one("mail_queued", "Recipients still to be sent to, scheduled ones included", totals.queued);
        self.one("mail_retrying", "Those of them that have had a temporary failure", totals.retrying);
        self.one("mail_retrying_age_seconds", "The age of the oldest of those", age(totals.retrying_since));
        self.one("mail_overdue_seconds", "How long the longest-due recipient has been due", age(totals.due));
        self.one("mail_without_list_overdue_seconds", "The same for mail without a list", urgent_wait.as_secs_f64());
        let events = EventTypes::ALL.iter().map(|kind| {
            let count = totals.events.iter().find(|&&(counted, _)| counted == kind).map_or(0, |&(_, count)| count);
            (format!("{{type=\"{}\"}}", kind.name()), count)
        });
        self.family("events_total", "Events, on all nodes together", events);

        let mut each = |name, help, value: &dyn Fn(&EndpointGauges) -> i64| {
            self.family(name, help, endpoints.iter().map(|one| (format!("{{endpoint=\"{}\"}}", one.id), value(one))));
        };
        each("webhook_backlog", "Deliveries that are pending", &|one| one.backlog);
        each("webhook_backlog_age_seconds", "The age of the oldest of those", &|one| age(one.waiting_since));
        each("endpoint_failing", "Whether its latest attempt failed", &|one| one.failing_since.is_some().into());
        each("endpoint_exhausted", "Whether deliveries have run out of retries", &|one| one.is_exhausted.into());
        each("endpoint_paused", "Whether it is paused", &|one| one.paused.into());
    }

    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }

    fn family(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (String, impl Display)>) {
        self.write(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help, series);
    }

    fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) {
        let counts = histogram.counts().map(|count| count as f64);
        let bucket = |bound: &f64| format!("_bucket{{le=\"{}\"}}", bound.to_string().replace("inf", "+Inf"));
        let totals = [("_sum".into(), histogram.sum().as_secs_f64()), ("_count".into(), counts[counts.len() - 1])];
        self.write(name, "histogram", help, BUCKETS.iter().map(bucket).zip(counts).chain(totals));
    }

    /// A series is what follows the name, and a value.
    fn write(&mut self, name: &str, kind: &str, help: &str, series: impl IntoIterator<Item = (String, impl Display)>) {
        let _ = writeln!(self.0, "# HELP synapsea_{name} {help}\n# TYPE synapsea_{name} {kind}");
        for (ending, value) in series {
            let _ = writeln!(self.0, "synapsea_{name}{ending} {value}");
        }
    }
}
