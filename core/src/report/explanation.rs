//! Weighs what a report gives as the cause. A quoted SMTP reply outranks the reporter's prose and status, which are
//! often guessed from it: Sendmail turns any 550 into "5.1.1 User unknown".

use crate::reply::{SmtpReply, Stage};
use crate::verdict::wording::{Phrases, Wording};
use crate::verdict::{Judgement, Reason, Speaker, Verdict, judge_refusal};

static GAVE_UP: Phrases = Phrases::new(
    "retry timeout|time; in the queue too long; message|delivery|envelope|queue|time expired; could not deliver* for last|$
     not delivered for|within|after hours|days|hour|day|minutes; failing for a long time; too old; timed out in queue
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

pub(super) struct Explanation<'a> {
    /// The Diagnostic-Code field.
    pub diagnostic: &'a str,
    /// What the notice says about this recipient.
    pub prose: &'a str,
    /// The Status field.
    pub status: &'a str,
    pub host: Option<&'a str>,
}

impl<'a> Explanation<'a> {
    pub const EXPIRED: Judgement = Judgement::failure(Verdict::Expired, Reason::Expired, "gave-up");

    pub fn of(prose: &'a str) -> Self {
        Self { diagnostic: "", prose, status: "", host: None }
    }

    pub fn quotes_a_reply(&self) -> bool {
        self.reply().is_some()
    }

    pub fn delay(&self) -> Judgement {
        self.cause().deferred()
    }

    pub fn failure(&self) -> Judgement {
        let cause = self.cause();
        let reply = self.reply();
        let (diagnostic, status) = (Wording::of(self.diagnostic), Wording::of(self.status));
        let prose = Wording::of(self.prose);
        let code = diagnostic.code().or(status.code()).or(prose.code()).unwrap_or_default();
        let is_temporary = match &reply {
            Some(reply) => reply.starts_with('4') || code.starts_with("4.4."),
            None => code.starts_with('4') || matches!(cause.reason, Some(Reason::Connection | Reason::Dns)),
        };
        let has_run_out = matches!(code, "5.4.7" | "5.4.300" | "5.4.316" | "5.4.317")
            || (cause.verdict != Verdict::Bounced && (diagnostic.says(&GAVE_UP) || prose.says(&GAVE_UP)));
        // Gmail gives a missing domain a temporary status, and Exchange a loop.
        let is_final = (reply.is_none() && matches!(cause.rule, "nxdomain" | "null-mx")) || code == "4.4.6";
        if (is_temporary || has_run_out) && !is_final { Self::EXPIRED } else { cause }
    }

    pub fn quote(&self) -> Option<SmtpReply> {
        let text = self.reply().or_else(|| (!self.diagnostic.is_empty()).then(|| self.diagnostic.to_owned()))?;
        Some(SmtpReply::quote(&text, self.host()))
    }

    fn cause(&self) -> Judgement {
        if let Some(reply) = self.reply() {
            let speaker = match (self.stage(), self.host()) {
                (Stage::Rcpt, None) => Speaker::Reporter,
                (stage, host) => Speaker::Server { stage, host },
            };
            return judge_refusal(&Wording::of(&reply), speaker);
        }
        let speaker = match self.stage() {
            stage @ (Stage::Connect | Stage::Mail) => Speaker::Server { stage, host: None },
            _ => Speaker::Reporter,
        };
        [self.diagnostic, self.prose, self.status]
            .into_iter()
            .map(|text| judge_refusal(&Wording::of(text), speaker))
            .find(|&judgement| judgement != Judgement::UNCLEAR)
            .unwrap_or(Judgement::UNCLEAR)
    }

    fn reply(&self) -> Option<String> {
        // In a Sendmail transcript the other side's lines start with `<<<`.
        let transcript = self.prose.match_indices("<<< ").map(|(at, _)| &self.prose[at..]);
        let mut remote = transcript.filter(|rest| rest[4..].starts_with(['4', '5'])).take(1).map(|rest| {
            rest.lines().map_while(|line| line.trim_start().strip_prefix("<<< ")).collect::<Vec<_>>().join("\n")
        });
        quoted_reply(self.diagnostic).or_else(|| quoted_reply(&remote.next()?)).or_else(|| quoted_reply(self.prose))
    }

    fn stage(&self) -> Stage {
        let wording = Wording::of(&format!("{}\n{}", self.diagnostic, self.prose));
        let stages = [(&AT_CONNECT, Stage::Connect), (&AT_MAIL, Stage::Mail), (&AT_DATA, Stage::Data)];
        let stated = stages.into_iter().find(|(phrases, _)| wording.says(phrases)).map(|(_, stage)| stage);
        stated.unwrap_or(if self.prose.contains(">>> MAIL From:") { Stage::Mail } else { Stage::Rcpt })
    }

    /// The server that refused: named in a field, or as "host mx.example.com" before its reply.
    fn host(&self) -> Option<&'a str> {
        self.host.or_else(|| {
            let before = &self.prose[..reply_start(self.prose)?];
            let (_, rest) = ["host ", "host: ", "talking to "].iter().find_map(|words| before.rsplit_once(words))?;
            let name = rest.trim_start().split(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c)).next()?;
            Some(name.trim_end_matches('.')).filter(|name| name.contains('.'))
        })
    }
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
        let is_code = matches!(bytes[at..], [b'4' | b'5', b'0'..=b'7', b'0'..=b'9', b' ' | b'-' | b',' | b':', ..]);
        let units = ["bytes", "seconds", "minutes", "hours", "lines", "characters"];
        is_apart && is_code && !units.iter().any(|unit| text[at + 4..].starts_with(unit))
    })
}
