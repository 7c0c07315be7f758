//! The integration tests: a file per capability, in one binary.

#![allow(clippy::unwrap_used)]

mod alerts;
mod api;
mod architecture;
mod backup;
mod chaos;
mod clock;
mod dashboard;
mod doctor;
mod domains;
mod endpoints;
mod erasure;
mod examples;
mod failover;
mod faults;
mod feed;
mod isolation;
pub mod lab;
mod limits;
mod listen;
mod manual;
mod metrics;
mod net;
mod nodes;
mod postfix;
mod programs;
mod providers;
mod recovery;
mod relay;
mod relay_events;
mod repeats;
mod reports;
mod resend;
mod retention;
mod routes;
mod scheduling;
mod schema;
mod sending;
mod serve;
mod smtp_server;
mod stop_list;
mod submission;
mod tracking;
mod transport;
mod upgrade;
mod webhooks;
