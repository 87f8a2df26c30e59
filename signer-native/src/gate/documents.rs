//! Keeps the verifier's gate in step with the files. They are read for every call, and verified
//! again only when their bytes differ.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail};
use toolstamp_verifier::{
    gate::{Config, Gate, KeyFiles, Source},
    manifest::is_tool_name,
};

use crate::{
    files,
    project::{self, Project},
};

pub(super) struct Documents {
    project: Project,
    gate: Gate,
    config: Config,
    manifests: BTreeMap<String, Source>,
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
        Ok(Self { project: project.clone(), gate, config, manifests: BTreeMap::new() })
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
        let now = config(&self.project, self.config.root.clone(), self.config.protected.clone());
        if now != self.config {
            self.gate.configure(now.clone());
            self.config = now;
        }
    }

    fn refresh_tool(&mut self, name: &str) {
        if !is_tool_name(name) {
            return;
        }
        let now = source(&self.project.manifest_file(name));
        if self.manifests.get(name).unwrap_or(&Source::Absent) != &now {
            self.gate.load(name, now.clone());
            self.manifests.insert(name.into(), now);
        }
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
