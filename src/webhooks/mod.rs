//! Webhooks: endpoints, the signed request, and the attempts to deliver it.

pub mod alerts;
pub mod deliveries;
pub mod endpoints;
pub mod request;
mod resend;
mod sample;
mod worker;

pub use self::worker::{WebhookWorker, tuning};
