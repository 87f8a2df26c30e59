//! The pins of the skills and instruction files that steer an agent.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Kind,
    form::{self, at_most, signed_document},
};
use crate::base::{Digest, Invalid};

/// Each is looked at before a coding agent's every call.
const MAX_PATHS: usize = 2000;

signed_document! {
    /// Some places of a project, and every file that they held when they were reviewed.
    pub struct Instructions {
        /// Files and folders, from the root. Where nothing is, nothing may come.
        pub paths: Vec<String>,
        /// The digest of each file, with CRLF in a text read as LF.
        pub files: BTreeMap<String, Digest>,
    }
}

impl Instructions {
    /// Reads the pins without verifying them.
    pub fn parse(document: &Value) -> Result<Self, Invalid> {
        let pins: Self = form::parse(document, Kind::Instructions, &[&[]])?;
        at_most(MAX_PATHS, &pins.paths, "/paths")?;
        let leaves = |path: &String| path.split('/').any(|step| matches!(step, "" | "." | ".."));
        if let Some(index) = pins.paths.iter().position(leaves) {
            let problem = "expected a path below the project's root, such as \"docs/AGENTS.md\"";
            return Err(Invalid::at(format!("/paths/{index}"), problem));
        }
        Ok(pins)
    }

    /// The pins of these files, ready to be signed.
    pub fn draft(paths: &[String], files: &BTreeMap<String, Digest>) -> Value {
        json!({"kind": Kind::Instructions.as_str(), "paths": paths, "files": files})
    }
}
