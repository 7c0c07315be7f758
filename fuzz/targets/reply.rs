//! Only proof that the address is dead makes a bounce, and a temporary reply never does.

#![no_main]

use synapsea_core::reply::{SmtpReply, Stage};
use synapsea_core::verdict::{Verdict, judge};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let quoted = SmtpReply::quote(text, None);
    assert!(quoted.reply.len() <= SmtpReply::MAX_LENGTH);
    for stage in [Stage::Connect, Stage::Mail, Stage::Rcpt, Stage::Data] {
        let judgement = judge(stage, text, Some("mxs.mail.ru"));
        if judgement.verdict == Verdict::Bounced {
            assert!(judgement.reason.is_some_and(|reason| reason.proves_dead()) && !text.starts_with("450 "));
        }
    }
});
