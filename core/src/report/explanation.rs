//! Weighs what a report gives as the cause. A quoted SMTP reply outranks the reporter's prose and status, which are
//! often guessed from it: Sendmail turns any 550 into "5.1.1 User unknown".

use super::Finding;
use crate::reply::{SmtpReply, Stage};
use crate::verdict::wording::{Phrases, Wording};
use crate::verdict::{Judgement, Reason, Speaker, Verdict, judge_refusal};

const EXPIRED: Judgement = Judgement::failure(Verdict::Expired, Reason::Expired, "gave-up");

static GAVE_UP: Phrases = Phrases::new(
    "retry timeout|time; in the queue too long; message|delivery|envelope|queue|time expired
     could not deliver* for last|past|too; deleted from queue
     not delivered for|within|after hours|days|hour|day|minutes; failing for a long time; timed out in queue
     after multiple|several|many|repeated retries|attempts; failed attempts; failed after attempts|retries
     aborted after hour*|day*; max|maximum .. retries|retry|attempts|lifetime; retries exceeded; too many retries
     unable to deliver .. in|within|for hours|days; within .. time limit; истек* .. время|срок; время|срок .. истек*",
);
static AT_CONNECT: Phrases = Phrases::new(
    "after initial connection; refused to talk; greeting failed; my name rejected; after|to|our helo|ehlo",
);
static AT_MAIL: Phrases = Phrases::new(
    "after|to|our|for mail from; but sender rejected; following mail command; for mail command; mail from $",
);
static AT_DATA: Phrases =
    Phrases::new("end of data; after i sent the message; our final data; for text command; reply to data command");
static FROM_REMOTE: Phrases = Phrases::new("said|responded|replied; did not like; error from remote; talking to");

/// What a report holds about one recipient. Any of it may be empty.
#[derive(Default)]
pub(super) struct Explanation<'a> {
    /// The Diagnostic-Code field.
    pub diagnostic: &'a str,
    /// The Status field.
    pub status: &'a str,
    /// The Remote-MTA field.
    pub host: Option<&'a str>,
    /// The lines of the notice under this recipient's address.
    pub section: &'a str,
    /// The whole notice, or that section if the notice is about several recipients.
    pub prose: &'a str,
}

/// What the action of a report says, before the cause is read.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Delivered,
    Delayed,
    Failed,
    Expired,
}

