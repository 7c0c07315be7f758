//! The result of one attempt to hand a message over.

use std::io::{self, ErrorKind};

use synapsea_core::reply::{SmtpReply, Stage};
use synapsea_core::verdict::{Judgement, Reason, Verdict, judge};

use crate::net::tls;
use crate::smtp::client::{Reply, SmtpError};

/// Whose fault a failure is, and so whether another route might do better.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    /// Or the message's. It is also what a success has.
    Recipient,
    /// No host of the recipient's could be connected to: they are down, or our port 25 is closed.
    Site,
    /// The relay refuses this sender, and may well take other mail.
    Sender,
    /// Its connection, login, account or quota: all its mail would fail.
    Route,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SmtpResult {
    /// `Delivered` if the server took the message; else `Bounced`, `Rejected` or `Deferred`.
    pub judgement: Judgement,
    pub smtp: Option<SmtpReply>,
    /// Our own words, where no server's reply explains the result.
    pub detail: Option<String>,
    pub blame: Blame,
    /// Where the server refused, or the connection could not be opened.
    pub(super) stage: Option<Stage>,
    /// The whole message was written. If no reply came after that, the server may have it all the same (RFC 1047).
    pub transmitted: bool,
    /// The other side is overloaded or limits us, so fewer deliveries should go to it at once.
    pub congested: bool,
    /// The caller took the message back, so this was no attempt.
    pub withdrawn: bool,
}

impl SmtpResult {
    /// The reply, or failing that our own words.
    pub fn explanation(&self) -> String {
        let reply = self.smtp.as_ref().map(|smtp| smtp.reply.as_str());
        self.detail.as_deref().into_iter().chain(reply).collect::<Vec<_>>().join(": ")
    }

    /// Whether the server has the whole message, and has not refused it.
    pub fn may_have_been_taken(&self) -> bool {
        self.judgement.verdict == Verdict::Delivered || (self.transmitted && self.smtp.is_none())
    }

    /// Whether it came too late in the dialogue for a trial without a message to meet it.
    pub fn is_about_a_whole_message(&self) -> bool {
        self.transmitted || self.stage == Some(Stage::Data)
    }

    pub fn relay_is_slow(relay: &str) -> Self {
        let detail = format!("{relay} took too long to get ready for the message");
        Self { blame: Blame::Route, congested: true, ..Self::deferred(Reason::Relay, detail) }
    }

    /// For an attempt that was cut short to free its slot.
    pub fn cut_short(host: &str) -> Self {
        let detail = format!("{host} took too long while other mail was waiting");
        Self { congested: true, ..Self::deferred(Reason::Connection, detail) }
    }

    pub fn lookup_cut_short(domain: &str) -> Self {
        Self::deferred(Reason::Dns, format!("the DNS of {domain} took too long while other mail was waiting"))
    }

    /// A result that we worked out ourselves.
    pub(super) fn found(verdict: Verdict, reason: Reason, detail: String) -> Self {
        let judgement = Judgement { verdict, reason: Some(reason), rule: "transport" };
        Self {
            judgement,
            smtp: None,
            detail: Some(detail),
            blame: Blame::Recipient,
            stage: None,
            transmitted: false,
            congested: false,
            withdrawn: false,
        }
    }

    pub(super) fn deferred(reason: Reason, detail: String) -> Self {
        Self::found(Verdict::Deferred, reason, detail)
    }

    pub(super) fn answered(stage: Stage, reply: &Reply, host: &str) -> Self {
        let judgement = judge(stage, &reply.text, Some(host));
        let smtp = reply.quote(host);
        // X.2.X is about one mailbox (RFC 3463 §3.3), and a flooded one must not hold up its provider's other mail.
        let has_mailbox_code = smtp.enhanced_code.as_deref().is_some_and(|code| code.split('.').nth(1) == Some("2"));
        let has_heard_recipient = matches!(stage, Stage::Rcpt | Stage::Data);
        let is_about_mailbox = has_heard_recipient && (has_mailbox_code || judgement.is_about_one_mailbox());
        let congested = !is_about_mailbox && (reply.code == 421 || judgement.reason == Some(Reason::RateLimited));
        Self {
            judgement,
            smtp: Some(smtp),
            detail: None,
            blame: Blame::Recipient,
            stage: None,
            transmitted: false,
            congested,
            withdrawn: false,
        }
    }

    pub(super) fn broken(error: &io::Error, host: &str) -> Self {
        if let Some(words) = tls::explain(error) {
            return Self::deferred(Reason::Tls, format!("{host}: {words}"));
        }
        let congested = matches!(
            error.kind(),
            ErrorKind::TimedOut | ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof
        );
        let blame = if error.kind() == ErrorKind::AddrNotAvailable { Blame::Route } else { Blame::Site };
        Self { congested, blame, ..Self::deferred(Reason::Connection, format!("{host}: {error}")) }
    }

    pub(super) fn failed(failure: impl Into<SmtpError>, host: &str) -> Self {
        match failure.into() {
            SmtpError::Refused(stage, reply) => Self::answered(stage, &reply, host),
            SmtpError::Broken(error) => Self::broken(&error, host),
            SmtpError::Withdrawn => Self { withdrawn: true, ..Self::deferred(Reason::Internal, "withdrawn".into()) },
        }
    }

    pub(super) fn at(self, stage: Stage) -> Self {
        Self { stage: Some(stage), ..self }
    }

    /// The same evidence, as a temporary failure for `reason`.
    pub(super) fn deferred_for(self, reason: Reason) -> Self {
        Self { judgement: Judgement { verdict: Verdict::Deferred, reason: Some(reason), ..self.judgement }, ..self }
    }

    pub fn is_deferred(&self) -> bool {
        self.judgement.verdict == Verdict::Deferred
    }
}
