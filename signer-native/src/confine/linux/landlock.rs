//! Turns a layout into Landlock rules.

use std::{io, os::fd::OwnedFd, path::Path};

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope,
};

use super::{
    layout::{Content, Layout},
    links,
};
use crate::confine::Plan;

/// An older kernel enforces the part of this that it knows.
const VERSION: ABI = ABI::V10;

/// Restricts this process and all that it starts. Returns whether the kernel has Landlock.
pub(super) fn restrict(layout: &Layout, plan: &Plan) -> Result<bool> {
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(VERSION))?
        .scope(Scope::from_all(VERSION))?;
    // A network namespace has only the proxy and the tool's own servers in it.
    let only_port = plan.proxy.as_ref().filter(|_| !plan.namespaces).map(|proxy| proxy.port);
    if only_port.is_some() || (!plan.network && plan.proxy.is_none()) {
        ruleset = ruleset.handle_access(AccessNet::from_all(VERSION))?;
    }
    let mut ruleset = ruleset.create()?;
    if let Some(port) = only_port {
        ruleset = ruleset.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    for (path, &entry) in &layout.entries {
        let Some(rights) = rights(entry, plan.namespaces) else { continue };
        if let Some(rule) = rule(path, rights)? {
            ruleset = ruleset.add_rule(rule)?;
        }
    }
    Ok(ruleset.restrict_self()?.ruleset != RulesetStatus::NotEnforced)
}

/// Outside a view, the folders that it would have replaced are the real ones.
fn rights(entry: Content, in_view: bool) -> Option<BitFlags<AccessFs>> {
    match entry {
        Content::Read | Content::Pinned | Content::Processes => Some(AccessFs::from_read(VERSION)),
        Content::Write => Some(AccessFs::from_all(VERSION)),
        Content::Device => Some(AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev),
        Content::Scratch => in_view.then(|| AccessFs::from_all(VERSION)),
        Content::Empty => in_view.then(|| AccessFs::ReadDir.into()),
        Content::Hidden => None,
    }
}

fn rule(path: &Path, mut rights: BitFlags<AccessFs>) -> Result<Option<PathBeneath<OwnedFd>>> {
    let failed = || format!("cannot confine the tool at {}", path.display());
    let handle = match links::open(path) {
        // A kernel without `openat2` is older than Landlock.
        Err(error) if error.kind() == io::ErrorKind::Unsupported => None,
        other => other.with_context(failed)?,
    };
    let Some(handle) = handle else { return Ok(None) };
    if !links::is_folder(&handle)? {
        rights &= AccessFs::from_file(VERSION);
    }
    Ok(Some(PathBeneath::new(handle, rights)))
}