impl Explanation<'_> {
    pub fn finding(&self, action: Action, recipient: Option<&str>, original_recipient: Option<&str>) -> Finding {
        let reply = self.reply();
        let host = self.host(reply.as_deref());
        let cause = || self.cause(reply.as_deref(), host);
        let judgement = match action {
            Action::Delivered => Judgement::plain(Verdict::Delivered, "success-report"),
            Action::Delayed => cause().deferred(),
            Action::Failed => self.failure(cause(), reply.as_deref()),
            Action::Expired => EXPIRED,
        };
        let quotation = reply.as_deref().or(Some(self.diagnostic).filter(|text| !text.is_empty()));
        Finding {
            judgement,
            recipient: recipient.map(str::to_owned),
            original_recipient: original_recipient.map(str::to_owned),
            smtp: quotation.map(|text| SmtpReply::quote(text, host)),
        }
    }

    /// Tells a refusal from temporary failures that ran out of time.
    fn failure(&self, cause: Judgement, reply: Option<&str>) -> Judgement {
        let [diagnostic, status, prose] = [self.diagnostic, self.status, self.prose].map(Wording::of);
        let code = diagnostic.code().or(status.code()).or(prose.code()).unwrap_or_default();
        let is_temporary = match reply {
            Some(reply) => reply.starts_with('4') || code.starts_with("4.4."),
            None => code.starts_with('4') || matches!(cause.reason, Some(Reason::Connection | Reason::Dns)),
        };
        let has_run_out = matches!(code, "5.4.7" | "5.4.300" | "5.4.316" | "5.4.317")
            || (cause.verdict != Verdict::Bounced && (diagnostic.says(&GAVE_UP) || prose.says(&GAVE_UP)));
        // Gmail gives a missing domain a temporary status, and Exchange a loop.
        let is_final = (reply.is_none() && matches!(cause.rule, "nxdomain" | "null-mx")) || code == "4.4.6";
        if (is_temporary || has_run_out) && !is_final { EXPIRED } else { cause }
    }

    fn cause(&self, reply: Option<&str>, host: Option<&str>) -> Judgement {
        let context = Wording::of(&format!("{}\n{}", self.diagnostic, self.prose));
        let stages = [(&AT_CONNECT, Stage::Connect), (&AT_MAIL, Stage::Mail), (&AT_DATA, Stage::Data)];
        let stated = stages.into_iter().find(|(phrases, _)| context.says(phrases)).map(|(_, stage)| stage);
        let stage = stated.or(self.prose.contains(">>> MAIL From:").then_some(Stage::Mail));
        let is_remote = stage.is_some() || (reply.is_some() && (host.is_some() || context.says(&FROM_REMOTE)));
        let stage = stage.unwrap_or(Stage::Rcpt);
        let speaker = if is_remote { Speaker::Server { stage, host } } else { Speaker::Reporter };
        let judge =
            |text: &str| Some(judge_refusal(&Wording::of(text), speaker)).filter(|it| *it != Judgement::UNCLEAR);

        let judgement = match reply {
            // Sendmail sums a local failure up under a bare code, after the line that explains it.
            Some(reply) if !is_remote && self.prose.contains("Transcript of session") => {
                judge(reply).or_else(|| judge(self.prose))
            }
            Some(reply) => judge(reply),
            None => judge(self.diagnostic).or_else(|| {
                // Prose may be the same for every failure, so an exact status outranks it.
                let status = judge(self.status);
                let exact = status.filter(|it| !matches!(it.reason, Some(Reason::Policy | Reason::Routing)));
                let alive = exact.filter(|it| it.verdict == Verdict::Rejected);
                alive.or_else(|| judge(self.section)).or_else(|| judge(self.prose)).or(status)
            }),
        };
        judgement.unwrap_or(Judgement::UNCLEAR)
    }

    fn reply(&self) -> Option<String> {
        quoted_reply(self.diagnostic).or_else(|| {
            if gives_a_cause(self.diagnostic) {
                return None;
            }
            // In a Sendmail transcript the other side's lines start with `<<<`.
            let lines = self.prose.lines().map(|line| line.trim_start().strip_prefix("<<< "));
            let from_refusal = lines.skip_while(|line| !line.is_some_and(|text| text.starts_with(['4', '5'])));
            let remote: Vec<_> = from_refusal.map_while(|line| line).collect();
            quoted_reply(&remote.join("\n")).or_else(|| quoted_reply(self.prose))
        })
    }

    /// The server that refused: named in a field, before its reply, or by itself at the end of the reply.
    fn host<'a>(&'a self, reply: Option<&'a str>) -> Option<&'a str> {
        let introduced = reply_start(self.prose).and_then(|start| {
            let before = &self.prose[..start];
            let introductions = ["host ", "host\n", "host: ", "talking to ", " by "];
            let ends = introductions.iter().filter_map(|words| Some(before.rfind(words)? + words.len()));
            host_name(&before[ends.max()?..])
        });
        let signed = reply.into_iter().flat_map(|reply| reply.split('[').skip(1)).find_map(host_name);
        self.host.and_then(host_name).or(introduced.filter(|_| reply.is_some())).or(signed).or(self.host)
    }
}

/// The host name that a text starts with. An IP address or a mail address is none.
fn host_name(text: &str) -> Option<&str> {
    let word = text.trim_start().split(|c: char| !c.is_ascii_alphanumeric() && !".-@".contains(c)).next()?;
    let name = word.trim_end_matches('.');
    (name.contains('.') && !name.contains('@') && name.ends_with(|c: char| c.is_ascii_alphabetic())).then_some(name)
}

pub(super) fn tells_of_giving_up(text: &str) -> bool {
    let wording = Wording::of(text);
    wording.says(&GAVE_UP) || (text.starts_with('5') && matches!(wording.code(), Some("4.4.7" | "5.4.7")))
}

pub(super) fn gives_a_cause(text: &str) -> bool {
    judge_refusal(&Wording::of(text), Speaker::Reporter) != Judgement::UNCLEAR
}

pub(super) fn quotes_a_reply(text: &str) -> bool {
    reply_start(text).is_some()
}

/// From the first refusal code to the end of its paragraph, on one line.
fn quoted_reply(text: &str) -> Option<String> {
    let paragraph = text[reply_start(text)?..].lines().take_while(|line| line.contains(char::is_alphanumeric));
    Some(paragraph.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "))
}

/// RFC 5321 §4.2: 4 or 5, then two digits, and no part of a longer number, a name or a count.
fn reply_start(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    (0..bytes.len()).find(|&at| {
        let is_apart = at == 0 || b" \t\n[(#'\":;".contains(&bytes[at - 1]);
        let is_code =
            matches!(bytes[at..], [b'4' | b'5', b'0'..=b'7', b'0'..=b'9', next, ..] if b" -,:\r\n".contains(&next));
        let units = ["bytes", "seconds", "minutes", "hours", "lines", "characters"];
        is_apart && is_code && !units.iter().any(|unit| text[at + 4..].starts_with(unit))
    })
}
