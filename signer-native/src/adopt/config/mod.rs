//! A client's file: its servers, and edits that leave its comments and layout alone.

mod jsonc;
mod toml;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use toolstamp_verifier::json::MAX_BYTES;

use super::client::{self, McpClient};
use crate::store::files;

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(crate) struct ClientConfig {
    /// Absolute, with no link among its folders.
    pub(crate) path: PathBuf,
    pub(crate) client: McpClient,
    /// Each entry by its name, in the file's order.
    pub(crate) servers: Map<String, Value>,
    pub(super) content: Value,
    pub(super) text: String,
    root: PathBuf,
    table: Vec<String>,
}

/// Gives the entry of this name a value, or takes it out.
pub(super) type Edit<'a> = (&'a str, Option<&'a Value>);

impl ClientConfig {
    /// The project's files that name a server, and those of these others that do.
    pub(crate) fn of_project(
        root: &Path,
        others: impl Iterator<Item = PathBuf>,
    ) -> Vec<Result<Self>> {
        let mut paths = client::project_files(root);
        let more: Vec<_> = others.filter(|path| path.exists() && !paths.contains(path)).collect();
        paths.extend(more);
        Self::read_all(paths, root)
    }

    /// The user's files that name a server.
    pub(crate) fn of_user(root: &Path) -> Vec<Result<Self>> {
        Self::read_all(client::user_files(), root)
    }

    pub(crate) fn read(path: &Path, root: &Path) -> Result<Self> {
        let bytes = files::read(path)?;
        let read = || {
            ensure!(bytes.len() <= MAX_BYTES, "it is over the limit of 8 MiB");
            let text = String::from_utf8(bytes).ok().context("it is not UTF-8; save it as that")?;
            Self::parse(&Self::place(path)?, text, root)
        };
        read().with_context(|| path.display().to_string())
    }

    /// One spelling for a file. Its own name stays, since that tells whose it is.
    pub(crate) fn place(path: &Path) -> Result<PathBuf> {
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).context("it is no file")?;
        Ok(fs::canonicalize(folder)?.join(name))
    }

    /// The path from the project's root, if the file is the project's own.
    pub(crate) fn in_project(&self) -> Option<&Path> {
        self.path.strip_prefix(&self.root).ok()
    }

    /// The path as messages give it.
    pub(crate) fn shown(&self) -> String {
        files::shown(self.in_project().unwrap_or(&self.path))
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// The same file with other text.
    pub(super) fn with_text(&self, text: String) -> Result<Self> {
        Self::parse(&self.path, text, &self.root)
    }

    /// The text after these edits. It is read back, so that no slip of an edit reaches the file.
    pub(super) fn edited(&self, edits: &[Edit<'_>]) -> Result<String> {
        let body = self.text.trim_start_matches(BYTE_ORDER_MARK);
        let edit = if client::is_toml(&self.path) { toml::edit } else { jsonc::edit };
        let mark = self.text.strip_suffix(body).unwrap_or_default();
        let text = format!("{mark}{}", edit(body, &self.table, edits)?);
        let mut expected = self.servers.clone();
        for (name, value) in edits {
            match value {
                Some(value) => expected.insert((*name).into(), (*value).clone()),
                None => expected.shift_remove(*name),
            };
        }
        ensure!(
            servers(&self.with_text(text.clone())?.content, &self.table)? == expected,
            "{} names a server twice; remove one of the two",
            self.shown()
        );
        Ok(text)
    }

    fn read_all(paths: Vec<PathBuf>, root: &Path) -> Vec<Result<Self>> {
        let all = paths.iter().map(|path| Self::read(path, root));
        all.filter(|read| !read.as_ref().is_ok_and(|config| config.servers.is_empty())).collect()
    }

    fn parse(path: &Path, text: String, root: &Path) -> Result<Self> {
        let content = read_settings(path, &text)?;
        let client = McpClient::of(path, &content);
        let table = client.table(&content, root);
        let servers = servers(&content, &table)?;
        Ok(Self { path: path.into(), client, servers, content, text, root: root.into(), table })
    }
}

/// The content of a client's file of any kind.
pub(super) fn read_settings(path: &Path, text: &str) -> Result<Value> {
    let body = text.trim_start_matches(BYTE_ORDER_MARK);
    if client::is_toml(path) { toml::read(body) } else { jsonc::read(body) }
}

/// The text of a client's file with one setting changed or removed, at the top or in a table.
pub(super) fn set(
    path: &Path,
    text: &str,
    table: Option<&str>,
    name: &str,
    value: Option<&Value>,
) -> Result<String> {
    let body = text.trim_start_matches(BYTE_ORDER_MARK);
    let mark = text.strip_suffix(body).unwrap_or_default();
    let (is_toml, steps) = (client::is_toml(path), Vec::from_iter(table.map(String::from)));
    let edit = if is_toml { toml::edit } else { jsonc::edit };
    let body = if body.trim().is_empty() && !is_toml { "{}\n" } else { body };
    let mut edited = edit(body, &steps, &[(name, value)])?;
    let left = read_settings(path, &edited)?;
    if let Some(table) = table.filter(|table| left.get(table) == Some(&Value::Object(Map::new()))) {
        edited = edit(&edited, &[], &[(table, None)])?;
    }
    Ok(format!("{mark}{edited}"))
}

fn servers(content: &Value, table: &[String]) -> Result<Map<String, Value>> {
    match table.iter().try_fold(content, |value, step| value.get(step)) {
        Some(Value::Object(servers)) => Ok(servers.clone()),
        None | Some(Value::Null) => Ok(Map::new()),
        Some(_) => anyhow::bail!("{} must hold each server under its name", table.join(".")),
    }
}
