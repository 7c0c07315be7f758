//! Webhooks: endpoints, the signed request, and the attempts to deliver it.

pub mod alerts;
pub mod endpoints;
mod poster;
pub mod request;
mod sample;

pub use self::poster::{Poster, tuning};
