//! The integration tests: a file per capability, in one binary.

#![allow(clippy::unwrap_used)]

pub mod lab;
mod net;
mod reports;
mod sending;
mod smtp_server;
mod stop_list;
mod tracking;
mod transport;
