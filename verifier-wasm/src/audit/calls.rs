//! Pairs each decision with its outcome.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Agreement, Entry};
use crate::{
    base::Time,
    documents::{
        Reason, Verdict,
        record::{DecisionRecord, Outcome, Record, Status},
    },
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
            Record::Start(_) => {}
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

/// As much of a call as a table shows.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct CallSummary<'a> {
    /// Its chain's file name.
    pub chain: &'a str,
    /// Its line there, counted from 1.
    pub line: u64,
    /// When it was decided.
    pub time: Time,
    /// Who asked.
    pub agent: &'a str,
    /// The tool that was asked for.
    pub tool: &'a str,
    /// Whether it could run.
    pub decision: Verdict,
    /// Why.
    pub reason: Reason,
    /// The rules that decided.
    pub rules: &'a [String],
    /// What it would reach. A path inside the project is given from its root.
    pub targets: Vec<&'a str>,
    /// How it ended, if it ran and that was recorded.
    pub status: Option<Status>,
    /// How its replay went, if there was one.
    pub replay: Option<Agreement>,
}

impl LoggedCall {
    /// As much of it as a table shows.
    pub fn summary(&self) -> CallSummary<'_> {
        let record = &self.record;
        let values = record.targets.iter().filter_map(|target| target.value.as_deref());
        let root = record.places.as_ref().map(|places| places.root.as_str());
        let targets = values.map(|value| match root.and_then(|root| value.strip_prefix(root)) {
            Some("") => ".",
            inside => inside.and_then(|rest| rest.strip_prefix('/')).unwrap_or(value),
        });
        CallSummary {
            chain: &self.chain,
            line: self.line,
            time: record.time,
            agent: &record.agent,
            tool: &record.tool,
            decision: record.decision,
            reason: record.reason,
            rules: &record.rules,
            targets: targets.collect(),
            status: self.outcome.as_ref().map(|outcome| outcome.status),
            replay: self.replay,
        }
    }
}
