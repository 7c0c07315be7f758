//! `/metrics` for Prometheus. A key sees its own project's queues and endpoints, and an admin key those of each project.
//! Both see the figures of the node and the routes. The node's are there even when the database is not.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Router};
use jiff::Timestamp;
use prometheus::{Gauge, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};
use synapsea_core::event::EventTypes;
use synapsea_core::id::ProjectId;
use tokio::sync::Mutex;

use super::caller::Manager;
use super::health;
use super::problem::Problem;
use crate::certificates;
use crate::error::Error;
use crate::routing::Route;
use crate::service::Service;
use crate::store;
use crate::store::certificates::CertificateState;
use crate::store::gauges::{EndpointGauges, QueueTotals};
use crate::store::route_health::RouteHealth;

/// A count is reused for this many times as long as it took, so scraping costs at most 1% of a core for a project.
const REUSE: u32 = 100;

type Totals = Arc<BTreeMap<ProjectId, QueueTotals>>;
/// The latest count for each project and for all, and until when it is reused.
type Recent = Arc<Mutex<HashMap<Option<ProjectId>, (Totals, Instant)>>>;

pub fn paths() -> Router<Arc<Service>> {
    Router::new().route("/metrics", get(metrics).layer(Extension(Recent::default())))
}

struct Figures {
    routes: HashMap<String, RouteHealth>,
    certificates: Vec<CertificateState>,
    totals: Totals,
    endpoints: Vec<EndpointGauges>,
    /// They are then told apart by a label.
    are_of_all_projects: bool,
}

