//! What JavaScript can call. Bytes come in and JSON text goes out; nothing is decided here.

use serde::Serialize;
use wasm_bindgen::prelude::*;

use crate::{TrustStore, json};

/// The RFC 8785 text of JSON text.
#[wasm_bindgen]
pub fn canonicalize(text: &[u8]) -> Result<String, JsError> {
    Ok(json::canonicalize(text)?)
}

/// The reader's size limit, so that a host need not copy in more than one byte past it.
#[wasm_bindgen(js_name = maxBytes)]
pub fn max_bytes() -> usize {
    json::MAX_BYTES
}

/// The files of a folder of keys.
#[wasm_bindgen]
#[derive(Default)]
pub struct KeyFiles(Vec<(String, Vec<u8>)>);

#[wasm_bindgen]
impl KeyFiles {
    /// An empty folder.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file.
    pub fn add(&mut self, name: String, content: Vec<u8>) {
        self.0.push((name, content));
    }
}

/// A trust store.
#[wasm_bindgen]
pub struct Verifier(TrustStore);

#[wasm_bindgen]
impl Verifier {
    /// Fails unless the files hold at least one key and nothing unusable.
    #[wasm_bindgen(constructor)]
    pub fn new(keys: KeyFiles) -> Result<Self, JsError> {
        Ok(Self(TrustStore::from_files(&keys.0)?))
    }

    /// A [`crate::Verification`].
    pub fn verify(&self, document: &[u8]) -> Result<String, JsError> {
        to_json(&self.0.verify(document))
    }
}

/// `JSON.parse` builds an object faster than calls across the boundary can.
fn to_json(value: &impl Serialize) -> Result<String, JsError> {
    Ok(serde_json::to_string(value)?)
}
