//! Hosted relays: the headers that each one needs, and what its events say. A relay is one file with a [`Dialect`].

mod brevo;
mod dialect;
pub mod headers;
mod mailgun;
mod mailjet;
mod postbox;
mod postmark;
mod report;
mod resend;
mod sendgrid;
mod ses;
pub mod sns;
#[cfg(test)]
mod tests;
mod unisender;

use serde::{Deserialize, Serialize};

pub use self::dialect::{Dialect, Post, Proof, Rewriting};
pub use self::report::RelayReport;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum HostedRelay {
    Ses,
    Mailgun,
    SendGrid,
    Postmark,
    Brevo,
    Mailjet,
    Resend,
    Postbox,
    Unisender,
}

impl HostedRelay {
    pub fn dialect(self) -> &'static Dialect {
        match self {
            Self::Ses => &ses::DIALECT,
            Self::Mailgun => &mailgun::DIALECT,
            Self::SendGrid => &sendgrid::DIALECT,
            Self::Postmark => &postmark::DIALECT,
            Self::Brevo => &brevo::DIALECT,
            Self::Mailjet => &mailjet::DIALECT,
            Self::Resend => &resend::DIALECT,
            Self::Postbox => &postbox::DIALECT,
            Self::Unisender => &unisender::DIALECT,
        }
    }

    /// Whose SMTP server this is. `host` is in lower case.
    pub fn at_host(host: &str) -> Option<Self> {
        <Self as strum::IntoEnumIterator>::iter().find(|relay| (relay.dialect().runs)(host.trim_end_matches('.')))
    }
}
