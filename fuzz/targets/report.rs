//! Any message is read as a report, and only proof that the address is dead makes a bounce.

#![no_main]

use synapsea_core::verdict::Verdict;

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    let report = synapsea_core::report::parse(message);
    for finding in report.about(&"anna@a.test".parse().unwrap()).into_iter().chain([report.summary()]) {
        let judgement = finding.judgement;
        assert!(judgement.verdict != Verdict::Bounced || judgement.reason.is_some_and(|reason| reason.proves_dead()));
    }
});
