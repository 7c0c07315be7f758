//! The parts of Synapsea that need no I/O, no async runtime and no clock.
//!
//! A Rust program that receives webhooks needs only [`signature::Secret::verify`] and the types in [`event`].
//! The hidden modules and items are public only for the server.

pub mod event;
pub mod id;
pub mod signature;

#[doc(hidden)]
pub mod address;
#[doc(hidden)]
pub mod charset;
#[doc(hidden)]
pub mod hosted;
#[doc(hidden)]
pub mod import;
mod json;
#[doc(hidden)]
pub mod machine;
#[doc(hidden)]
pub mod measure;
#[doc(hidden)]
pub mod mime;
#[doc(hidden)]
pub mod mta_sts;
#[doc(hidden)]
pub mod progress;
#[doc(hidden)]
pub mod reply;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod schedule;
#[doc(hidden)]
pub mod spreadsheet;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod token;
#[doc(hidden)]
pub mod verdict;
