//! An audit that is fed files, and then answers questions about them.

use std::mem::take;

use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;

use super::{KeyFiles, make_room, to_json};
use crate::{
    audit::{
        self, COLUMNS, CallFilter, Calls, EvidenceReader, FileKind, Lines, LoggedCall, NotEvidence,
        Part, Prediction, Supplied, Trial, document_name, inert,
    },
    signed::{PublicKey, TrustError, TrustStore},
};

/// A [`FileKind`].
#[wasm_bindgen(js_name = fileKind)]
pub fn file_kind(path: &str, start: &[u8]) -> Result<String, JsError> {
    to_json(&FileKind::of(path, start))
}

/// The [`audit::CallSummary`]s of any stretch of a log, with nothing checked.
#[wasm_bindgen]
pub fn glimpse(name: &str, lines: &[u8]) -> Result<String, JsError> {
    let mut calls = Calls::default();
    calls.add_unchecked(name, lines);
    to_json(&calls.into_sorted().iter().map(LoggedCall::summary).collect::<Vec<_>>())
}

/// The pointer and the words of a policy's fault, with its line if it is no JSON; or null.
#[wasm_bindgen(js_name = policyFault)]
pub fn policy_fault(policy: &[u8]) -> Result<String, JsError> {
    let line = crate::json::read(policy).err().and_then(|fault| fault.line);
    to_json(&Trial::new(policy).err().map(|fault| (fault.pointer, fault.problem, line)))
}

/// The first line of a CSV file of calls, with these further columns.
#[wasm_bindgen(js_name = csvHeader)]
pub fn csv_header(more: Vec<String>) -> String {
    csv_line(COLUMNS.split(' ').map(Into::into), &more)
}

fn csv_line(cells: impl IntoIterator<Item = String>, more: &[String]) -> String {
    let cells = cells.into_iter().chain(more.iter().map(|cell| inert(cell)));
    let quoted = cells.map(|cell| format!("\"{}\"", cell.replace('"', "\"\"")));
    quoted.collect::<Vec<_>>().join(",") + "\n"
}

/// A replaying [`audit::Audit`] that keeps every call.
#[wasm_bindgen]
pub struct Audit {
    sink: Sink,
    lines: Lines,
    evidence: EvidenceReader,
    sorted: Vec<LoggedCall>,
}

struct Sink(audit::Audit, Calls);

impl Sink {
    fn add(&mut self, part: Part<'_>) -> Result<(), NotEvidence> {
        self.0.add(part).into_iter().for_each(|entry| self.1.add(entry));
        Ok(())
    }
}

#[wasm_bindgen]
impl Audit {
    /// An audit of nothing yet, with room for a log of this many bytes.
    pub fn start(bytes: usize) -> Self {
        make_room(bytes);
        let sink = Sink(audit::Audit::replaying().taking_late_seals(), Calls::default());
        Self {
            sink,
            lines: Lines::default(),
            evidence: EvidenceReader::default(),
            sorted: Vec::new(),
        }
    }

    /// Adds a whole stored document.
    pub fn document(&mut self, name: &str, content: &[u8]) {
        document_name(name).and_then(|name| self.sink.0.add(Part::Document(name, content)));
    }

    /// Adds the next piece of a chain. No piece ends it.
    pub fn chain(&mut self, name: &str, piece: Option<Vec<u8>>) -> Result<(), JsError> {
        self.sink.add(Part::Chain(name))?;
        let mut add = |line: audit::Line<'_>| self.sink.add(Part::Line(line));
        Ok(match piece {
            Some(piece) => self.lines.feed(&piece, add),
            None => take(&mut self.lines).rest().map_or(Ok(()), &mut add),
        }?)
    }

    /// Adds the next piece of an evidence file. No piece ends it.
    pub fn evidence(&mut self, piece: Option<Vec<u8>>) -> Result<(), JsError> {
        Ok(match piece {
            Some(piece) => self.evidence.feed(&piece, |part| self.sink.add(part)),
            None => take(&mut self.evidence).finish(|part| self.sink.add(part)),
        }?)
    }

