//! The two sides of the SMTP dialogue.

pub mod client;
mod dots;
pub mod server;
mod wire;

pub use wire::{Stream, within};