async fn metrics(manager: Manager, Extension(recent): Extension<Recent>) -> Result<impl IntoResponse, Problem> {
    let Manager { service, project, .. } = &manager;
    let figures = async {
        store::Result::Ok(Figures {
            routes: service.store.route_health().await?,
            certificates: certificates::states(
                &service.store.database,
                &service.config,
                &service.network.hostname,
                None,
            )
            .await?,
            totals: totals(service, *project, &recent).await?,
            endpoints: service.store.endpoint_gauges(*project).await?,
            are_of_all_projects: project.is_none(),
        })
    };
    let figures = figures.await.inspect_err(|error| tracing::warn!(%error, "the queues cannot be measured"));
    let text = render(service, figures.ok()).map_err(Error::ours)?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

async fn totals(service: &Service, project: Option<ProjectId>, recent: &Recent) -> store::Result<Totals> {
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

fn render(service: &Service, figures: Option<Figures>) -> prometheus::Result<String> {
    let registry = Registry::new_custom(Some("synapsea".into()), None)?;
    add_node(&registry, service, figures.is_some())?;
    if let Some(figures) = figures {
        add_routes(&registry, service, &figures.routes)?;
        if service.config.acme_email.is_some() {
            add_certificates(&registry, &figures.certificates, service.clock.now())?;
        }
        add_projects(&registry, service, &figures)?;
        add_endpoints(&registry, &figures.endpoints, service.clock.now())?;
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn add_gauge(registry: &Registry, options: Opts, value: impl Into<f64>) -> prometheus::Result<()> {
    let gauge = Gauge::with_opts(options)?;
    gauge.set(value.into());
    registry.register(Box::new(gauge))
}

fn add_node(registry: &Registry, service: &Service, is_readable: bool) -> prometheus::Result<()> {
    let (metrics, database) = (&service.metrics, &service.store.database);
    for counter in [&metrics.accepted_emails, &metrics.rate_limited, &database.writes.failures] {
        registry.register(Box::new(counter.clone()))?;
    }
    for histogram in
        [&metrics.mail_attempts, &metrics.webhook_attempts, &metrics.webhook_delays, &database.writes.commits]
    {
        registry.register(Box::new(histogram.clone()))?;
    }
    let is_relay_failing = service.routing().routes.iter().any(|route| route.relay.is_some() && route.is_in_trouble());
    for (name, help, is_so) in [
        ("ready", "Whether /readyz answers 200", health::obstacle(service).is_none()),
        ("on_hold", "Whether it runs with --hold", service.config.hold),
        ("database_up", "Whether it can be read and written", is_readable && database.is_writable()),
        ("relay_failing", "Whether a relay cannot be reached or refuses our login", is_relay_failing),
    ] {
        add_gauge(registry, Opts::new(name, help), is_so)?;
    }
    let build = Opts::new("build_info", "The running version").const_label("version", env!("CARGO_PKG_VERSION"));
    add_gauge(registry, build, 1)
}

fn add_routes(registry: &Registry, service: &Service, health: &HashMap<String, RouteHealth>) -> prometheus::Result<()> {
    let (metrics, routing, now) = (&service.metrics, service.routing(), service.clock.now());
    for counters in [&metrics.route_copies, &metrics.route_failures, &metrics.failovers] {
        // A series that first appears at 1 has no rate.
        for route in &routing.routes {
            counters.with_label_values(&[&*route.name]).inc_by(0);
        }
        registry.register(Box::new(counters.clone()))?;
    }
    let by_route = |name, help, value: &dyn Fn(&Route, &RouteHealth) -> i64| {
        let gauges = IntGaugeVec::new(Opts::new(name, help), &["route"])?;
        for route in &routing.routes {
            let health = health.get(&*route.name).cloned().unwrap_or_default();
            gauges.with_label_values(&[&*route.name]).set(value(route, &health));
        }
        registry.register(Box::new(gauges))
    };
    by_route("route_failing", "Whether it has failed since it last carried a copy", &|_, health| {
        health.failing_since.is_some().into()
    })?;
    by_route("route_paused", "Whether it is paused", &|route, _| route.settings.is_paused.into())?;
    by_route("route_silent", "Whether it has taken mail and reported nothing", &|route, health| {
        route.is_silent(health, now).into()
    })?;
    by_route("route_sent_today", "Its copies since midnight UTC, on all nodes together", &|_, health| health.sent_today)
}

fn add_certificates(registry: &Registry, states: &[CertificateState], now: Timestamp) -> prometheus::Result<()> {
    let failing = states.iter().filter(|state| state.failures > 0).count();
    add_gauge(registry, Opts::new("certificates_failing", "Names whose latest order failed"), failing as f64)?;
    let Some(soonest) = states.iter().filter_map(|state| state.expires_at).min() else { return Ok(()) };
    let left = now.duration_until(soonest).as_secs_f64().round();
    add_gauge(registry, Opts::new("certificate_expiry_seconds", "Until the first ordered certificate expires"), left)
}

fn age(since: Option<Timestamp>, now: Timestamp) -> i64 {
    since.map_or(0, |since| now.duration_since(since).as_secs().max(0))
}

fn add_projects(registry: &Registry, service: &Service, figures: &Figures) -> prometheus::Result<()> {
    let now = service.clock.now();
    let project_label: &[&str] = if figures.are_of_all_projects { &["project"] } else { &[] };
    let labels_of = |id: &ProjectId| Vec::from_iter(figures.are_of_all_projects.then(|| id.to_string()));
    let by_project = |name, help, value: &dyn Fn(ProjectId, &QueueTotals) -> i64| {
        let gauges = IntGaugeVec::new(Opts::new(name, help), project_label)?;
        for (id, totals) in figures.totals.iter() {
            gauges.with_label_values(&labels_of(id)).set(value(*id, totals));
        }
        registry.register(Box::new(gauges))
    };
    by_project("mail_queued", "Recipients still to be sent to, scheduled ones included", &|_, queue| queue.queued)?;
    by_project("mail_retrying", "Those of them that have had a temporary failure", &|_, queue| queue.retrying)?;
    by_project("mail_retrying_age_seconds", "The age of the oldest of those", &|_, queue| {
        age(queue.retrying_since, now)
    })?;
    by_project("mail_overdue_seconds", "How long the longest-due recipient has been due", &|_, queue| {
        age(queue.due, now)
    })?;
    by_project("mail_without_list_overdue_seconds", "The same for mail without a list", &|_, queue| {
        age(queue.urgent_due, now)
    })?;
    by_project("project_paused", "Whether its mail is held back", &|id, _| {
        service.store.directory().is_paused(id).into()
    })?;

    let events = Opts::new("events_total", "Events, on all nodes together");
    let events = IntCounterVec::new(events, &[project_label, &["type"]].concat())?;
    for (id, totals) in figures.totals.iter() {
        for kind in EventTypes::ALL.iter().filter(|kind| kind.is_about_an_email()) {
            let count = totals.events.iter().find(|(counted, _)| *counted == kind).map_or(0, |(_, count)| *count);
            events.with_label_values(&[labels_of(id), vec![kind.to_string()]].concat()).inc_by(count.unsigned_abs());
        }
    }
    registry.register(Box::new(events))
}

fn add_endpoints(registry: &Registry, endpoints: &[EndpointGauges], now: Timestamp) -> prometheus::Result<()> {
    let by_endpoint = |name, help, value: &dyn Fn(&EndpointGauges) -> i64| {
        let gauges = IntGaugeVec::new(Opts::new(name, help), &["endpoint"])?;
        for endpoint in endpoints {
            gauges.with_label_values(&[endpoint.id.to_string()]).set(value(endpoint));
        }
        registry.register(Box::new(gauges))
    };
    by_endpoint("webhook_backlog", "Deliveries that are pending", &|one| one.backlog)?;
    by_endpoint("webhook_backlog_age_seconds", "The age of the oldest of those", &|one| age(one.waiting_since, now))?;
    by_endpoint("endpoint_failing", "Whether its latest attempt failed", &|one| one.failing_since.is_some().into())?;
    by_endpoint("endpoint_exhausted", "Whether deliveries have run out of retries", &|one| one.is_exhausted.into())?;
    by_endpoint("endpoint_paused", "Whether it is paused", &|one| one.paused.into())
}
