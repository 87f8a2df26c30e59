//! Writes one tool's draft, or brings its manifest up to date.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use toolstamp_verifier::{
    documents::{
        self, Kind,
        manifest::{Endpoint, Manifest, definition_digest},
    },
    json::MAX_BYTES,
    review::{
        self, Change,
        definition::{Definition, invisible_text},
    },
};

use super::{
    extras::Extra,
    merge, names,
    proposal::{Proposal, Setting, is_hosted},
    remote,
    server::ServerDraft,
    sharing::Sharing,
    untargeted,
};
use crate::{
    mcp::remote::Mirrors,
    store::{files, project::Project},
};

pub(super) struct Importer<'a> {
    project: &'a Project,
    prefix: String,
    /// Each manifest's name, by the source's own.
    names: BTreeMap<String, String>,
    agents: &'a [String],
    server: Option<&'a ServerDraft>,
    endpoint: Option<Endpoint>,
    setting: Setting,
    sharing: Sharing,
    is_python: bool,
    /// Whether the definitions came from a module, and so hold its pins.
    is_code: bool,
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

impl<'a> Importer<'a> {
    pub(super) fn new(
        project: &'a Project,
        prefix: &str,
        agents: &'a [String],
        server: Option<&'a ServerDraft>,
        tools: &[Value],
    ) -> Self {
        let definitions: Vec<_> = tools.iter().filter_map(|t| Definition::read(t).ok()).collect();
        let setting = Setting {
            hosted: definitions.iter().any(|definition| is_hosted(&definition.members)),
            given_folders: server.is_some_and(|server| server.needs.is_given_folders),
            local: server.is_some_and(|server| server.needs.is_local),
        };
        let sharing = server.map_or_else(Sharing::default, |server| {
            Sharing::of(&definitions, setting, server.needs.stores_in_root)
        });
        let names = names::choose(project, prefix, &definitions);
        Self {
            project,
            prefix: format!("{prefix}__"),
            names,
            agents,
            server,
            endpoint: None,
            setting,
            sharing,
            is_python: false,
            is_code: false,
        }
    }

    /// For the tools of a remote server, whose paths are its own and not this machine's.
    pub(super) fn at(mut self, endpoint: Option<Endpoint>) -> Self {
        self.setting.hosted |= endpoint.is_some();
        Self { endpoint, ..self }
    }

    /// For tools of which it is known how they were written.
    pub(super) fn written(self, is_python: bool, is_code: bool) -> Self {
        Self { is_python, is_code, ..self }
    }

