//! What a server's answer means for an address. An address is called dead only on positive evidence; every other
//! permanent refusal is a rejection, and a temporary one is never a bounce.

mod reason;
mod rules;
#[cfg(test)]
mod tests;
pub(crate) mod wording;

use serde::{Deserialize, Serialize};

pub use self::reason::{Advice, Reason};
use self::wording::Wording;
use crate::reply::Stage;

/// What became of a message, as far as one reply or report tells.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    /// The address is dead.
    Bounced,
    /// Refused for good, but the address is not proven dead.
    Rejected,
    /// Not delivered yet; attempts go on.
    Deferred,
    /// A server gave up after temporary failures.
    Expired,
    Complained,
    Delivered,
    /// Nothing about delivery: an auto-reply, for one.
    None,
}

/// A verdict with its grounds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct Judgement {
    pub verdict: Verdict,
    /// Present when the verdict is bounced, rejected, deferred or expired.
    pub reason: Option<Reason>,
    /// The name of the rule that decided.
    pub rule: &'static str,
}

impl Judgement {
    pub(crate) const UNCLEAR: Self = Self::failure(Verdict::Rejected, Reason::Unknown, "unclear");
    /// The mailbox that is said to be dead is not the one that we sent to.
    pub const ANOTHER_ADDRESS: Self = Self::failure(Verdict::Rejected, Reason::ForwardFailed, "another-address");

    /// For a bounce that blames the recipient's domain: what is left of it unless DNS agrees.
    pub fn if_the_domain_takes_mail(self) -> Option<Self> {
        match (self.verdict, self.reason?) {
            // Exchange gives the code of a null MX to an unknown recipient.
            (Verdict::Bounced, _) if self.rule == rules::CODE_NULL_MX => {
                Some(Self { reason: Some(Reason::NoSuchMailbox), ..self })
            }
            (Verdict::Bounced, Reason::NoSuchDomain | Reason::NullMx) => {
                Some(Self::failure(Verdict::Rejected, Reason::Dns, self.rule))
            }
            _ => None,
        }
    }

    /// Whether the cause is a limit on this one mailbox, which says nothing about its provider's other mail.
    pub fn is_about_one_mailbox(self) -> bool {
        self.rule == rules::MAILBOX_RATE || self.reason == Some(Reason::MailboxFull)
    }

    pub(crate) const fn plain(verdict: Verdict, rule: &'static str) -> Self {
        Self { verdict, reason: None, rule }
    }

    pub(crate) const fn failure(verdict: Verdict, reason: Reason, rule: &'static str) -> Self {
        Self { verdict, reason: Some(reason), rule }
    }

    /// The same grounds, for a failure that will be retried.
    pub(crate) fn deferred(self) -> Self {
        match self.reason {
            Some(Reason::Unknown) | None => Self::failure(Verdict::Deferred, Reason::Temporary, "temporary"),
            Some(reason) if reason.proves_dead() || matches!(reason, Reason::Policy | Reason::Expired) => {
                Self::failure(Verdict::Deferred, Reason::Temporary, self.rule)
            }
            Some(reason) => Self::failure(Verdict::Deferred, reason, self.rule),
        }
    }
}

/// Whose words are being judged.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Speaker<'a> {
    /// A receiving server, in the SMTP dialogue.
    Server { stage: Stage, host: Option<&'a str> },
    /// The author of a report, on what it found itself. Only it has looked the recipient's domain up.
    Reporter,
}

/// Judges a whole reply, codes included, that `host` gave at `stage`.
///
/// A 2xx is `Delivered` after the message and `None` before it. An answer that is no SMTP reply is `Deferred`.
pub fn judge(stage: Stage, reply: &str, host: Option<&str>) -> Judgement {
    let reply = reply.trim_start();
    if reply.starts_with('2') {
        return Judgement::plain(if stage == Stage::Data { Verdict::Delivered } else { Verdict::None }, "accepted");
    }
    let refusal = judge_refusal(&Wording::of(reply), Speaker::Server { stage, host });
    // RFC 5321 §4.5.3.1.10: old servers say 552 where they mean 452.
    let is_miscoded = stage == Stage::Rcpt && reply.starts_with("552") && refusal.rule == rules::TOO_MANY_RECIPIENTS;
    if reply.starts_with('5') && !is_miscoded { refusal } else { refusal.deferred() }
}

/// Judges words as a permanent refusal: `Bounced` or `Rejected`.
pub(crate) fn judge_refusal(wording: &Wording, speaker: Speaker<'_>) -> Judgement {
    let Some(rule) = rules::first_match(wording, speaker) else { return Judgement::UNCLEAR };
    match speaker {
        _ if !rule.reason.proves_dead() => Judgement::failure(Verdict::Rejected, rule.reason, rule.name),
        // The server has not heard the recipient yet, so whatever it does not know is ours.
        Speaker::Server { stage: Stage::Connect | Stage::Mail, .. } => {
            Judgement::failure(Verdict::Rejected, Reason::Policy, "before-recipient")
        }
        _ => Judgement::failure(Verdict::Bounced, rule.reason, rule.name),
    }
}
