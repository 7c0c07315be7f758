//! Whether a message is a bounce or a warning of delay, by its author and its words.
//!
//! A person's auto-reply is no bounce, whatever it says about the mailbox.

use super::explanation::quotes_a_reply;
use super::parts::Parts;
use crate::verdict::wording::{Phrases, Wording};

const MAIL_SYSTEMS: [&str; 8] =
    ["daemon", "postmaster", "post_master", "mail delivery", "mail.delivery", "system administrator", "mailer@", "<>"];

pub(super) static FAILURE: Phrases = Phrases::new(
    "undeliver*|nondeliver*; non deliver*; not|unable|failed|failure|error|trouble|problem .. deliver*; not reach
     deliver* .. fail*|error*|problem*|aborted; returned|returning mail|message|email; failure notice; mail fail*
     permanent _? error*|failure; fatal error*; mail system error; error sending; message|mail not sent
     bounce notification|message; message|mail|email .. rejected|bounced|discarded; unknown user; user unknown
     не .. доставл*|доставить; недоставл*; ошибка доставки; unzustellbar*; nicht zugestellt
     non remis|recapitabile; no se puede|pudo entregar; não entregue; onbestelbaar
     *配信できません*|*送信できません*|*配信不能*|*退信*|*送信エラー*",
);
static STATUS_SUBJECT: Phrases = Phrases::new("delivery status? notification|report|status; warning message|could");
static AUTO_REPLY: Phrases = Phrases::new(
    "^ auto|automatic|automated reply|response; ^ autoreply|autoresponse|автоответ; ^ out of office
     ^ автоматический ответ; ^ automatische antwort; ^ réponse automatique",
);
static DELAY_SUBJECT: Phrases = Phrases::new(
    "^ warning|delayed; ^ delivery delayed; notification delay|delayed|warning; ^ доставка задерж*|отложена",
);
static DELAY: Phrases = Phrases::new(
    "warning message? only; only a temporary failure; not need to resend|re; not yet delivered; not delivered yet
     will retried; will keep|continue trying|to; attempts will continue; still undelivered; delivery .. delayed
     попытки .. продолж*; пока не доставлено",
);

pub(super) fn is_bounce(parts: &Parts) -> bool {
    let subject = Wording::of(&parts.subject);
    let is_mail_system = parts.author.is_empty() || MAIL_SYSTEMS.iter().any(|name| parts.author.contains(name));
    let is_automatic = is_mail_system || parts.failed_recipient.is_some();
    let says_failure = Wording::of(&parts.notice).says(&FAILURE);
    let has_failure_subject = subject.says(&FAILURE) || subject.says(&STATUS_SUBJECT);
    let (has_reply, has_original) = (quotes_a_reply(&parts.notice), !parts.original.is_empty());

    if subject.says(&AUTO_REPLY) || (!is_automatic && parts.subject.to_lowercase().starts_with("re:")) {
        false
    } else if is_automatic {
        // A daemon that returns mail needs no words that we know; a postmaster may be a person.
        says_failure || has_failure_subject || has_reply || (has_original && parts.author.contains("daemon"))
    } else {
        // Auto-replies have no sender either, and may quote our own words about a parcel and its number.
        let is_robot = ["no-reply", "noreply"].iter().any(|name| parts.author.contains(name));
        let looks_returned = parts.has_null_sender && (is_robot || (has_reply && has_original));
        !parts.is_auto_reply && says_failure && (has_reply || has_original) && (has_failure_subject || looks_returned)
    }
}

pub(super) fn is_delay(parts: &Parts) -> bool {
    Wording::of(&parts.subject).says(&DELAY_SUBJECT) || Wording::of(&parts.notice).says(&DELAY)
}
