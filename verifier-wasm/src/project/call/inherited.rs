//! The outcome of a call whose ticket was lost with the process that allowed it.

use std::collections::BTreeSet;

use crate::{
    documents::{
        Verdict,
        record::{Outcome, Record},
    },
    project::{Gatekeeper, Request, Store},
};

impl<S: Store> Gatekeeper<S> {
    /// Records how a call ended, if an earlier writer of this gate's chain allowed it and left it
    /// with no outcome. The request names it by its tool, its conversation and its id.
    pub fn finish_inherited(&mut self, call: &Request, mut outcome: Outcome) -> Result<(), String> {
        self.keep_state();
        let (hold, now) = (self.log.current(&self.store)?, self.store.now());
        let chain = self.log.chain(&hold)?;
        let mut finished = BTreeSet::new();
        for record in chain.latest_records(&self.store).rev() {
            match record {
                Record::Outcome(ended) => _ = finished.insert(ended.decision),
                Record::Decision(open)
                    if chain.is_inherited(open.seq)
                        && !finished.contains(&open.seq)
                        && (open.decision, &open.tool) == (Verdict::Allow, &call.tool)
                        && open.conversation == call.context.conversation
                        && open.call_id == call.context.call_id =>
                {
                    let took = now.unix_ms() - open.time.unix_ms();
                    outcome.duration_ms = took.try_into().unwrap_or(0);
                    return self.append_outcome(&hold, open.seq, &outcome, None);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
