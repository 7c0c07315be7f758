//! An address that is accepted is safe on the wire, and reads back as the same one.

#![no_main]

use synapsea_core::address::{Address, MAX_LENGTH, Mailbox};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(Mailbox { address, .. }) = Mailbox::parse(text) {
        let on_the_wire = address.on_the_wire();
        assert!(!on_the_wire.contains(char::is_control) && on_the_wire.len() <= MAX_LENGTH);
        assert_eq!(Address::parse(&on_the_wire).map(|again| again.key()), Ok(address.key()));
    }
});
