//! Mail that comes to us over SMTP.

pub mod reports;
pub mod submission;
mod unmatched;
