//! DNS, TLS, HTTP and the address guard.

pub mod acme;
pub mod certificate;
pub mod dns;
pub mod download;
pub mod guard;
pub mod http_client;
pub mod http_server;
pub mod listener;
pub mod pace;
pub mod proxy;
pub mod records;
pub mod request_fault;
pub mod server_certificates;
pub mod tls;
mod tls_errors;
