//! A small internet on loopback for the product to talk to.

pub mod certificates;
pub mod dns;
pub mod endpoint;
pub mod mx;
mod patience;

pub use patience::eventually;
