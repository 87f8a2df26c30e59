//! What holds for the built-in tools of coding agents, whose manifests are named `CLIENT__Tool`.

use serde_json::json;

use super::{Gatekeeper, Layout, Request, Store};
use crate::{
    base::{json, shell::simple_commands},
    documents::manifest::Manifest,
};

/// The manifests of the agents' shells.
const SHELL_TOOLS: [&str; 3] = ["claude__Bash", "codex__Bash", "gemini__run_shell_command"];

/// Where the agents find hooks and servers, in a project and in the home folder.
const PROJECT_SETTINGS: [&str; 4] = [".claude", ".codex", ".gemini", ".mcp.json"];
const USER_SETTINGS: [&str; 5] = [
    ".claude.json",
    ".claude/settings.json",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".gemini/settings.json",
];

const PREFIXES: [&str; 3] = ["claude__", "codex__", "gemini__"];

/// Whether this is the manifest of a coding agent's own tool, which no gateway should offer.
pub fn is_built_in(manifest: &Manifest) -> bool {
    let is_named_so = PREFIXES.iter().any(|prefix| manifest.name.starts_with(prefix));
    SHELL_TOOLS.contains(&manifest.name.as_str()) || (is_named_so && manifest.run.is_none())
}

/// Whether a project with these manifests, which are sorted, gates a coding agent.
pub(super) fn has_agent(names: &[String]) -> bool {
    PREFIXES.into_iter().any(|prefix| {
        let first = names.get(names.partition_point(|name| name.as_str() < prefix));
        first.is_some_and(|name| name.starts_with(prefix))
    })
}

/// What no tool of such a project may write, since that would switch the gate off.
pub(super) fn settings(layout: &Layout) -> impl Iterator<Item = String> {
    let own = layout.home.iter().flat_map(|home| USER_SETTINGS.map(|at| format!("{home}/{at}")));
    PROJECT_SETTINGS.into_iter().map(String::from).chain(own)
}

/// Gives a shell's call the argument `commands`, whatever its caller put there.
pub(super) fn with_commands(mut request: Request) -> Request {
    if SHELL_TOOLS.contains(&request.tool.as_str())
        && let Ok(mut arguments) = json::read_arguments(&request.arguments)
        && let Some(members) = arguments.as_object_mut()
    {
        let line = members.get("command").and_then(|line| line.as_str());
        let commands = json!(line.map(simple_commands));
        members.insert("commands".into(), commands);
        request.arguments = arguments.to_string().into();
    }
    request
}

impl<S: Store> Gatekeeper<S> {
    /// Tells of an absolute path with no link in it whether this tool may read it, for a search
    /// that must leave out the rest. `None` if the tool cannot be called at all.
    pub fn readable(&mut self, tool: &str) -> Option<impl Fn(&str) -> bool + use<S>> {
        self.refresh(tool);
        Some(self.loader.gate.reach(tool, &self.host(None, Ok(None)))?.readable())
    }
}