    /// Puts the calls in order of time, and gives their number.
    pub fn finish(&mut self) -> usize {
        self.sorted = take(&mut self.sink.1).into_sorted();
        self.sorted.len()
    }

    /// An [`audit::Report`], given what is [`Supplied`].
    pub fn report(
        &self,
        trusted: KeyFiles,
        approvers: KeyFiles,
        offered: KeyFiles,
        seals: Vec<Uint8Array>,
    ) -> Result<String, JsError> {
        to_json(&self.sink.0.report_with(Supplied {
            trusted: &keys(trusted)?,
            approvers: &keys(approvers)?,
            offered: &keys(offered)?,
            seals: &seals.iter().map(Uint8Array::to_vec).collect::<Vec<_>>(),
        }))
    }

    /// Whether a seal was surely made for this log.
    #[wasm_bindgen(js_name = isFittedBy)]
    pub fn is_fitted_by(&self, seal: &[u8]) -> bool {
        self.sink.0.is_fitted_by(seal)
    }

    /// A [`LoggedCall`], or null.
    pub fn call(&self, index: usize) -> Result<String, JsError> {
        to_json(&self.sorted.get(index))
    }

    /// A call's line of a CSV file, with these further cells.
    #[wasm_bindgen(js_name = csvLine)]
    pub fn csv_line(&self, index: usize, more: Vec<String>) -> String {
        self.sorted.get(index).map(|call| csv_line(call.cells(), &more)).unwrap_or_default()
    }

    /// Some [`audit::CallSummary`]s.
    pub fn summaries(&self, start: usize, count: usize) -> Result<String, JsError> {
        let calls = self.sorted.iter().skip(start).take(count);
        to_json(&calls.map(LoggedCall::summary).collect::<Vec<_>>())
    }

    /// For each call, 1 if a [`CallFilter`] chooses it and 0 if not.
    pub fn chosen(&self, filter: &str) -> Result<Vec<u8>, JsError> {
        let filter: CallFilter = serde_json::from_str(filter)?;
        Ok(self.sorted.iter().map(|call| filter.matches(call).into()).collect())
    }

    /// The index and the [`audit::StoryEvent`]s of each call in this one's story.
    pub fn story(&self, index: usize) -> Result<String, JsError> {
        let story = self.sorted.get(index).map(LoggedCall::story);
        let calls = self.sorted.iter().enumerate().filter(|(_, call)| Some(call.story()) == story);
        to_json(&calls.map(|(index, call)| (index, call.events())).collect::<Vec<_>>())
    }

    /// An [`audit::Explanation`], or null.
    pub fn explain(&self, index: usize) -> Result<String, JsError> {
        to_json(&self.sink.0.explain(&self.sorted, index))
    }

    /// The [`crate::documents::Step`]s of a call whose verdict this policy would change.
    #[wasm_bindgen(js_name = triedSteps)]
    pub fn tried_steps(&self, policy: &[u8], index: usize) -> Result<String, JsError> {
        let mut trial = Trial::new(policy)?;
        let first = if trial.remembers() { 0 } else { index };
        let mut last = Prediction::Unknown;
        for call in self.sorted.get(first..=index).unwrap_or_default() {
            last = trial.predict(&self.sink.0, &call.record);
        }
        to_json(&match last {
            Prediction::Changes { to } => to.steps(),
            Prediction::Same | Prediction::Unknown => Vec::new(),
        })
    }

    /// The index and the [`Prediction`] of each call that would not stay the same.
    pub fn trial(&self, policy: &[u8]) -> Result<String, JsError> {
        let mut trial = Trial::new(policy)?;
        let each = self.sorted.iter().map(|call| trial.predict(&self.sink.0, &call.record));
        to_json(&each.enumerate().filter(|(_, one)| *one != Prediction::Same).collect::<Vec<_>>())
    }
}

fn keys(files: KeyFiles) -> Result<Vec<PublicKey>, TrustError> {
    match TrustStore::from_files(&files.0.unwrap_or_default()) {
        Err(TrustError::Empty) => Ok(Vec::new()),
        loaded => Ok(loaded?.keys().cloned().collect()),
    }
}
