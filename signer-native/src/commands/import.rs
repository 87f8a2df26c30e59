use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, ensure};
use toolstamp_verifier::{
    documents::manifest::is_tool_name,
    review::definition::read_list,
    text::{quoted, visible},
};

use super::ExitStatus;
use crate::{
    import::{Imported, Importer, ServerDraft, State},
    runtime,
    store::{files, project::Project},
    terminal::{self, CAUTION, FAINT, GOOD, paint},
};

/// Draft manifests from an MCP server, or from a file of tool definitions
///
/// The drafts are unsigned. Their tier, capabilities and targets are proposals, which err high.
/// Importing again shows what changed upstream, keeps your edits, and leaves unchanged tools
/// signed. The server is started once, unconfined, to ask for its tools.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolstamp import --name fs --agent dev -- mcp-server-filesystem .
  toolstamp import --name github --env GITHUB_TOKEN -- github-mcp-server stdio
  toolstamp import --name app --from tools.json")]
pub(super) struct Import {
    /// The drafts are named PREFIX__tool
    #[arg(long, value_name = "PREFIX")]
    name: String,
    /// An agent that may call the new tools; may be repeated
    #[arg(long)]
    agent: Vec<String>,
    /// An environment variable that the server gets; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "from")]
    env: Vec<String>,
    /// An MCP tools/list result, or an OpenAI or Anthropic array of tools; - for standard input
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    from: Option<PathBuf>,
    /// The server's command
    #[arg(last = true, required_unless_present = "from")]
    command: Vec<String>,
}

impl Import {
    pub(super) fn run(self, project: &Project) -> Result<ExitStatus> {
        ensure!(
            is_tool_name(&self.name) && self.name.len() <= 64,
            "--name takes up to 64 letters, digits, \"_\", \".\" or \"-\", not starting with \".\" or \"-\""
        );
        let (tools, server) = match &self.from {
            Some(file) => {
                let tools = read_list(&files::read_input(file)?);
                (tools.with_context(|| file.display().to_string())?, None)
            }
            None => {
                let server = ServerDraft::new(self.command, self.env, &project.real_root()?)?;
                let asked = async |stop: tokio_util::sync::CancellationToken| {
                    stop.run_until_cancelled(server.tools()).await.context("interrupted")?
                };
                let advice =
                    "cannot get the server's tools (it has only the variables that --env names)";
                (runtime::run(asked).context(advice)?, Some(server))
            }
        };
        ensure!(!tools.is_empty(), "the list of tools is empty, so there is nothing to import");
        server.iter().flat_map(|server| &server.notes).for_each(terminal::warning);

        let importer = Importer::new(project, &self.name, &self.agent, server.as_ref(), &tools);
        let (mut names, mut to_review, mut skipped) = (BTreeSet::new(), 0, 0);
        for (index, tool) in tools.iter().enumerate() {
            match importer.import(tool, &mut names) {
                Ok(imported) => {
                    to_review += usize::from(imported.state != State::Unchanged);
                    print(&imported)?;
                }
                Err(error) => {
                    let name = tool.pointer("/function/name").or(tool.get("name"));
                    let name = name.and_then(|name| name.as_str()).map(quoted);
                    let name = name.unwrap_or_else(|| format!("at index {index}"));
                    terminal::error(error.context(format!("skipped the tool {name}")));
                    skipped += 1;
                }
            }
        }
        for name in importer.unlisted(&names)? {
            terminal::warning(format_args!("{name} is no longer listed; delete its manifest"));
        }
        if to_review > 0 {
            print_next_steps(project, self.agent.is_empty());
        }
        Ok(ExitStatus::refused_if(skipped > 0))
    }
}

fn print(imported: &Imported) -> Result<()> {
    let Imported { manifest, state, changes, notes } = imported;
    let label = match state {
        State::New => paint(GOOD, "drafted  "),
        State::Changed => paint(CAUTION, "changed  "),
        State::Unchanged => paint(FAINT, "unchanged"),
    };
    let targets: Vec<_> = manifest.targets.iter().map(|target| target.source()).collect();
    let facts = format!(
        "{}  {}  {}",
        manifest.risk_tier,
        manifest.capabilities.join(","),
        targets.join(" ")
    );
    terminal::result(format_args!("{label} {}  {}", manifest.name, visible(facts.trim_end())))?;
    changes.iter().try_for_each(|change| terminal::result(terminal::change(change)))?;
    let note = |note: &String| terminal::result(format_args!("  look: {}", visible(note)));
    Ok(notes.iter().try_for_each(note)?)
}

fn print_next_steps(project: &Project, no_agent: bool) {
    let agents = if no_agent { ", name who may call each tool in \"allowed_agents\"" } else { "" };
    terminal::message(format_args!(
        "\nReview the drafts{agents}, then run:\n  toolstamp sign --key KEY {}",
        files::shown(&project.manifests_dir())
    ));
}
