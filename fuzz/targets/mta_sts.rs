//! No policy text makes a wildcard reach further than one label.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Some(policy) = synapsea_core::mta_sts::Policy::parse("1", text) {
        let host = "a.b.elsewhere.test";
        assert!(!policy.allows(host) || policy.mx.iter().any(|pattern| pattern.ends_with(".b.elsewhere.test")));
    }
});
