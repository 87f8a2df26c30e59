//! An audit that is fed files, and then answers questions about them.

use std::mem::take;

use wasm_bindgen::prelude::*;

use super::{KeyFiles, to_json};
use crate::{
    audit::{
        self, Calls, EvidenceReader, Lines, LoggedCall, NotEvidence, Part, Prediction, Trial,
        document_name, is_chain_name, is_seal,
    },
    signed::{PublicKey, TrustError, TrustStore},
};

/// What a file of a log is, given its name and its start. `None` for a file that is no part of one.
#[wasm_bindgen(js_name = logFileKind)]
pub fn log_file_kind(name: &str, start: &[u8]) -> Option<String> {
    let kind = match () {
        () if document_name(name).is_some() => "document",
        () if EvidenceReader::recognizes(start) => "evidence",
        () if is_chain_name(name) => "chain",
        () if is_seal(start) => "seal",
        () if TrustStore::is_key_file(name) => "key",
        () => return None,
    };
    Some(kind.into())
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
    /// An audit of nothing yet.
    pub fn start() -> Self {
        let sink = Sink(audit::Audit::replaying(), Calls::default());
        Self {
            sink,
            lines: Lines::default(),
            evidence: EvidenceReader::default(),
            sorted: Vec::new(),
        }
    }

    /// Adds a whole stored document, seal or key file.
    pub fn file(&mut self, name: &str, content: &[u8]) {
        self.sink.0.add(match document_name(name) {
            Some(digest) => Part::Document(digest, content),
            None if is_seal(content) => Part::Seal(content),
            None => Part::Key(content),
        });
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

    /// An [`audit::Report`].
    pub fn report(&self, trust: KeyFiles, approvers: KeyFiles) -> Result<String, JsError> {
        to_json(&self.sink.0.report(&keys(trust)?, &keys(approvers)?))
    }

    /// Some [`audit::CallSummary`]s.
    pub fn summaries(&self, start: usize, count: usize) -> Result<String, JsError> {
        let calls = self.sorted.iter().skip(start).take(count);
        to_json(&calls.map(LoggedCall::summary).collect::<Vec<_>>())
    }

    /// An [`audit::Explanation`], or null.
    pub fn explain(&self, index: usize) -> Result<String, JsError> {
        to_json(&self.sink.0.explain(&self.sorted, index))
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
