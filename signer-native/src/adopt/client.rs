//! The MCP clients, and where each keeps its servers.

use std::{
    env, fmt,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    agents::{Client, folders},
    store::{files, home},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum McpClient {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    Gemini,
    VsCode,
}

const IN_A_PROJECT: [&str; 5] = [
    ".mcp.json",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".codex/config.toml",
    ".gemini/settings.json",
];

impl McpClient {
    /// Any other file with `mcpServers` is read as Claude Code's, whose format others have taken.
    pub(super) fn of(path: &Path, content: &Value) -> Self {
        let is_in = |folder| path.parent().is_some_and(|parent| parent.ends_with(folder));
        match () {
            () if is_toml(path) => Self::Codex,
            () if is_in(".cursor") => Self::Cursor,
            () if is_in(".gemini") => Self::Gemini,
            () if files::name(path) == "claude_desktop_config.json" => Self::ClaudeDesktop,
            () if content.get("mcpServers").is_some() => Self::ClaudeCode,
            () if content.get("servers").or(content.pointer("/mcp/servers")).is_some() => {
                Self::VsCode
            }
            () => Self::ClaudeCode,
        }
    }

    /// The members that lead to its servers.
    pub(super) fn table(self, content: &Value, root: &Path) -> Vec<String> {
        let root = root.to_string_lossy();
        let own = content.get("projects").and_then(|all| all.get(&*root)?.get("mcpServers"));
        let has_own = own.and_then(Value::as_object).is_some_and(|servers| !servers.is_empty());
        let steps: &[&str] = match self {
            Self::Codex => &["mcp_servers"],
            Self::VsCode if content.get("servers").is_none() => &["mcp", "servers"],
            Self::VsCode => &["servers"],
            Self::ClaudeCode if has_own => &["projects", &root, "mcpServers"],
            _ => &["mcpServers"],
        };
        steps.iter().map(|&step| step.into()).collect()
    }
}

impl fmt::Display for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ClaudeCode => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Codex => "Codex",
            Self::Cursor => "Cursor",
            Self::Gemini => "Gemini CLI",
            Self::VsCode => "VS Code",
        })
    }
}

pub(super) fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// The clients' files that this project has.
pub(super) fn project_files(root: &Path) -> Vec<PathBuf> {
    IN_A_PROJECT.iter().map(|file| root.join(file)).filter(|path| path.exists()).collect()
}

/// The clients' files that hold for all of this user's projects.
pub(super) fn user_files() -> Vec<PathBuf> {
    let Some(home) = env::home_dir() else { return Vec::new() };
    let own = |client, file| Some(folders::settings(client)?.join(file));
    let found = [
        own(Client::Codex, "config.toml"),
        folders::claude_state(),
        Some(home.join(".cursor/mcp.json")),
        own(Client::Gemini, "settings.json"),
    ];
    let mut found: Vec<_> = found.into_iter().flatten().collect();
    for settings in home::settings().into_iter().chain([home.join("Library/Application Support")]) {
        let apps = ["Claude/claude_desktop_config.json", "Code/User/mcp.json"];
        found.extend(apps.map(|file| settings.join(file)));
    }
    found.retain(|path| path.exists());
    found
}
