//! No token can be made without the key.

#![no_main]

use std::sync::LazyLock;

use synapsea_core::token::Tokens;

static TOKENS: LazyLock<Tokens> = LazyLock::new(|| Tokens::new(&[7; 32]));

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(TOKENS.find_mail_token(text).is_none() && TOKENS.find_message_token(text).is_none());
    assert!(TOKENS.read_open(text).is_none() && TOKENS.read_click(text).is_none());
    assert!(TOKENS.read_unsubscribe(text).is_none());
});
