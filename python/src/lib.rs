//! What Python can call. Bytes come in and JSON text goes out; nothing is decided here.

mod project;

use std::fmt::Display;

use pyo3::{create_exception, exceptions::PyException, prelude::*};
use serde::Serialize;
use toolstamp_verifier::{TrustStore, documents::manifest::shown_input, json};

create_exception!(toolstamp, ToolstampError, PyException, "The gate could not do what was asked.");

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::{
        ToolstampError, Verifier, canonical_result, canonicalize,
        project::{Call, Project, Request},
        shown_schema,
    };

    #[pymodule_export]
    const MAX_BYTES: usize = super::json::MAX_BYTES;
    #[pymodule_export]
    const LOOK_INTERVAL_MS: u64 = toolstamp_verifier::project::Waiting::INTERVAL_MS;
}

/// The RFC 8785 text of JSON text.
#[pyfunction]
fn canonicalize(text: &[u8]) -> PyResult<String> {
    json::canonicalize(text).map_err(failure)
}

/// The same for a tool's result, in which a 64-bit integer keeps its digits.
#[pyfunction]
fn canonical_result(text: &[u8]) -> PyResult<String> {
    Ok(json::canonical(&json::read_result(text).map_err(failure)?))
}

/// A manifest's `input_schema` as a model provider is shown it.
#[pyfunction]
fn shown_schema(schema: &[u8]) -> PyResult<String> {
    to_json(&shown_input(&json::read_any_number(schema).map_err(failure)?))
}

/// A trust store.
#[pyclass(frozen)]
struct Verifier(TrustStore);

#[pymethods]
impl Verifier {
    #[new]
    fn new(files: Vec<(String, Vec<u8>)>) -> PyResult<Self> {
        TrustStore::from_files(&files).map(Self).map_err(failure)
    }

    fn verify(&self, py: Python<'_>, document: &[u8]) -> PyResult<String> {
        to_json(&py.detach(|| self.0.verify(document)))
    }
}

fn to_json(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(failure)
}

fn failure(cause: impl Display) -> PyErr {
    ToolstampError::new_err(cause.to_string())
}
