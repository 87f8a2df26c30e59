//! A first policy and scope, fit for coding: the project can be changed, but not its secrets, nor
//! the files through which a change would run outside the gate.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde_json::{Value, json};
use toolstamp_verifier::{
    documents::manifest::{Manifest, TargetKind},
    review::RUN_BY_OTHERS,
};

use crate::store::git;

pub(crate) fn coding_policy(agent: &str, stops_leaks: bool) -> Result<String> {
    let text = include_str!("policy.json").replace("\"dev\"", &json!(agent).to_string());
    if !stops_leaks {
        return Ok(text);
    }
    let mut policy: serde_json::Value = serde_json::from_str(&text)?;
    if let Some(rules) = policy.get_mut("rules").and_then(serde_json::Value::as_array_mut) {
        rules.append(&mut serde_json::from_str(include_str!("no-leak.json"))?);
    }
    Ok(format!("{policy:#}\n"))
}

/// Hosts and repositories are allowed only if one of these tools has a use for them.
pub(crate) fn coding_scope(
    root: &Path,
    tools: &[Manifest],
    secret_files: &BTreeSet<PathBuf>,
) -> Result<String> {
    let mut scope: Value = serde_json::from_str(include_str!("scope.json"))?;
    let mut add = |list: &str, entry: Value| {
        if let Some(entries) = scope.get_mut(list).and_then(Value::as_array_mut) {
            let path = entry.get("path");
            entries.retain(|old| path.is_none() || old.get("path") != path);
            entries.push(entry);
        }
    };
    let targets = |kind| tools.iter().flat_map(|tool| &tool.targets).any(|one| one.kind == kind);
    let mut capabilities = tools.iter().flat_map(|tool| &tool.capabilities);
    if capabilities.any(|name| name.starts_with("net"))
        || targets(TargetKind::Url)
        || targets(TargetKind::Host)
    {
        add("allow", json!({"host": "*"}));
    }
    if targets(TargetKind::Name) {
        repositories(root).iter().for_each(|name| add("allow", json!({"name": name})));
    }
    for path in RUN_BY_OTHERS {
        add("deny", json!({"path": path, "access": "write"}));
    }
    for file in secret_files.iter().filter_map(|file| file.strip_prefix(root).ok()) {
        add("deny", json!({"path": file.to_string_lossy()}));
    }
    Ok(format!("{scope:#}\n"))
}

/// The `owner/name` of each of the project's remotes.
fn repositories(root: &Path) -> BTreeSet<String> {
    let remotes = git::output(root, &["remote", "-v"]).unwrap_or_default();
    let name = |line: &str| {
        let address = line.split_whitespace().nth(1).filter(|address| address.contains(':'))?;
        let mut parts = address.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
        let (name, owner) = (parts.next()?, parts.next()?);
        (!owner.contains('@')).then(|| format!("{owner}/{name}"))
    };
    String::from_utf8_lossy(&remotes).lines().filter_map(name).collect()
}
