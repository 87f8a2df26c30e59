//! Writes one tool's draft, or brings its manifest up to date.
//!
//! A manifest's member `imported` holds a digest of each part as it last came from upstream. That
//! tells the reviewer's edits from the server's, so only what the server changed is replaced.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use toolstamp_verifier::{
    Digest,
    document::{self, Kind},
    json::MAX_BYTES,
    manifest::{Manifest, definition_digest},
    review::{self, Change},
};

use super::{
    Server,
    definition::{Definition, MEMBERS, invisible_text},
    proposal::{Proposal, Setting, is_hosted},
    untargeted,
};
use crate::{files, project::Project};

pub(crate) struct Importer<'a> {
    project: &'a Project,
    prefix: String,
    agents: &'a [String],
    server: Option<&'a Server>,
    setting: Setting,
}

pub(crate) struct Imported {
    pub(crate) manifest: Manifest,
    pub(crate) state: State,
    pub(crate) changes: Vec<Change>,
    /// What needs a person's eye.
    pub(crate) notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    New,
    Changed,
    Unchanged,
}

type Members = Map<String, Value>;

impl<'a> Importer<'a> {
    pub(crate) fn new(
        project: &'a Project,
        prefix: &str,
        agents: &'a [String],
        server: Option<&'a Server>,
        tools: &[Value],
    ) -> Self {
        let mut definitions = tools.iter().filter_map(|tool| Definition::read(tool).ok());
        let setting = Setting {
            hosted: definitions.any(|definition| is_hosted(&definition.members)),
            given_folders: server.is_some_and(|server| server.is_given_folders),
        };
        Self { project, prefix: format!("{prefix}__"), agents, server, setting }
    }

    /// Adds the tool's name to `names`, which holds those of the tools before it.
    pub(crate) fn import(&self, tool: &Value, names: &mut BTreeSet<String>) -> Result<Imported> {
        let definition = Definition::read(tool)?;
        let legal = |c: char| if c.is_ascii_alphanumeric() || "_.-".contains(c) { c } else { '_' };
        let name = self.prefix.clone() + &definition.name.chars().map(legal).collect::<String>();
        ensure!(names.insert(name.clone()), "another tool is also called {name}");
        let (draft, mut notes) = self.draft(&name, &definition, tool);
        Manifest::parse(&draft.clone().into())?;

        let path = self.project.manifest_file(&name);
        let old =
            files::read_if_present(&path)?.map(|bytes| files::parse(&path, &bytes)).transpose()?;
        let new = match &old {
            Some(old) => {
                notes.clear();
                merged(
                    old.as_object().context("its manifest is no JSON object")?,
                    &draft,
                    &mut notes,
                )
            }
            None => draft,
        };
        let mut new = Value::Object(new);
        let manifest = Manifest::parse(&new)?;
        if old.as_ref() == Some(&new) {
            return Ok(Imported { manifest, state: State::Unchanged, changes: Vec::new(), notes });
        }
        if let Some(members) = new.as_object_mut() {
            members.retain(|member, _| {
                !matches!(member.as_str(), "signer" | "signed_at" | "signature")
            });
        }
        document::validate(&new)?;
        let text = format!("{new:#}\n");
        ensure!(text.len() < MAX_BYTES, "its manifest would be over the limit of 8 MiB");
        files::create_folder(&self.project.manifests_dir())?;
        files::write_atomically(&path, text.as_bytes(), 0o666)?;

        notes.extend(definition.adjustments);
        notes.extend(invisible_text(&new).into_iter().map(|(at, detail)| format!("{at} {detail}")));
        let Some(old) = old else {
            return Ok(Imported { manifest, state: State::New, changes: Vec::new(), notes });
        };
        notes.extend(
            untargeted(&manifest).iter().map(|argument| format!("{argument} has no target")),
        );
        let mut changes = review::diff(Some(&old), Some(&new));
        changes.retain(|change| {
            !change.pointer.starts_with("/imported") && change.pointer != "/signer"
        });
        Ok(Imported { manifest, state: State::Changed, changes, notes })
    }

