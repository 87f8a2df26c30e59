//! How the binary runs a tool.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Access, MAX_ENTRIES};
use crate::{
    base::{Digest, Invalid},
    documents::form::at_most,
};

/// A program to start, or an MCP server to ask.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS, schemars::JsonSchema), ts(optional_fields))]
#[non_exhaustive]
pub struct Run {
    /// The program and its arguments. `{name}` stands for that top-level argument.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// Instead of `command`, the MCP server that has the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mcp: Option<Upstream>,
    /// How long a call may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "codegen", ts(as = "Option<f64>"))]
    pub timeout_ms: Option<u64>,
    /// How much a call may print.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "codegen", ts(as = "Option<f64>"))]
    pub max_output_bytes: Option<u64>,
    /// The environment variables that are passed on.
    #[serde(default)]
    pub env: Vec<String>,
    /// The digests of files, such as the program or its script, checked before each start.
    #[serde(default)]
    pub pins: BTreeMap<String, Digest>,
    /// Paths outside the scope that the confined program needs.
    #[serde(default)]
    pub paths: Vec<ExtraPath>,
}

/// A tool of a stdio MCP server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS, schemars::JsonSchema))]
#[non_exhaustive]
pub struct Upstream {
    /// The server's program and arguments. It has no placeholders.
    pub command: Vec<String>,
    /// The environment variables that the server gets.
    #[serde(default)]
    pub env: Vec<String>,
    /// The server's own name for the tool.
    pub tool: String,
    /// The digests of the server's program or entry script.
    #[serde(default)]
    pub pins: BTreeMap<String, Digest>,
    /// The digest of the definition that the server listed when the tool was reviewed.
    pub definition: Digest,
}

/// A path that a confined program may use whatever its capabilities.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS, schemars::JsonSchema))]
pub struct ExtraPath {
    /// A file or folder, absolute or relative to the project's root.
    pub path: String,
    /// What may be done to it.
    pub access: Access,
}

impl Run {
    /// Every pinned file, the upstream server's too.
    pub fn all_pins(&self) -> impl Iterator<Item = (&String, &Digest)> {
        self.pins.iter().chain(self.mcp.iter().flat_map(|upstream| &upstream.pins))
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        match (&self.command, &self.mcp) {
            (Some(command), None) => check_command(command, "/command")?,
            (None, Some(upstream)) => {
                check_command(&upstream.command, "/mcp/command")?;
                check_variables(&upstream.env, "/mcp/env")?;
            }
            _ => return Err(Invalid::at("", "give either \"command\" or \"mcp\"")),
        }
        for (pointer, limit) in
            [("/timeout_ms", self.timeout_ms), ("/max_output_bytes", self.max_output_bytes)]
        {
            if limit == Some(0) {
                return Err(Invalid::at(pointer, "must be above 0; leave it out for the default"));
            }
        }
        at_most(MAX_ENTRIES, &self.paths, "/paths")?;
        check_variables(&self.env, "/env")
    }
}

fn check_command(command: &[String], pointer: &str) -> Result<(), Invalid> {
    if command.first().is_none_or(String::is_empty) {
        return Err(Invalid::at(pointer, "must start with a program"));
    }
    if command.iter().any(|element| element.contains('\0')) {
        return Err(Invalid::at(pointer, "holds a NUL character, which no program can be given"));
    }
    at_most(MAX_ENTRIES, command, pointer)
}

fn check_variables(names: &[String], pointer: &str) -> Result<(), Invalid> {
    match names.iter().position(|name| name.is_empty() || name.contains(['=', '\0'])) {
        Some(index) => Err(Invalid::at(
            format!("{pointer}/{index}"),
            "expected a variable's name alone; its value comes from the caller's environment",
        )),
        None => Ok(()),
    }
}

/// The digest of the parts of a served MCP tool that can steer a model or a client.
pub fn definition_digest(served: &Value) -> Digest {
    let parts = ["name", "title", "description", "inputSchema", "outputSchema", "annotations"];
    let present = |name: &str| Some((name.into(), served.get(name)?.clone()));
    let definition: Map<_, _> =
        parts.into_iter().filter_map(present).filter(|(_, value)| !value.is_null()).collect();
    Digest::of_value(&definition.into())
}
