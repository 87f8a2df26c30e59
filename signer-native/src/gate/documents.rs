//! Keeps the verifier's gate in step with the files. They are read again when their stamps
//! change, and verified again only when their bytes do.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail};
use toolstamp_verifier::{
    documents::manifest::is_tool_name,
    gate::{Config, Gate, KeyFiles, Source},
};

use super::stamps::Stamps;
use crate::store::{
    files,
    project::{self, Project},
};

pub(super) struct Documents {
    project: Project,
    gate: Gate,
    config: Config,
    config_stamps: Stamps,
    manifests: BTreeMap<String, (Stamps, Source)>,
}

impl Documents {
    pub(super) fn open(project: &Project, root: &Path) -> Result<Self> {
        let text = |path: &Path| {
            let text = path.to_str().map(str::to_owned);
            text.with_context(|| format!("{} is not UTF-8; rename the folder", path.display()))
        };
        let mut protected = Vec::new();
        if project.has_own_trust_dir() {
            protected.push(text(&std::path::absolute(project.trust_dir())?)?);
        }
        let config = config(project, text(root)?, protected);
        let gate = Gate::new(config.clone());
        if let Some(problem) = gate.problem() {
            bail!("{problem}");
        }
        Ok(Self {
            project: project.clone(),
            gate,
            config,
            config_stamps: Stamps::default(),
            manifests: BTreeMap::new(),
        })
    }

    /// The gate, current for this tool.
    pub(super) fn with(&mut self, tool: &str) -> &Gate {
        self.refresh_config();
        self.refresh_tool(tool);
        &self.gate
    }

    /// The gate, current for every tool, and their names.
    pub(super) fn all(&mut self) -> Result<(&Gate, Vec<String>)> {
        self.refresh_config();
        let names = self.project.tool_names()?;
        names.iter().for_each(|name| self.refresh_tool(name));
        Ok((&self.gate, names))
    }

    fn refresh_config(&mut self) {
        if self.config_stamps.hold() {
            return;
        }
        let project = &self.project;
        // A folder's stamp changes when a file comes or goes, so it is taken before the listing.
        let folders = [project.dir(), project.trust_dir(), project.approvers_dir()];
        let keys = folders.iter().skip(1).flat_map(|dir| project::list(dir).unwrap_or_default());
        let documents =
            [Project::policy_file, Project::scope_file].into_iter().map(|file| file(project));
        let stamps = Stamps::take(folders.iter().cloned().chain(keys).chain(documents));
        let now = config(project, self.config.root.clone(), self.config.protected.clone());
        if now != self.config {
            self.gate.configure(now.clone());
            self.config = now;
        }
        // A failure to read may pass with no change to the file.
        let was_read = self.gate.problem().is_none() && self.config.approvers.is_ok();
        self.config_stamps = if was_read { stamps } else { Stamps::default() };
    }

    fn refresh_tool(&mut self, name: &str) {
        let known = self.manifests.get(name);
        if !is_tool_name(name) || known.is_some_and(|(stamps, _)| stamps.hold()) {
            return;
        }
        let file = self.project.manifest_file(name);
        let (stamps, now) =
            (Stamps::take([self.project.manifests_dir(), file.clone()]), source(&file));
        if known.map_or(&Source::Absent, |(_, old)| old) != &now {
            self.gate.load(name, now.clone());
        }
        match now {
            // A caller can ask for any number of names that do not exist.
            Source::Absent => self.manifests.remove(name),
            Source::Unreadable(_) => self.manifests.insert(name.into(), (Stamps::default(), now)),
            Source::Bytes(_) => self.manifests.insert(name.into(), (stamps, now)),
        };
    }
}

fn config(project: &Project, root: String, protected: Vec<String>) -> Config {
    let keys = |dir: &Path| -> KeyFiles { project::key_files(dir).map_err(|e| format!("{e:#}")) };
    Config {
        root,
        protected,
        trust: keys(&project.trust_dir()),
        approvers: keys(&project.approvers_dir()),
        policy: source(&project.policy_file()),
        scope: source(&project.scope_file()),
        require_signed_policy: project.require_signed_policy,
    }
}

fn source(path: &Path) -> Source {
    match files::read_if_present(path) {
        Ok(bytes) => bytes.map_or(Source::Absent, Source::Bytes),
        Err(error) => Source::Unreadable(format!("{error:#}")),
    }
}
