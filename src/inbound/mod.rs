//! What comes to us from outside: submitted mail and reports over SMTP, and hosted relays' events.

mod findings;
pub mod relay_events;
pub mod reports;
pub mod submission;
mod unmatched;
