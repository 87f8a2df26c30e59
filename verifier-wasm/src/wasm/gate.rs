//! The gate, and the lines that it writes.

use wasm_bindgen::prelude::*;

use super::{KeyFiles, host::JsHost, time, to_json};
use crate::{
    documents::record::{self, Record},
    gate::{self, Call},
};

/// What was found where a document belongs.
#[wasm_bindgen]
pub struct Source(gate::Source);

#[wasm_bindgen]
impl Source {
    /// With neither content nor a problem, the document is absent.
    #[wasm_bindgen(constructor)]
    pub fn new(content: Option<Vec<u8>>, problem: Option<String>) -> Self {
        let found = content.map_or(gate::Source::Absent, gate::Source::Bytes);
        Self(problem.map_or(found, gate::Source::Unreadable))
    }
}

/// A [`gate::Config`].
#[wasm_bindgen]
pub struct Config(gate::Config);

#[wasm_bindgen]
impl Config {
    /// Takes over the key files and the sources.
    #[wasm_bindgen(constructor)]
    pub fn new(
        root: String,
        protected_paths: Vec<String>,
        trust: KeyFiles,
        approvers: KeyFiles,
        policy: Source,
        scope: Source,
        require_signed_policy: bool,
    ) -> Self {
        let (trust, approvers, policy, scope) = (trust.0, approvers.0, policy.0, scope.0);
        let protected = protected_paths;
        Self(gate::Config {
            root,
            protected,
            trust,
            approvers,
            policy,
            scope,
            require_signed_policy,
        })
    }
}

/// A [`gate::Gate`].
#[wasm_bindgen]
pub struct Gate(gate::Gate);

#[wasm_bindgen]
impl Gate {
    /// Fails if the configuration does not load.
    #[wasm_bindgen(constructor)]
    pub fn new(config: Config) -> Result<Self, JsError> {
        let gate = gate::Gate::new(config.0);
        gate.problem().map(JsError::new).map_or(Ok(Self(gate)), Err)
    }

    /// Replaces the configuration.
    pub fn configure(&mut self, config: Config) {
        self.0.configure(config.0);
    }

    /// Replaces a manifest.
    pub fn load(&mut self, name: &str, manifest: Source) {
        self.0.load(name, manifest.0);
    }

    /// The manifest, if the agent may be shown it.
    pub fn offer(&self, tool: &str, agent: &str, now: f64) -> Result<Option<String>, JsError> {
        self.0.offer(tool, agent, time(now)?).ok().map(|manifest| to_json(&*manifest)).transpose()
    }

    /// A [`crate::documents::Decision`].
    pub fn check(
        &self,
        tool: &str,
        agent: &str,
        text: &[u8],
        now: f64,
        host: &JsHost,
    ) -> Result<String, JsError> {
        to_json(&self.0.check(&Call { tool, agent, arguments: text, time: time(now)? }, host))
    }

    /// The decision with its record.
    pub fn decide(
        &self,
        tool: &str,
        agent: &str,
        text: &[u8],
        now: f64,
        host: &JsHost,
    ) -> Result<Judgement, JsError> {
        Ok(Judgement(self.0.decide(&Call { tool, agent, arguments: text, time: time(now)? }, host)))
    }
}

/// A [`gate::Judgement`].
#[wasm_bindgen]
pub struct Judgement(gate::Judgement);

#[wasm_bindgen]
impl Judgement {
    /// A [`crate::documents::Decision`].
    pub fn decision(&self) -> Result<String, JsError> {
        to_json(self.0.decision())
    }

    /// The decision that stands instead when this one cannot be recorded.
    pub fn unrecorded(&self, cause: &str) -> Result<String, JsError> {
        to_json(&self.0.unrecorded(cause))
    }

    /// The hex digest of each document that the record names.
    pub fn documents(&self) -> Vec<String> {
        self.0.documents().iter().map(|document| document.digest.hex()).collect()
    }

    /// The content of one of them.
    pub fn document(&self, index: usize) -> Vec<u8> {
        self.0.documents().get(index).map(|document| document.bytes.to_vec()).unwrap_or_default()
    }

    /// The nonce to claim.
    pub fn nonce(&self) -> Option<String> {
        self.0.approval_nonce().map(Into::into)
    }

    /// The id and the text of the request for approval, or null.
    pub fn request(&self) -> Result<String, JsError> {
        let request = self.0.approval_request();
        to_json(&request.map(|ask| to_json(ask).map(|text| (ask.id(), text))).transpose()?)
    }

    /// The judged and the resolved arguments of an allowed call, or null.
    pub fn permit(&self) -> Result<String, JsError> {
        to_json(&self.0.permit().map(|permit| (permit.arguments(), permit.resolved())))
    }
}

/// The end of a new chain.
#[wasm_bindgen]
#[derive(Default)]
pub struct Head(record::Head);

#[wasm_bindgen]
impl Head {
    /// An empty chain.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// The `seq` that the next record gets.
    pub fn seq(&self) -> f64 {
        self.0.seq() as f64
    }

    /// Links a decision, and gives its line.
    pub fn decision(&mut self, judgement: &Judgement) -> String {
        self.0.append(judgement.0.record())
    }

    /// Links the [`record::Outcome`] of the decision with this `seq`, and gives its line.
    pub fn outcome(&mut self, seq: f64, now: f64, outcome: &str) -> Result<String, JsError> {
        Ok(self.0.append(Record::outcome(seq as u64, time(now)?, serde_json::from_str(outcome)?)))
    }
}
