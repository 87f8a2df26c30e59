//! Imports a whole server, or a whole list of definitions.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use toolstamp_verifier::{
    documents::manifest::{Endpoint, is_tool_name},
    text::quoted,
};

use super::{
    code::ToolModule,
    draft::{Imported, Importer},
    extras::Extra,
    pins,
    portability::unportable,
    program::ServerProgram,
    remote,
    server::ServerDraft,
};
use crate::{mcp::Offerings, runtime, store::project::Project};

/// What to import, and for whom.
pub(crate) struct ImportRequest {
    /// The drafts are named `NAME__tool`. If it is empty, they have their tools' own names.
    pub(crate) name: String,
    pub(crate) agents: Vec<String>,
    pub(crate) source: ToolSource,
}

/// Where the definitions come from.
pub(crate) enum ToolSource {
    Definitions(Vec<Value>),
    Module(ToolModule),
    Program(ServerProgram),
    Remote(Endpoint),
}

impl ToolSource {
    fn is_python(&self) -> bool {
        let is_python = |word: &String| {
            let name = word.rsplit('/').next().unwrap_or_default();
            name.starts_with("python")
                || name.ends_with(".py")
                || ["uv", "uvx", "pipx"].contains(&name)
        };
        match self {
            Self::Module(module) => module.is_python(),
            Self::Program(program) => program.command.iter().any(is_python),
            Self::Definitions(_) | Self::Remote(_) => false,
        }
    }
}

/// What an import did.
pub(crate) struct ImportReport {
    /// Each tool, or why it was skipped.
    pub(crate) tools: Vec<Result<Imported>>,
    /// What needs a person's eye, about the server as a whole.
    pub(crate) notes: Vec<String>,
    /// The manifests under this name whose tools the source no longer has.
    pub(crate) unlisted: Vec<String>,
}

/// Writes the drafts, and brings older manifests up to date. A server is started once for that.
pub(crate) fn import(project: &Project, request: ImportRequest) -> Result<ImportReport> {
    let ImportRequest { name, agents, source } = request;
    let keeps_names =
        name.is_empty() && matches!(source, ToolSource::Module(_) | ToolSource::Definitions(_));
    let (is_python, is_code) = (source.is_python(), matches!(source, ToolSource::Module(_)));
    ensure!(
        keeps_names || is_tool_name(&name) && name.len() <= 64,
        "--name takes up to 64 letters, digits, \"_\", \".\" or \"-\", not starting with \".\" or \"-\""
    );
    let (root, mut endpoint) = (project.real_root()?, None);
    let (offerings, mut server) = match source {
        ToolSource::Definitions(tools) => (Offerings { tools, ..Offerings::default() }, None),
        ToolSource::Module(module) => {
            (Offerings { tools: module.tools(&root)?, ..Offerings::default() }, None)
        }
        ToolSource::Remote(remote) => (remote::offerings(endpoint.insert(remote))?, None),
        ToolSource::Program(program) => {
            let mut server = ServerDraft::new(&name, program, &root)?;
            (ask(&mut server)?, Some(server))
        }
    };
    let (extras, tools) = (Extra::all(&name, &offerings), offerings.tools);
    ensure!(
        tools.len() + extras.len() > 0,
        "the list of tools is empty, so there is nothing to import"
    );
    let pinned_before = pins::pinned_trees(project)?;
    server.iter_mut().try_for_each(ServerDraft::commit)?;

    let importer = Importer::new(project, &name, &agents, server.as_ref(), &tools)
        .at(endpoint)
        .written(is_python, is_code);
    let (mut names, dropped) = (BTreeSet::new(), project.dropped()?);
    let is_dropped = |tool| name_of(tool).is_some_and(|name| importer.is_among(name, &dropped));
    let each =
        tools.iter().enumerate().filter(|(_, tool)| !is_dropped(tool)).map(|(index, tool)| {
            importer.import(tool, &mut names).with_context(|| match name_of(tool) {
                Some(name) => format!("skipped the tool {}", quoted(name)),
                None => format!("skipped the tool at index {index}"),
            })
        });
    let mut tools: Vec<_> = each.collect();
    tools.extend(extras.iter().filter(|extra| !dropped.contains(&extra.name)).map(|extra| {
        importer.import_extra(extra, &mut names).with_context(|| format!("skipped {}", extra.name))
    }));
    pins::forget_lists(project, &pinned_before)?;
    let unportable = tools.iter().flatten().find_map(|tool| unportable(&tool.manifest, &root));
    let unportable = unportable.map(|cause| {
        format!("{cause}, so a clone could not run it; put the program on PATH, or in the project")
    });
    let notes = server
        .iter()
        .flat_map(|server| server.notes.clone())
        .chain(importer.notes())
        .chain(unportable);
    Ok(ImportReport { tools, notes: notes.collect(), unlisted: importer.unlisted(&names)? })
}

fn ask(server: &mut ServerDraft) -> Result<Offerings> {
    let asked = async |stop: tokio_util::sync::CancellationToken| {
        stop.run_until_cancelled(server.offerings()).await.context(runtime::Interrupted)?
    };
    runtime::run(asked)
        .context("cannot get the server's tools (it has a HOME of its own, and only the variables that it is given)")
}

fn name_of(tool: &Value) -> Option<&str> {
    tool.pointer("/function/name").or(tool.get("name"))?.as_str()
}
