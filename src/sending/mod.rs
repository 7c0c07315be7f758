//! An email's way out: it is accepted into the queue, and then each recipient's copy is made, signed and handed over.

mod accept;
pub mod alerts;
mod bodies;
pub mod copy;
mod courier;
pub mod domains;
pub mod labels;
mod policies;
mod rates;
pub mod simulator;

pub use self::accept::{MAX_RECIPIENTS, Order, Tracking, accept, idempotency, prepare, schedule};
pub use self::courier::{Courier, RELAY_LANE, tuning};
pub use self::rates::Rates;
