//! Its corpus starts from the decision cases that are about the manifest.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| toolstamp_fuzz::decide_group(input));
