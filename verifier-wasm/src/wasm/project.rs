//! A project on disk, and the calls on their way through it.

use serde_json::json;
use wasm_bindgen::prelude::*;

use super::{
    store::{JsStore, fault},
    to_json,
};
use crate::{
    documents::record::{Outcome, Status},
    project::{self, Chore, Gatekeeper, Progress},
};

/// A [`Gatekeeper`].
#[wasm_bindgen]
pub struct Project(Gatekeeper<JsStore>);

/// A [`project::Request`].
#[wasm_bindgen]
pub struct Request(project::Request);

/// A call, wherever it stands.
#[wasm_bindgen]
pub struct Passage {
    progress: Option<Progress>,
    chore: Option<Chore>,
}

#[wasm_bindgen]
impl Request {
    /// A call by this agent.
    #[wasm_bindgen(constructor)]
    pub fn new(tool: String, agent: String, text: Vec<u8>, approval: Option<Vec<u8>>) -> Self {
        Self(project::Request { tool, agent, arguments: text, approval })
    }
}

#[wasm_bindgen]
impl Project {
    /// Takes the JSON of a [`project::Layout`].
    #[wasm_bindgen(constructor)]
    pub fn new(store: JsStore, layout: &str) -> Result<Self, JsError> {
        Ok(Self(Gatekeeper::open(store, serde_json::from_str(layout)?)?))
    }

    /// The manifests that the agent may be shown.
    pub fn tools(&mut self, agent: &str) -> Result<String, JsError> {
        let offers = self.0.offers(agent).map_err(|cause| JsError::new(&cause))?;
        to_json(&offers.iter().filter_map(|(_, offer)| offer.as_deref().ok()).collect::<Vec<_>>())
    }

    /// A [`crate::documents::Decision`].
    pub fn check(&mut self, request: Request) -> Result<String, JsError> {
        to_json(&self.0.check(&request.0))
    }

    /// Begins a call.
    pub fn authorize(&mut self, request: Request) -> Passage {
        Passage { progress: Some(self.0.authorize(request.0)), chore: None }
    }

    /// The JSON of the chore that the call needs now, if it needs one.
    pub fn chore(&mut self, call: &mut Passage) -> Option<String> {
        let Some(Progress::Disk(pending)) = &mut call.progress else { return None };
        call.chore = self.0.chore(pending);
        let described = match call.chore.as_ref()? {
            Chore::Put { path, private, .. } => json!({"put": path, "private": private}),
            Chore::Claim(path) => json!({"claim": path}),
            Chore::Sync(files, folders) => {
                json!({"sync": files.iter().map(|file| file.0).collect::<Vec<_>>(), "folders": folders})
            }
        };
        Some(described.to_string())
    }

    /// Goes on after the chore, given what that threw.
    pub fn resume(&mut self, call: &mut Passage, thrown: JsValue) {
        let result = if thrown.is_undefined() { Ok(()) } else { Err(fault(thrown)) };
        call.progress = match call.progress.take() {
            Some(Progress::Disk(pending)) => Some(self.0.resume(pending, result)),
            other => other,
        };
    }

    /// Records how an allowed call ended. Gives the cause if that fails.
    pub fn finish(
        &mut self,
        call: &mut Passage,
        status: &str,
        output: Option<String>,
    ) -> Result<Option<String>, JsError> {
        let Some(Progress::Allowed(ticket)) = call.progress.take() else { return Ok(None) };
        let status: Status = serde_json::from_value(status.into())?;
        let output = output.map(|digest| digest.parse()).transpose().map_err(JsError::new)?;
        Ok(self.0.finish(*ticket, &mut Outcome { output, ..Outcome::of(status) }).err())
    }
}

#[wasm_bindgen]
impl Passage {
    /// Whether the call waits for the disk.
    pub fn waits(&self) -> bool {
        matches!(self.progress, Some(Progress::Disk(_)))
    }

    /// The content of the file that the chore is to put.
    pub fn content(&self) -> Vec<u8> {
        match &self.chore {
            Some(Chore::Put { bytes, .. }) => bytes.to_vec(),
            _ => Vec::new(),
        }
    }

    /// The decision and, if the call is allowed, the judged and the resolved arguments.
    pub fn result(&self) -> Result<String, JsError> {
        match &self.progress {
            Some(Progress::Refused(refusal)) => to_json(&(refusal,)),
            Some(Progress::Allowed(ticket)) => to_json(&(
                ticket.decision(),
                ticket.permit().arguments(),
                ticket.permit().resolved(),
            )),
            _ => Err(JsError::new("the call is not decided")),
        }
    }
}
