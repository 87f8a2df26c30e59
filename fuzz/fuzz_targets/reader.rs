//! Whatever the reader takes has canonical text that reads back as the same value.

#![no_main]

use toolstamp_verifier::{PublicKey, json};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = PublicKey::parse(input);
    if let Ok(value) = json::read(input) {
        assert_eq!(json::read(json::canonical(&value).as_bytes()), Ok(value));
    }
    if let Ok(text) = json::canonicalize(input) {
        assert_eq!(json::canonicalize(text.as_bytes()), Ok(text));
    }
});
