//! An email's way out: it is accepted into the queue, and then each recipient's copy is made, signed and handed over.

mod accept;
pub mod alerts;
mod attempt;
mod bodies;
pub mod copy;
mod courier;
pub mod domains;
pub mod labels;
mod lanes;
mod letter;
pub mod simulator;
mod sites;

pub use self::accept::{MAX_RECIPIENTS, Order, Tracking, accept, idempotency, prepare, schedule};
pub use self::courier::{Courier, tuning};
