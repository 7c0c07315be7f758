//! Any file is read to its end or refused.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok(rows) = synapsea_core::import::read(std::io::Cursor::new(file), None) {
        assert!(rows.count() <= file.len());
    }
});
