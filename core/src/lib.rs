//! The parts of Synapsea that need no I/O, no async runtime and no clock.

pub mod address;
pub mod id;
pub mod reply;
