//! A host written in JavaScript. Every call is caught, since an exception must not unwind through
//! the verifier.

use wasm_bindgen::prelude::*;

use crate::{base::Digest, gate::Host};

#[wasm_bindgen(typescript_custom_section)]
const HOST: &str = "
export interface Host {
  readLink(path: string): string | undefined;
  fileDigest(path: string): string;
}";

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "Host")]
    pub type JsHost;

    #[wasm_bindgen(method, catch, js_name = readLink)]
    fn link(this: &JsHost, path: &str) -> Result<Option<String>, JsValue>;
    #[wasm_bindgen(method, catch, js_name = fileDigest)]
    fn digest(this: &JsHost, path: &str) -> Result<String, JsValue>;
}

impl Host for JsHost {
    fn read_link(&self, path: &str) -> Result<Option<String>, String> {
        self.link(path).map_err(message)
    }

    fn file_digest(&self, path: &str) -> Result<Digest, String> {
        Ok(self.digest(path).map_err(message)?.parse()?)
    }

    fn can_confine(&self) -> bool {
        false
    }
}

pub(super) fn message(thrown: JsValue) -> String {
    let error = thrown.dyn_ref::<js_sys::Error>();
    error.and_then(|error| error.message().as_string()).unwrap_or_else(|| "the host failed".into())
}
