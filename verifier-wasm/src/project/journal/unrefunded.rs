//! Reads one chain's decisions, each once it is known whether its budgets were given back.

use std::collections::BTreeMap;

use memchr::memmem;

use crate::documents::{
    Verdict,
    record::{DecisionRecord, Record},
};

/// Far more calls than run at once. One that waits longer for its outcome counts as spent.
const MAX_WAITING: usize = 4096;

/// Allowed calls that wait for their outcomes, by `seq`.
#[derive(Default)]
pub(super) struct Unrefunded(BTreeMap<u64, Box<DecisionRecord>>);

impl Unrefunded {
    /// Holds the call back, and passes on the oldest if too many wait.
    pub(super) fn decision(
        &mut self,
        call: Box<DecisionRecord>,
        spent: &mut dyn FnMut(&DecisionRecord),
    ) {
        if call.decision == Verdict::Allow {
            self.0.insert(call.seq, call);
        }
        if self.0.len() > MAX_WAITING {
            self.0.pop_first().iter().for_each(|(_, oldest)| spent(oldest));
        }
    }

    /// Takes any line. Gives the call whose budgets it gives back, if it does.
    pub(super) fn refund(&mut self, line: &[u8]) -> Option<Box<DecisionRecord>> {
        memmem::find(line, br#""refunded":true"#)?;
        match serde_json::from_slice(line).ok()? {
            Record::Outcome(ended) if ended.outcome.refunded => self.0.remove(&ended.decision),
            _ => None,
        }
    }

    /// Passes on the calls that are left at the chain's end.
    pub(super) fn finish(self, spent: &mut dyn FnMut(&DecisionRecord)) {
        self.0.values().for_each(|call| spent(call));
    }
}
