//! No post makes a bounce without a reason that proves it, passes for signed, or has anything fetched but from SNS.

#![no_main]

use synapsea_core::address::Address;
use synapsea_core::hosted::{HostedRelay, Post, Proof, sns};
use synapsea_core::verdict::Verdict;

const RELAYS: [&str; 9] = ["ses", "mailgun", "sendgrid", "postmark", "brevo", "mailjet", "resend", "postbox", "unisender"];

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Ok(json) = serde_json::from_slice::<serde_json::Value>(body) else { return };
    let address = Address::parse("anna@a.test").unwrap();
    if let Some(envelope) = sns::Envelope::of(&json) {
        let url = envelope.confirmation_url().or(envelope.certificate_url());
        assert!(url.is_none_or(|url| url.starts_with("https://sns.")));
        assert!(!envelope.is_signed_by(body));
    }
    // Each relay's part is under its name, so that one seed serves them all.
    for name in RELAYS {
        let (dialect, json) = (name.parse::<HostedRelay>().unwrap().dialect(), &json[name]);
        let post = Post { header: &|name| json[name].as_str(), body, json };
        if let Proof::Signature { verify, .. } = dialect.proof {
            assert!(verify(&post, "whsec_a2V5").is_none());
        }
        for finding in (dialect.read)(json).iter().filter_map(|report| report.about(&address)) {
            let is_dead = finding.judgement.reason.is_some_and(|reason| reason.proves_dead());
            assert_eq!(finding.judgement.verdict == Verdict::Bounced, is_dead);
        }
    }
});
