//! Turns a built-in tool's input into the arguments that its manifest judges.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::{Client, Event, Work};

/// What stands before each path of a patch.
const PATCH_HEADINGS: [&str; 4] =
    ["*** Add File:", "*** Delete File:", "*** Update File:", "*** Move to:"];

pub(crate) fn arguments(client: Client, event: &Event) -> Result<Map<String, Value>> {
    let mut arguments = event.tool_input.clone();
    let placed = |path: &str| absolute(client, &event.cwd, path);
    let (name, value) = match client.work(&event.tool_name) {
        Work::Read(name) | Work::Write(name) => match event.text(name) {
            Some(path) => (name, json!(placed(path)?)),
            None => return Ok(arguments),
        },
        Work::List(name) | Work::Search(name) => {
            (name, json!(placed(event.text(name).unwrap_or_default())?))
        }
        Work::Patch => {
            let lines = event.text("command").unwrap_or_default().lines();
            let paths = lines.filter_map(|line| {
                PATCH_HEADINGS.iter().find_map(|heading| line.trim().strip_prefix(heading))
            });
            // Only the first space is the heading's. The gate refuses a path that starts with more.
            let paths = paths.map(|path| placed(path.strip_prefix(' ').unwrap_or(path)));
            ("paths", json!(paths.collect::<Result<Vec<_>>>()?))
        }
        Work::Fetch(name) => {
            let text = event.text(name).unwrap_or_default();
            let mut urls: Vec<_> = match client {
                Client::Gemini => text.split_whitespace().filter(|w| w.contains("://")).collect(),
                _ => Vec::new(),
            };
            urls.extend(event.text("url"));
            ("urls", json!(urls))
        }
        Work::Shell => {
            let command = event.text("command").context("the call has no command")?;
            // Codex applies such a patch itself, from a directory that no event names.
            let is_patch = command.contains("*** Begin Patch")
                && ["apply_patch", "applypatch"].iter().any(|name| command.contains(name));
            ensure!(
                client != Client::Codex || !is_patch,
                "a patch cannot be judged inside a shell command; use the apply_patch tool"
            );
            // The folder that the shell works within is the manifest's to say.
            arguments.remove("within");
            return Ok(arguments);
        }
        _ => return Ok(arguments),
    };
    arguments.insert(name.into(), value);
    Ok(arguments)
}

/// A client starts a path at its working directory, and the gate at the project's root. A spelling
/// that a client would expand is left for the gate to refuse.
fn absolute(client: Client, cwd: &Path, path: &str) -> Result<String> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    ensure!(
        client != Client::Gemini || !path.split('%').skip(1).any(is_escape),
        "Gemini CLI would decode the % in this path; write the characters themselves"
    );
    if path.starts_with(['~', '/']) || path.starts_with("file:") || path.trim() != path {
        return Ok(path.into());
    }
    let path = if path.is_empty() { cwd.into() } else { cwd.join(path) };
    Ok(path.to_str().context("the working directory is not UTF-8")?.into())
}
