//! Whom a relay's refusal is about. Its troubles with us never count against a recipient.

use synapsea_core::reply::{SmtpReply, Stage};
use synapsea_core::verdict::{Reason, Verdict};

use super::result::{Blame, SmtpResult};

/// How relays word a refusal of us or our account, at a stage where it could pass for the recipient's.
const ABOUT_US: &[&str] = &[
    "access denied",
    "relaying",
    "relay not permitted",
    "unable to relay",
    "not permitted to relay",
    "authenticat",
    "client host",
    "helo command",
    "sending quota",
    "sending limit",
    "sending paused",
    "sending suspended",
    "sending disabled",
    "daily",
    "credits",
    "your account",
];
/// The same for a refusal of one sender, which says nothing about the other mail.
const ABOUT_THE_SENDER: &[&str] = &[
    "sender address",
    "sender is not",
    "sender rejected",
    "sender verif",
    "sender identity",
    "identity is",
    "from address",
    "sendasdenied",
    "send as",
    "not verified",
    "sandbox",
];

pub(super) fn of(result: &SmtpResult, recipient: &str) -> Blame {
    let reason = result.judgement.reason;
    let is_about_the_message = matches!(reason, Some(Reason::MessageTooLarge | Reason::Smtputf8Unsupported));
    if result.judgement.verdict == Verdict::Delivered || result.withdrawn || is_about_the_message {
        return Blame::Recipient;
    }
    let (Some(smtp), Some(stage @ (Stage::Mail | Stage::Rcpt | Stage::Data))) = (&result.smtp, result.stage) else {
        return Blame::Route;
    };
    let words = smtp.reply.split_whitespace().filter(|word| !is_an_address_or_a_host(word)).collect::<Vec<_>>();
    let words = words.join(" ").to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let enhanced_code = smtp.enhanced_code.as_deref().unwrap_or_default();

    let has_a_senders_code = matches!(enhanced_code, "5.1.7" | "5.1.8" | "4.1.8" | "5.4.1");
    let is_a_bad_name = stage == Stage::Mail && (matches!(smtp.code, Some(501 | 553)) || enhanced_code == "5.1.0");
    if has_a_senders_code || is_a_bad_name || says(ABOUT_THE_SENDER) {
        return Blame::Sender;
    }
    let is_our_session = stage == Stage::Mail || matches!(smtp.code, Some(421 | 454 | 530 | 534 | 535 | 538));
    let is_our_standing = matches!(reason, Some(Reason::RateLimited | Reason::Blocklist | Reason::Tls));
    let is_our_quota = words.contains("quota") && !words.contains("mailbox") && !enhanced_code.ends_with(".2.2");
    let has_our_code = matches!(enhanced_code, "5.4.5" | "5.7.8");
    let is_our_account = is_our_account(result, smtp, &words, recipient);
    if is_our_session || is_our_standing || is_our_quota || has_our_code || is_our_account || says(ABOUT_US) {
        Blame::Route
    } else if reason == Some(Reason::Authentication) {
        Blame::Sender
    } else {
        Blame::Recipient
    }
}

/// The words in `daily@` or `sandbox.example.com` say nothing of the cause. Exchange's dotted names of faults do.
fn is_an_address_or_a_host(word: &str) -> bool {
    let bare = word.trim_matches(|letter: char| !letter.is_alphanumeric());
    word.contains('@') || (bare.contains('.') && !bare.contains(char::is_uppercase))
}

/// "Account disabled" is about our account, unless the code or the recipient's address says that it is their mailbox.
fn is_our_account(result: &SmtpResult, smtp: &SmtpReply, words: &str, recipient: &str) -> bool {
    let subject = smtp.enhanced_code.as_deref().and_then(|code| code.split('.').nth(1));
    if matches!(subject, Some("1" | "2")) || smtp.reply.to_lowercase().contains(&recipient.to_lowercase()) {
        return false;
    }
    match (result.judgement.verdict, result.judgement.reason) {
        (Verdict::Bounced, reason) => result.stage == Some(Stage::Data) || reason == Some(Reason::MailboxClosed),
        (_, Some(Reason::MailboxFull | Reason::RelayDropped)) => false,
        _ => words.contains("account"),
    }
}

#[cfg(test)]
mod tests {
    use super::Blame::{Recipient, Route, Sender};
    use super::*;
    use crate::smtp::client::Reply;

    #[test]
    fn the_relays_troubles_are_told_from_the_senders_and_the_recipients() {
        for (stage, text, blame) in [
            (Stage::Mail, "550 5.1.0 No such user", Sender),
            (Stage::Mail, "553 5.7.1 Not owned by auth user", Sender),
            (Stage::Mail, "454 Throttling failure: Daily message quota exceeded", Route),
            (Stage::Mail, "552 5.3.4 Message size exceeds fixed limit", Recipient),
            (Stage::Rcpt, "501 sender address must match authenticated user", Sender),
            (Stage::Rcpt, "554 5.7.1 <a@a.test>: Relay access denied", Route),
            (Stage::Rcpt, "550 5.1.0 <b@b.test>: Sender address rejected: User unknown in local table", Sender),
            (Stage::Rcpt, "550 5.7.1 This account has been deactivated", Route),
            (Stage::Rcpt, "550 5.2.1 This account has been deactivated", Recipient),
            (Stage::Rcpt, "550 5.7.1 Account <orders@shop.test> has been disabled", Route),
            (Stage::Rcpt, "550 5.7.1 Account <daily@a.test> has been disabled", Recipient),
            (Stage::Rcpt, "550 No such user", Recipient),
            (Stage::Rcpt, "550 5.1.1 host mx.dailymail.test said: 550 5.1.1 User unknown", Recipient),
            (Stage::Data, "554 5.2.0 STOREDRV.Submission.Exception:SendAsDeniedException", Sender),
            (Stage::Rcpt, "550 5.1.1 <daily@a.test>: User unknown in relay recipient table", Recipient),
            (Stage::Rcpt, "552 5.2.2 Over quota", Recipient),
            (Stage::Rcpt, "452 4.2.2 Over quota", Recipient),
            (Stage::Data, "550 5.4.5 Quota exceeded", Route),
            (Stage::Data, "550 Monthly quota exceeded", Route),
            (Stage::Data, "554 Message rejected: Email address is not verified", Sender),
            (Stage::Data, "554 Message rejected: Sending suspended for this account", Route),
            (Stage::Data, "550 5.7.60 Client does not have permissions to send as this sender", Sender),
            (Stage::Data, "550 5.7.1 Account disabled, contact support@relay.test", Route),
            (Stage::Data, "550 Account locked", Route),
            (Stage::Data, "554 5.7.1 Message contains a virus", Recipient),
        ] {
            let reply = Reply { code: text[..3].parse().unwrap(), text: text.into() };
            let result = SmtpResult::answered(stage, &reply, "relay.test").at(stage);
            assert_eq!(of(&result, "Daily@a.test"), blame, "{text}");
        }
    }
}
