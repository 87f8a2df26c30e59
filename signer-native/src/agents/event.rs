//! What a client tells a hook. The three clients' events have one shape.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use crate::mcp::well_formed;
use toolstamp_verifier::{
    Digest,
    documents::record::{Outcome, Status},
    json::canonical,
};

#[derive(Deserialize)]
pub(crate) struct Event {
    hook_event_name: String,
    pub(crate) session_id: String,
    pub(crate) cwd: PathBuf,
    pub(crate) transcript_path: Option<PathBuf>,
    /// Set in a subagent, whose prompts a model wrote.
    pub(super) agent_id: Option<String>,
    timestamp: Option<Value>,
    /// Why a session starts.
    source: Option<Value>,
    #[serde(default)]
    pub(crate) tool_name: String,
    #[serde(default)]
    pub(crate) tool_input: Map<String, Value>,
    pub(crate) tool_use_id: Option<String>,
    #[serde(default)]
    pub(super) prompt: String,
    /// Left unread, so that nothing in a result can cost its call the outcome.
    tool_response: Option<Box<RawValue>>,
    #[serde(default)]
    is_interrupt: bool,
    /// Claude Code's name for an MCP server.
    mcp_server: Option<Value>,
    /// Gemini CLI's names for an MCP server and its tool.
    mcp_context: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    BeforeTool,
    AfterTool,
    Prompt,
    Other,
}

impl Event {
    /// The event after a tool holds its whole output, such as an image.
    pub(crate) const MAX_BYTES: u64 = 64 << 20;

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let text = well_formed(&String::from_utf8_lossy(bytes));
        serde_json::from_str(&text).context("standard input is no hook event of up to 64 MiB")
    }

    pub(crate) fn moment(&self) -> Moment {
        match self.hook_event_name.as_str() {
            "PreToolUse" | "BeforeTool" => Moment::BeforeTool,
            "PostToolUse" | "PostToolUseFailure" | "AfterTool" => Moment::AfterTool,
            "UserPromptSubmit" | "BeforeAgent" => Moment::Prompt,
            _ => Moment::Other,
        }
    }

    pub(crate) fn starts_a_fork(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source == "fork")
    }

    pub(crate) fn text(&self, argument: &str) -> Option<&str> {
        self.tool_input.get(argument)?.as_str()
    }

    /// Whether the client reports a shell's call as done while its command runs on.
    pub(crate) fn is_background(&self) -> bool {
        let is_set = |name: &str| self.tool_input.get(name) == Some(&Value::Bool(true));
        is_set("run_in_background") || is_set("is_background")
    }

    /// The MCP server of the tool, where the client says.
    pub(crate) fn server(&self) -> Option<&str> {
        let named = self.mcp_server.as_ref().and_then(|server| server.get("name"));
        named.or_else(|| self.mcp_context.as_ref()?.get("server_name"))?.as_str()
    }

    /// That server's name for the tool, where the client says.
    pub(crate) fn served_name(&self) -> Option<&str> {
        self.mcp_context.as_ref()?.get("tool_name")?.as_str()
    }

    /// The same before and after a call. Gemini CLI gives a call no id, so the texts of its input
    /// stand in; it changes the numbers as it runs.
    pub(crate) fn key(&self, input: &Map<String, Value>) -> Digest {
        let mut texts = input.clone();
        texts.retain(|_, value| value.is_string());
        let call = self.tool_use_id.as_ref().map_or_else(|| json!(texts), |id| json!(id));
        Digest::of_bytes(canonical(&json!([self.session_id, self.tool_name, call])).as_bytes())
    }

    /// The same for each hook that is given this event, with this input. A client may reorder it
    /// between two hooks.
    pub(crate) fn identity(&self, input: &Map<String, Value>) -> Digest {
        let Self { hook_event_name, session_id, tool_name, tool_use_id, prompt, timestamp, .. } =
            self;
        let all =
            json!([hook_event_name, session_id, tool_name, tool_use_id, prompt, timestamp, input]);
        Digest::of_value(&all)
    }

    pub(crate) fn outcome(&self) -> Outcome {
        let text = self.tool_response.as_deref().map(RawValue::get);
        let response: Option<Value> = text.and_then(|text| serde_json::from_str(text).ok());
        let error = response.as_ref().and_then(|response| response.get("error"));
        let has_failed = self.hook_event_name == "PostToolUseFailure"
            || error.is_some_and(|error| !error.is_null());
        let status = match (self.is_interrupt, has_failed) {
            (true, _) => Status::Cancelled,
            (false, true) => Status::Failed,
            (false, false) => Status::Ok,
        };
        let output = response.as_ref().map(Digest::of_value);
        let output = output.or(text.map(|text| Digest::of_bytes(text.as_bytes())));
        Outcome { output, ..Outcome::of(status) }
    }
}
