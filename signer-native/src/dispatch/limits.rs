//! How far one call may go.

use std::time::Duration;

use toolstamp_verifier::{
    documents::{manifest::Run, record::Status},
    gate::Clearance,
};

const DEFAULT_TIMEOUT_MS: u64 = 60_000;
const DEFAULT_MAX_OUTPUT_BYTES: u64 = 8 << 20;

/// How far one call may go.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) time: Duration,
    pub(crate) output: usize,
}

impl Limits {
    pub(crate) fn of(clearance: &Clearance) -> Self {
        let setup = clearance.manifest().run.as_ref().map(Run::setup);
        let time = setup.and_then(|setup| setup.timeout_ms).unwrap_or(DEFAULT_TIMEOUT_MS);
        let output =
            setup.and_then(|setup| setup.max_output_bytes).unwrap_or(DEFAULT_MAX_OUTPUT_BYTES);
        Self { time: Duration::from_millis(time), output: output.try_into().unwrap_or(usize::MAX) }
    }

    /// Why a call was ended, if it was.
    pub(crate) fn explain(self, status: Status) -> Option<String> {
        Some(match status {
            Status::Timeout => format!(
                "the tool was ended after {} ms; run.timeout_ms in its manifest sets the limit",
                self.time.as_millis()
            ),
            Status::OutputLimit => format!(
                "the tool's output is over {} bytes; run.max_output_bytes in its manifest sets the limit",
                self.output
            ),
            Status::Cancelled => "the call was cancelled".into(),
            _ => return None,
        })
    }
}
