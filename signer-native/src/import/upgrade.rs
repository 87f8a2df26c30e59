//! Works out, from a server's signed manifests, the import that brings it up to date.

use anyhow::{Context, Result, bail, ensure};
use toolstamp_verifier::documents::manifest::Manifest;

use super::{
    packages::InstalledCopy,
    program::ServerProgram,
    request::{ImportRequest, ToolSource},
};
use crate::store::{files, project::Project};

/// What an upgrade does to a copy that Toolstamp installed.
pub(crate) enum UpgradeStep<'a> {
    /// To this version, or else the latest.
    To(Option<&'a str>),
    /// It is installed from its lock, and pinned for this platform too.
    AddPlatform,
}

/// Importing runs the server unconfined, so only a signed manifest may say what that is.
pub(crate) fn upgrade_request(
    project: &Project,
    name: &str,
    step: &UpgradeStep<'_>,
) -> Result<ImportRequest> {
    let (trust, root, prefix) = (project.trust_store()?, project.real_root()?, format!("{name}__"));
    let mut tools = project.tool_names()?;
    tools.retain(|tool| tool.starts_with(&prefix));
    ensure!(!tools.is_empty(), "no tool is called {prefix}…; `toolstamp list` shows the names");
    let signed = |tool: &String| {
        let verified = trust.open(&files::read(&project.manifest_file(tool)).ok()?).ok()?;
        Manifest::parse(verified.content()).ok()
    };
    let manifest = tools.iter().find_map(signed).with_context(|| {
        format!(
            "no manifest of {name} is signed; finish its review first, or take them back from git"
        )
    })?;
    let program = ServerProgram::of(&manifest);
    let (run, program) =
        manifest.run.as_ref().zip(program).with_context(|| {
            format!("{name} is no program that Toolstamp starts; import it again")
        })?;
    let copy = program.command.first().and_then(|word| InstalledCopy::holding(word, &root));
    for path in copy.iter().map(InstalledCopy::committed).collect::<Result<Vec<_>>>()?.concat() {
        let digest = files::digest(&root.join(&path)).ok();
        ensure!(
            run.all_pins().any(|(file, pinned)| *file == path && Some(*pinned) == digest),
            "{path} is not the one that was signed; finish the review of {name}, or take it back from git"
        );
    }
    let upgrade = match (&copy, step) {
        (Some(copy), UpgradeStep::To(version)) => Some(copy.recipe()?.wanted_at(*version)?),
        (Some(copy), UpgradeStep::AddPlatform) => copy.install().map(|()| None)?,
        (None, UpgradeStep::To(Some(_))) => bail!(
            "Toolstamp did not install {name}; install that version yourself, and run this without --to"
        ),
        _ => None,
    };
    let program = ServerProgram {
        upgrade,
        adds_platform: matches!(step, UpgradeStep::AddPlatform),
        ..program
    };
    let (name, agents) = (name.into(), manifest.allowed_agents.clone());
    Ok(ImportRequest { name, agents, source: ToolSource::Program(program) })
}
