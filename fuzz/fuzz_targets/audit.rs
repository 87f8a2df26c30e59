//! Any evidence file can be read, replayed and explained.

#![no_main]

use toolstamp_verifier::audit::{Audit, Calls, EvidenceReader, NotEvidence, Part};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut audit, mut calls, mut reader) =
        (Audit::replaying(), Calls::default(), EvidenceReader::default());
    let mut add = |part: Part<'_>| {
        audit.add(part).into_iter().for_each(|entry| calls.add(entry));
        Ok::<_, NotEvidence>(())
    };
    let _ = reader.feed(input, &mut add).and_then(|()| reader.finish(add));
    audit.report(&[], &[]).seal();
    let calls = calls.into_sorted();
    audit.explain(&calls, calls.len().saturating_sub(1)).map(|last| last.call.summary().line);
});
