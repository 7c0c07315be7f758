//! The parts of Synapsea that need no I/O, no async runtime and no clock.
//!
//! A Rust program that receives webhooks needs only [`signature::Secret::verify`] and the types in [`event`].

pub mod address;
pub mod event;
pub mod id;
pub mod import;
pub mod machine;
pub mod progress;
pub mod reply;
pub mod report;
pub mod schedule;
pub mod signature;
pub mod token;
pub mod verdict;