    /// The manifests under this prefix that are not among these names.
    pub(crate) fn unlisted(&self, names: &BTreeSet<String>) -> Result<Vec<String>> {
        let mut known = self.project.tool_names()?;
        known.retain(|name| name.starts_with(&self.prefix) && !names.contains(name));
        Ok(known)
    }

    fn draft(&self, name: &str, definition: &Definition, served: &Value) -> (Members, Vec<String>) {
        let proposal = Proposal::new(&definition.name, &definition.members, self.setting);
        let mut draft = Members::new();
        let mut set = |member: &str, value: Value| draft.insert(member.into(), value);
        set("kind", Kind::Manifest.as_str().into());
        set("name", name.into());
        set("risk_tier", json!(proposal.tier));
        set("capabilities", json!(proposal.capabilities));
        set("allowed_agents", json!(self.agents));
        set("targets", json!(proposal.targets));
        for (member, value) in &definition.members {
            set(member, value.clone());
        }
        let mut imported = digests(&definition.members);
        if let Some(server) = self.server {
            set("run", server.run(&definition.name, definition_digest(served)));
            imported.insert("server".into(), json!(Digest::of_value(&server.identity())));
        }
        set("imported", imported.into());
        (draft, proposal.notes)
    }
}

fn digests(members: &Members) -> Members {
    members.iter().map(|(member, value)| (member.clone(), json!(Digest::of_value(value)))).collect()
}

/// The old manifest, with the parts that changed upstream taken from the draft.
fn merged(old: &Members, draft: &Members, notes: &mut Vec<String>) -> Members {
    let last = |members: &Members, part: &str| members.get("imported")?.get(part).cloned();
    let mut new = old.clone();
    for (member, _) in MEMBERS.into_iter().filter(|(part, _)| last(old, part) != last(draft, part))
    {
        let current = old.get(member).map(|value| json!(Digest::of_value(value)));
        match draft.get(member) {
            upstream if current != last(old, member) => notes.push(format!(
                "you had edited its {member}, which is kept; upstream's is now {}",
                upstream.unwrap_or(&Value::Null)
            )),
            Some(value) => drop(new.insert(member.into(), value.clone())),
            None => drop(new.shift_remove(member)),
        }
    }
    let mut imported = draft.get("imported").cloned().unwrap_or_default();
    match (new.get_mut("run"), draft.get("run")) {
        (Some(run), Some(proposed)) => {
            merge_run(run, proposed, last(old, "server") != last(draft, "server"))
        }
        (None, Some(proposed)) => drop(new.insert("run".into(), proposed.clone())),
        (_, None) => {
            let server = last(old, "server").map(|digest| ("server".to_owned(), digest));
            imported.as_object_mut().map(|parts| parts.extend(server));
        }
    }
    new.insert("imported".into(), imported);
    new
}

/// The reviewer's limits stay. So do their paths, pins and variables, beside the new ones.
fn merge_run(run: &mut Value, proposed: &Value, server_changed: bool) {
    let parts: &[&str] = match server_changed {
        true => &["/mcp/definition", "/mcp/command", "/mcp/pins", "/mcp/env", "/paths"],
        false => &["/mcp/definition"],
    };
    let same_command = run.pointer("/mcp/command") == proposed.pointer("/mcp/command");
    for part in parts {
        match (run.pointer_mut(part), proposed.pointer(part)) {
            (Some(Value::Array(old)), Some(Value::Array(new))) if *part != "/mcp/command" => {
                let added: Vec<_> = new.iter().filter(|one| !old.contains(one)).cloned().collect();
                old.extend(added);
            }
            (Some(Value::Object(old)), Some(Value::Object(new))) if same_command => {
                old.extend(new.clone())
            }
            (Some(old), Some(new)) => old.clone_from(new),
            _ => {}
        }
    }
}
