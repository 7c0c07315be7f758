//! Synapsea, a self-hosted transactional email service. `docs/architecture.md` is the map of these modules.
//!
//! They are public only for the binary and its tests, and change without notice. Programs use `synapsea-core`.

#![doc(hidden)]

pub mod accounts;
pub mod api;
pub mod app;
pub mod cache;
pub mod certificates;
pub mod cli;
pub mod clock;
pub mod config;
pub mod dashboard;
pub mod doctor;
pub mod domains;
pub mod error;
pub mod fair;
pub mod grant;
pub mod inbound;
pub mod keyring;
pub mod language;
pub mod message;
pub mod metrics;
pub mod net;
pub mod queue;
pub mod routes;
pub mod routing;
pub mod secret_key;
pub mod sending;
pub mod service;
pub mod signers;
pub mod smtp;
pub mod stats;
pub mod stop_list;
pub mod store;
pub mod tasks;
pub mod template_cache;
pub mod templates;
pub mod throttle;
pub mod tracking;
pub mod transport;
pub mod webhooks;
