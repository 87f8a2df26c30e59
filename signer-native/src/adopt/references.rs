//! Fills in `${NAME}` and its kin, as each client would.

use std::{env, path::Path};

use super::{ClientConfig, client::McpClient};
use crate::store::files;

/// Text from a client's file, with its references filled in.
pub(super) struct Filled {
    /// `None` if only the client can fill it in, or a variable is not set here.
    pub(super) value: Option<String>,
    /// It depends on a variable or on an answer, so it may differ for each user.
    pub(super) is_personal: bool,
}

pub(super) fn fill(written: &str, config: &ClientConfig) -> Filled {
    let mut filled = Filled { value: Some(String::new()), is_personal: false };
    let mut rest = written;
    while let Some((before, reference, after)) = next_reference(rest, config.client) {
        let value = place(reference, config.root()).or_else(|| {
            filled.is_personal = true;
            variable(reference, config.client)
        });
        filled.value = filled.value.zip(value).map(|(so_far, value)| so_far + before + &value);
        rest = after;
    }
    filled.value = filled.value.map(|so_far| so_far + rest);
    filled
}

fn next_reference(text: &str, client: McpClient) -> Option<(&str, &str, &str)> {
    if matches!(client, McpClient::ClaudeDesktop | McpClient::Codex) {
        return None;
    }
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    // Past the last closing brace there is none to look for, which keeps the search linear.
    let last_brace = text.rfind('}');
    text.match_indices('$').find_map(|(at, _)| {
        let (before, rest) = (text.get(..at)?, text.get(at + 1..)?);
        let (reference, after) = match rest.strip_prefix('{') {
            Some(inside) if last_brace > Some(at) => inside.split_once('}')?,
            None if client == McpClient::Gemini => {
                rest.split_at(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()))
            }
            _ => return None,
        };
        (!reference.is_empty()).then_some((before, reference, after))
    })
}

/// The references that mean the same for everyone: the project, and the home folder.
fn place(reference: &str, root: &Path) -> Option<String> {
    let name = reference.split(":-").next()?;
    let path = match name.strip_prefix("env:").unwrap_or(name) {
        "workspaceFolder" | "workspaceRoot" | "cwd" | "PWD" | "CLAUDE_PROJECT_DIR" => root.into(),
        "userHome" | "HOME" => env::home_dir()?,
        "workspaceFolderBasename" => files::name(root).into(),
        "pathSeparator" | "/" => "/".into(),
        _ => return None,
    };
    Some(path.to_string_lossy().into())
}

fn variable(reference: &str, client: McpClient) -> Option<String> {
    if matches!(client, McpClient::Cursor | McpClient::VsCode) {
        return env::var(reference.strip_prefix("env:")?).ok();
    }
    let (name, default) = reference.split_once(":-").unzip();
    env::var(name.unwrap_or(reference)).ok().or(default.map(Into::into))
}
