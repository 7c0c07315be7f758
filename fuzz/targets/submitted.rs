//! A submitted message that is accepted can be stored, and comes out as valid lines.

#![no_main]

use synapsea::message::{Body, Stamp, submitted};

libfuzzer_sys::fuzz_target!(|raw: &[u8]| {
    let Ok(read) = submitted::read(raw, "orders@shop.test") else { return };
    let stamp = Stamp {
        message_id: "<1@shop.test>",
        date: Default::default(),
        complaint_address: "c@bounces.shop.test",
        complaint_id: "1",
        unsubscribe_url: None,
        list: None,
        kind: None,
        sender_id: "sender",
        pixel_url: Some("https://links.shop.test/o"),
        link: Some(&|_, _| "https://links.shop.test/c".into()),
        placeholders: synapsea::message::Placeholders::Written,
        relay: None,
    };
    let message = Body::from_stored(&read.body.to_stored()).unwrap().copy(&stamp, None).concat();
    for line in message.split_inclusive(|&byte| byte == b'\n') {
        let text = line.strip_suffix(b"\r\n").unwrap();
        assert!(text.len() <= 998 && !text.contains(&b'\r'));
    }
});
