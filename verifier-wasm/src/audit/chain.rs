//! Follows one hash chain, a line at a time.

use std::{collections::BTreeMap, mem};

use super::{
    ChainReport, Line, ParsedLine,
    ProblemCode::{ChainBroken, OutcomeUnmatched},
    report::Problems,
};
use crate::{
    base::{Digest, json},
    documents::{Verdict, record::Record},
};

#[derive(Debug)]
pub(super) struct Chain {
    name: String,
    lines: u64,
    records: u64,
    head: Option<Digest>,
    torn: bool,
    broken_at: Option<u64>,
    marks: Marks,
    /// For each record, whether it allowed a call that has no outcome yet.
    awaiting_outcome: Vec<bool>,
}

/// The digests of lines, kept for seals to be compared with.
#[derive(Debug)]
pub(super) enum Marks {
    /// By line, those that the seals at hand fix, once they are read.
    Sealed(BTreeMap<u64, Option<Digest>>),
    /// All, for seals that are yet to come.
    Every(Vec<Digest>),
}

impl Chain {
    pub(super) fn new(name: &str, marks: Marks) -> Self {
        Self {
            name: name.into(),
            lines: 0,
            records: 0,
            head: None,
            torn: false,
            broken_at: None,
            marks,
            awaiting_outcome: Vec::new(),
        }
    }

    /// Checks the next line. Only the first break is a problem, since the rest follow from it, but
    /// the records after it are still read.
    pub(super) fn read<'a>(
        &mut self,
        line: Line<'_>,
        ParsedLine { record, digest }: &'a ParsedLine,
        problems: &mut Problems,
    ) -> Option<&'a Record> {
        if matches!(line, Line::Unended(_)) && record.is_err() {
            self.torn = true;
            return None;
        }
        if self.broken_at.is_none() {
            let fault = match record {
                Ok(record) => self.fault_in_link(record, line.text()),
                Err(cause) => Some((self.lines + 1, cause.clone())),
            };
            if let Some((line, detail)) = fault {
                self.broken_at = Some(line);
                problems.add(ChainBroken, Some(&self.name), Some(line), detail);
            }
        }
        self.lines += 1;
        let head = *self.head.insert(*digest);
        match &mut self.marks {
            Marks::Sealed(marks) => {
                marks.entry(self.lines).and_modify(|mark| *mark = Some(head));
            }
            Marks::Every(marks) => marks.push(head),
        }
        let record = record.as_ref().ok()?;
        self.records += 1;
        if self.broken_at.is_none() {
            self.pair(record, problems);
        }
        Some(record)
    }

    pub(super) fn lines(&self) -> u64 {
        self.lines
    }

    pub(super) fn marked(&self, line: u64) -> Option<Digest> {
        match &self.marks {
            Marks::Sealed(marks) => *marks.get(&line)?,
            Marks::Every(marks) => marks.get(usize::try_from(line.checked_sub(1)?).ok()?).copied(),
        }
    }

    /// A seal vouches for earlier lines only through the links, so a break among them voids it.
    pub(super) fn report(&self, sealed: u64) -> ChainReport {
        let linked = self.broken_at.is_none_or(|line| line > sealed);
        ChainReport {
            name: self.name.clone(),
            records: self.records,
            head: self.head,
            sealed: if linked { sealed } else { 0 },
            torn: self.torn,
            broken_at: self.broken_at,
        }
    }

    fn fault_in_link(&self, record: &Record, text: &[u8]) -> Option<(u64, String)> {
        let (seq, prev) = record.link();
        let (due, line) = (self.lines, self.lines + 1);
        if seq != due {
            let cause = "records were removed, added or reordered";
            return Some((line, format!("the record has seq {seq} where {due} is due: {cause}")));
        }
        if prev == self.head {
            return None;
        }
        if due == 0 {
            return Some((line, "the first record names a line before it".into()));
        }
        let reformatted = json::canonicalize(text).is_ok_and(|clean| clean.as_bytes() != text);
        Some((
            due,
            if reformatted {
                "the chain was reformatted, which changes its digests; use the file as it was written".into()
            } else {
                format!("line {line} holds another digest of this line: one of the two was edited")
            },
        ))
    }

    fn pair(&mut self, record: &Record, problems: &mut Problems) {
        if let Record::Outcome(outcome) = record {
            let index = usize::try_from(outcome.decision).unwrap_or(usize::MAX);
            if !self.awaiting_outcome.get_mut(index).is_some_and(mem::take) {
                let detail = format!(
                    "a tool ran, but record {} is not an allowed call that awaits its outcome",
                    outcome.decision
                );
                problems.add(OutcomeUnmatched, Some(&self.name), Some(self.lines), detail);
            }
        }
        let allowed = matches!(record, Record::Decision(call) if call.decision == Verdict::Allow);
        self.awaiting_outcome.push(allowed);
    }
}
