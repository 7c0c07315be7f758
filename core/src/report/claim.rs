//! Judges what a hosted relay says of a message. Its "hard bounce" proves nothing: only a server's reply that it quotes
//! can show an address to be dead.

use super::explanation::{Action, Explanation, quotes_a_reply, tells_of_giving_up};
use super::{Finding, fields};
use crate::reply::SmtpReply;
use crate::verdict::wording::Wording;
use crate::verdict::{Judgement, Reason, Verdict};

const DROPPED: Judgement = Judgement::failure(Verdict::Rejected, Reason::RelayDropped, "relay-dropped");
const NO_SUCH_DOMAIN: Judgement = Judgement::failure(Verdict::Bounced, Reason::NoSuchDomain, "relay-domain");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    Delivered,
    Delayed,
    /// The relay uses one word for a delay and for giving up.
    DelayedOrExpired,
    Expired,
    /// For good, for the cause that the words give.
    Failed,
    /// The same, with the relay's name for the cause, which stands in where the words give none.
    FailedFor(Reason),
    /// The relay asked no server: the address is on its own list, or it refused the message or our account.
    Dropped,
    Complained,
}

/// What comes with a claim. Any of it may be empty.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Evidence<'a> {
    /// A server's reply, or the relay's own words.
    pub words: &'a str,
    /// A code that is given apart from the words.
    pub status: &'a str,
    pub host: Option<&'a str>,
}

impl<'a> Evidence<'a> {
    pub fn of(words: &'a str) -> Self {
        Self { words, ..Self::default() }
    }

    pub fn quotes_a_reply(&self) -> bool {
        quotes_a_reply(self.words) || Wording::of(self.words).code().is_some()
    }

    fn explained(&self, action: Action) -> Finding {
        // Relays guess a status from their own category, so it may tell of a delay but never of a dead address.
        let status = if self.status.starts_with('4') { self.status } else { "" };
        let explanation = Explanation { diagnostic: self.words, status, host: self.host, ..Explanation::default() };
        explanation.finding(action, None, None)
    }

    fn quoted_under(&self, judgement: Judgement) -> Finding {
        let smtp = (!self.words.is_empty()).then(|| SmtpReply::quote(self.words, self.host));
        Finding { smtp, ..Finding::bare(judgement) }
    }

    fn failure(&self) -> Finding {
        let mut finding = self.explained(Action::Failed);
        // What is said of a domain is checked in DNS, whoever says it.
        let is_checked = matches!(finding.judgement.reason, Some(Reason::NoSuchDomain | Reason::NullMx));
        let is_a_servers_word = self.quotes_a_reply() || self.status.starts_with('5');
        if finding.judgement.verdict == Verdict::Bounced && !is_checked && !is_a_servers_word {
            finding.judgement = Judgement::UNCLEAR;
        }
        finding
    }
}

impl Claim {
    pub fn judge(self, evidence: Evidence<'_>) -> Finding {
        let words = fields::untyped(evidence.words.trim());
        let evidence = Evidence { words: &words[..words.floor_char_boundary(SmtpReply::MAX_LENGTH)], ..evidence };
        match self {
            Self::Delivered => {
                let words = if evidence.words.starts_with('2') { evidence.words } else { "" };
                Evidence { words, ..evidence }.quoted_under(Judgement::plain(Verdict::Delivered, "success-report"))
            }
            Self::DelayedOrExpired if tells_of_giving_up(evidence.words) => evidence.explained(Action::Expired),
            Self::Delayed | Self::DelayedOrExpired => evidence.explained(Action::Delayed),
            Self::Expired => evidence.explained(Action::Expired),
            Self::Failed => evidence.failure(),
            Self::FailedFor(_) if evidence.quotes_a_reply() => evidence.failure(),
            Self::FailedFor(Reason::NoSuchDomain) => evidence.quoted_under(NO_SUCH_DOMAIN),
            Self::FailedFor(reason) => {
                evidence.quoted_under(Judgement::failure(Verdict::Rejected, reason, "relay-category"))
            }
            Self::Dropped => evidence.quoted_under(DROPPED),
            Self::Complained => Finding::bare(Judgement::plain(Verdict::Complained, "feedback")),
        }
    }
}