    /// What a reviewer should know of the drafts as a whole.
    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let data = self.server.and_then(|server| server.data_folder(self.sharing.keeps_state));
        let data = data.map(|folder| format!("it may keep data in {}", folder.display()));
        self.sharing.note.clone().into_iter().chain(data)
    }

    /// Whether the tool's manifest would have one of these names.
    pub(super) fn is_among(&self, tool: &str, names: &BTreeSet<String>) -> bool {
        self.names.get(tool).is_some_and(|name| names.contains(name))
    }

    /// Adds the tool's name to `names`, which holds those of the tools before it.
    pub(super) fn import(&self, tool: &Value, names: &mut BTreeSet<String>) -> Result<Imported> {
        let definition = Definition::read_from(tool, self.is_python)?;
        let name = self.names.get(&definition.name).context("it has no name")?.clone();
        let mut proposal = Proposal::new(&definition.name, &definition.members, self.setting);
        self.sharing.join(&mut proposal);
        let draft = self.draft(&name, &definition, tool, proposal, self.sharing.keeps_state);
        self.save(name, definition, draft, names)
    }

    /// The same for a prompt, or for the reading of resources.
    pub(super) fn import_extra(
        &self,
        extra: &Extra,
        names: &mut BTreeSet<String>,
    ) -> Result<Imported> {
        let definition = Definition::read(&extra.described)?;
        let mut proposal = extra.propose(&definition, self.setting, self.sharing.has_network);
        let keeps_state = self.sharing.join_extra(&mut proposal);
        let (mut draft, notes) =
            self.draft(&extra.name, &definition, &extra.served, proposal, keeps_state);
        if let Some(server) = draft.pointer_mut("/run/mcp").and_then(Value::as_object_mut) {
            server.insert("method".into(), json!(extra.method));
        }
        self.save(extra.name.clone(), definition, (draft, notes), names)
    }

    fn save(
        &self,
        name: String,
        definition: Definition,
        (draft, mut notes): (Value, Vec<String>),
        names: &mut BTreeSet<String>,
    ) -> Result<Imported> {
        ensure!(names.insert(name.clone()), "another tool is also called {name}");
        let proposed = Manifest::parse(&draft)?;
        if self.endpoint.is_some() {
            Mirrors::of(&proposed.input_schema)?;
        }

        let path = self.project.manifest_file(&name);
        let old =
            files::read_if_present(&path)?.map(|bytes| files::parse(&path, &bytes)).transpose()?;
        ensure!(
            !self.is_code || old.as_ref().is_none_or(|old| old.get("run").is_none()),
            "{} is the manifest of a command or a server; delete it, or rename the tool",
            files::shown(&path)
        );
        let mut new = match &old {
            Some(old) => {
                let merged;
                (merged, notes) =
                    merge::merged(old, &draft, self.server.is_some_and(|s| s.adds_platform));
                merged
            }
            None => draft,
        };
        set_kind(&mut new);
        let manifest = Manifest::parse(&new)?;
        if old.as_ref() == Some(&new) {
            return Ok(Imported { manifest, state: State::Unchanged, changes: Vec::new(), notes });
        }
        if let Some(members) = new.as_object_mut() {
            members.retain(|member, _| {
                !matches!(member.as_str(), "signer" | "signed_at" | "signature")
            });
        }
        documents::validate(&new)?;
        let text = format!("{new:#}\n");
        ensure!(text.len() < MAX_BYTES, "its manifest would be over the limit of 8 MiB");
        if let Some(secret) = self.server.and_then(|server| server.secret_in(&text)) {
            anyhow::bail!("cannot write {}: it would repeat the value of {secret}", manifest.name);
        }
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
        let lacks = |capability| !manifest.capabilities.contains(capability);
        if proposed.risk_tier > manifest.risk_tier || proposed.capabilities.iter().any(lacks) {
            let (tier, capabilities) = (proposed.risk_tier, proposed.capabilities.join(","));
            notes.push(format!("as a new tool it would be drafted {tier}, with {capabilities}"));
        }
        let mut changes = review::diff(Some(&old), Some(&new));
        changes.retain(|change| {
            !change.pointer.starts_with("/imported") && change.pointer != "/signer"
        });
        Ok(Imported { manifest, state: State::Changed, changes, notes })
    }

    /// The manifests under this prefix that are not among these names.
    pub(super) fn unlisted(&self, names: &BTreeSet<String>) -> Result<Vec<String>> {
        let mut known = self.project.tool_names()?;
        known.retain(|name| name.starts_with(&self.prefix) && !names.contains(name));
        Ok(known)
    }

    fn draft(
        &self,
        name: &str,
        definition: &Definition,
        served: &Value,
        mut proposal: Proposal,
        keeps_state: bool,
    ) -> (Value, Vec<String>) {
        if served.pointer("/execution/taskSupport").is_some_and(|support| support == "required") {
            let note =
                "it runs only as a task, which Toolstamp does not relay, so its calls will fail";
            proposal.notes.push(note.into());
        }
        let mut draft = Map::new();
        let mut set = |member: &str, value: Value| draft.insert(member.into(), value);
        set("kind", Kind::Manifest.as_str().into());
        set("name", name.into());
        set("risk_tier", json!(proposal.tier));
        set("capabilities", json!(proposal.capabilities));
        if !proposal.labels.is_empty() {
            set("labels", json!(proposal.labels));
        }
        set("allowed_agents", json!(self.agents));
        set("targets", json!(proposal.targets));
        for (member, value) in &definition.members {
            set(member, value.clone());
        }
        if let Some(server) = self.server {
            set("run", server.run(&definition.name, definition_digest(served), keeps_state));
        }
        if let Some(endpoint) = &self.endpoint {
            set("run", remote::run(endpoint, &definition.name, definition_digest(served)));
        }
        if let Some(handler) = served.get("handler").filter(|_| self.is_code) {
            set("handler", handler.clone());
        }
        let mut draft = Value::Object(draft);
        set_kind(&mut draft);
        merge::remember(&mut draft);
        (draft, proposal.notes)
    }
}

/// A manifest that an older verifier reads rightly keeps the kind that it knows.
fn set_kind(manifest: &mut Value) {
    let kind = Manifest::kind_for(manifest);
    manifest.get_mut("kind").into_iter().for_each(|old| *old = kind.into());
}
