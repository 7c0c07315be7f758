//! The two sides of the SMTP dialogue.

pub mod client;
mod command;
mod dots;
pub mod server;
mod session;
mod wire;

pub use wire::{Stream, within};
