//! The time, which the verifier takes as an argument.

use anyhow::{Context, Result};
use toolstamp_verifier::Time;

/// The present, to the millisecond.
pub(crate) fn now() -> Result<Time> {
    Time::from_unix_ms(jiff::Timestamp::now().as_millisecond())
        .context("the system clock is before 1970; set it")
}
