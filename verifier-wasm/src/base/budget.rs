//! Counts work, so that a limit on it gives the same verdict on every machine.

/// A step is one subschema applied to one value. This many take under a second.
pub(crate) const MAX_STEPS: usize = 1_000_000;
/// A tick is one byte read, or one instruction of a pattern.
const TICKS_PER_STEP: usize = 128;

/// The work that one check may still do.
pub(crate) struct Budget(usize);

/// The check was given up, so it has no answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Exhausted;

impl Budget {
    pub(crate) fn new() -> Self {
        Self(MAX_STEPS * TICKS_PER_STEP)
    }

    pub(crate) fn step(&mut self) -> Result<(), Exhausted> {
        self.ticks(TICKS_PER_STEP)
    }

    /// Pays for looking a name up in a table.
    pub(crate) fn lookup(&mut self, name: &str) -> Result<(), Exhausted> {
        self.ticks(8 + name.len() / 8)
    }

    pub(crate) fn ticks(&mut self, ticks: usize) -> Result<(), Exhausted> {
        self.0 = self.0.checked_sub(ticks).ok_or(Exhausted)?;
        Ok(())
    }
}
