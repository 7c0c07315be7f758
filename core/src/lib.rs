//! The parts of Synapsea that need no I/O, no async runtime and no clock.

pub mod address;
pub mod id;
pub mod import;
pub mod machine;
pub mod reply;
pub mod report;
pub mod token;
pub mod verdict;
