//! An email's way out: it is accepted into the queue, and then each recipient's copy is made, signed and handed over.

mod accept;
pub mod alerts;
mod attempt;
mod bodies;
mod content;
pub mod copy;
pub mod emails;
mod failover;
mod handover;
mod internal_error;
pub mod labels;
mod lanes;
mod placement;
pub mod resend;
pub mod search;
pub mod simulator;
mod sites;
mod worker;

pub use self::accept::{MAX_RECIPIENTS, Order, Tracking, accept, idempotency, prepare};
pub use self::worker::{MailWorker, tuning};
