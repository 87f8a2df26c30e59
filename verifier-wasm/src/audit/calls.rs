//! Pairs each decision with its outcome.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Agreement, Entry};
use crate::{
    Verdict,
    record::{DecisionRecord, Outcome, Record},
};

/// A decision, where it stands, and what came of it.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct LoggedCall {
    /// Its chain's file name.
    pub chain: String,
    /// Its line there, counted from 1.
    pub line: u64,
    /// The decision.
    #[serde(flatten)]
    pub record: Box<DecisionRecord>,
    /// How the call ended, if it ran and that was recorded.
    pub outcome: Option<Outcome>,
    /// How its replay went, if there was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "codegen", ts(optional))]
    pub replay: Option<Agreement>,
}

/// The calls among the entries of an audit.
#[derive(Debug, Default)]
pub struct Calls {
    list: Vec<LoggedCall>,
    running: BTreeMap<(String, u64), usize>,
}

impl Calls {
    /// Keeps a decision, or joins an outcome to its decision if that was kept.
    pub fn add(&mut self, Entry { chain, line, record, replay }: Entry) {
        match record {
            Record::Decision(record) => {
                if record.decision == Verdict::Allow {
                    self.running.insert((chain.clone(), record.seq), self.list.len());
                }
                self.list.push(LoggedCall { chain, line, record, outcome: None, replay });
            }
            Record::Outcome(ended) => {
                let place = self.running.remove(&(chain, ended.decision));
                if let Some(call) = place.and_then(|place| self.list.get_mut(place)) {
                    call.outcome = Some(ended.outcome);
                }
            }
        }
    }

    /// The calls of all chains, oldest first.
    pub fn into_sorted(mut self) -> Vec<LoggedCall> {
        self.list.sort_by_key(|call| call.record.time);
        self.list
    }
}
