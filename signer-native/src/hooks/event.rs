//! What a client tells a hook. The three clients' events have one shape.

use std::{io::Read, path::PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use toolstamp_verifier::{
    Digest,
    documents::record::{Outcome, Status},
    json::canonical,
};

/// The event after a tool holds its whole output, such as an image.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Deserialize)]
pub(crate) struct Event {
    pub(super) hook_event_name: String,
    pub(super) session_id: String,
    pub(super) cwd: PathBuf,
    #[serde(default)]
    pub(super) tool_name: String,
    #[serde(default)]
    pub(super) tool_input: Map<String, Value>,
    pub(super) tool_use_id: Option<String>,
    #[serde(default)]
    pub(super) prompt: String,
    tool_response: Option<Value>,
    #[serde(default)]
    is_interrupt: bool,
    /// Gemini CLI's names for an MCP server and its tool, which its `tool_name` runs together.
    mcp_context: Option<Value>,
}

impl Event {
    pub(crate) fn read(input: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        input.take(MAX_BYTES).read_to_end(&mut bytes)?;
        serde_json::from_slice(&bytes).context("standard input is no hook event of up to 64 MiB")
    }

    pub(super) fn text(&self, argument: &str) -> Option<&str> {
        self.tool_input.get(argument)?.as_str()
    }

    /// The gateway's name for the tool, if the call goes there. The gateway then decides it.
    pub(super) fn served_tool(&self) -> Option<&str> {
        let (server, tool) = match &self.mcp_context {
            Some(names) => (names.get("server_name")?.as_str()?, names.get("tool_name")?.as_str()?),
            None => self.tool_name.strip_prefix("mcp__")?.split_once("__")?,
        };
        (server == "toolstamp").then_some(tool)
    }

    /// The same before and after a call. Gemini CLI gives a call no id, so the texts of its input
    /// stand in; it changes the numbers as it runs.
    pub(super) fn key(&self, input: &Map<String, Value>) -> String {
        let mut texts = input.clone();
        texts.retain(|_, value| value.is_string());
        let call = self.tool_use_id.as_ref().map_or_else(|| json!(texts), |id| json!(id));
        canonical(&json!([self.session_id, self.tool_name, call]))
    }

    pub(super) fn outcome(&self) -> Outcome {
        let error = self.tool_response.as_ref().and_then(|response| response.get("error"));
        let has_failed = self.hook_event_name == "PostToolUseFailure"
            || error.is_some_and(|error| !error.is_null());
        let status = match (self.is_interrupt, has_failed) {
            (true, _) => Status::Cancelled,
            (false, true) => Status::Failed,
            (false, false) => Status::Ok,
        };
        Outcome { output: self.tool_response.as_ref().map(Digest::of_value), ..Outcome::of(status) }
    }
}
