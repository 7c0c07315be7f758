//! The parts of Synapsea that need no I/O, no async runtime and no clock.

pub mod address;
pub mod id;
pub mod import;
pub mod reply;
pub mod report;
pub mod verdict;
