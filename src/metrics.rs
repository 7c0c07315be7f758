//! What a node counts as it works.

use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, Opts};

/// The upper bounds of every histogram's buckets, in seconds.
const BUCKETS: [f64; 11] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0, 15.0, 60.0, 600.0];

pub struct Metrics {
    pub accepted_emails: IntCounter,
    pub rate_limited: IntCounter,
    pub route_failures: IntCounterVec,
    pub failovers: IntCounterVec,
    pub route_copies: IntCounterVec,
    pub mail_attempts: Histogram,
    pub webhook_attempts: Histogram,
    pub webhook_delays: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            accepted_emails: counter("emails_accepted_total", "Emails stored by this node"),
            rate_limited: counter("rate_limited_total", "Requests refused by API_RATE_LIMIT"),
            route_failures: by_route("route_failures_total", "Attempts that failed through the route's fault"),
            failovers: by_route("route_failovers_total", "Copies that left the route for their next one"),
            route_copies: by_route("route_copies_total", "Copies that the route carried for this node"),
            mail_attempts: histogram("mail_attempt_seconds", "Attempts to hand a message over"),
            webhook_attempts: histogram("webhook_attempt_seconds", "Attempts to deliver a webhook"),
            webhook_delays: histogram("webhook_delay_seconds", "From an event to the endpoint's 2xx"),
        }
    }
}

pub fn counter(name: &'static str, help: &'static str) -> IntCounter {
    IntCounter::new(name, help).expect("the name is one of our own")
}

fn by_route(name: &'static str, help: &'static str) -> IntCounterVec {
    IntCounterVec::new(Opts::new(name, help), &["route"]).expect("the name is one of our own")
}

pub fn histogram(name: &'static str, help: &'static str) -> Histogram {
    Histogram::with_opts(HistogramOpts::new(name, help).buckets(BUCKETS.into())).expect("the name is one of our own")
}
