//! Synapsea, a self-hosted transactional email service. `docs/architecture.md` is the map of these modules.

pub mod message;

pub mod net;

pub mod smtp;

pub mod transport;
