//! A linked worktree, whose `.git` is a file that names a folder in another checkout.
//!
//! A tool gets that repository as it would get a `.git` folder, less what belongs to the other
//! checkouts and what makes git run a program.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::layout::{Content, Layout};
use crate::{confine::Plan, store::files};

/// In the repository: settings and hooks, and the state of the main checkout and its submodules.
const SHARED: [&str; 8] =
    ["HEAD", "commondir", "config", "config.worktree", "hooks", "index", "info", "modules"];
/// In this worktree's own folder: what says where settings and hooks are taken from.
const OWN: [&str; 3] = ["commondir", "config.worktree", "gitdir"];

pub(super) fn extend(plan: &mut Plan) -> Result<()> {
    let pointer = plan.root.join(".git");
    let Some((repository, own)) = repository_of(&pointer) else { return Ok(()) };
    // The gate protects the pointer, which leads to its state. Only the scope's own entry for it
    // is meant for the repository too.
    let gates = plan.protected.iter().position(|path| *path == pointer);
    let gates = gates.map(|index| plan.protected.remove(index));
    let layout = Layout::new(plan, None)?;
    plan.protected.extend(gates);
    for withheld in [&mut plan.denied, &mut plan.protected] {
        let inner = withheld.iter().filter_map(|path| path.strip_prefix(&pointer).ok());
        let inner = inner.filter(|rest| rest.iter().next().is_some());
        let mirrored: Vec<_> =
            inner.flat_map(|rest| [repository.join(rest), own.join(rest)]).collect();
        withheld.extend(mirrored);
    }
    match layout.access(&pointer) {
        Content::Read => plan.read.push(repository),
        Content::Write if layout.access(&repository) != Content::Write => {
            plan.protected.extend(SHARED.map(|name| repository.join(name)));
            plan.protected.extend(OWN.map(|name| own.join(name)).into_iter().chain([pointer]));
            plan.code.push(repository.join("worktrees"));
            plan.write.extend([repository, own]);
        }
        _ => {}
    }
    Ok(())
}

/// The repository, and this worktree's folder in it. A tool may have written the pointer, so it
/// counts only if the repository points back, which takes the right to write there already.
fn repository_of(pointer: &Path) -> Option<(PathBuf, PathBuf)> {
    let own = path_in(pointer, "gitdir: ")?;
    let repository = own.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()?;
    let is_linked = path_in(&own.join("gitdir"), "")? == pointer;
    let is_repository = repository.join("HEAD").is_file() && repository.join("objects").is_dir();
    (is_linked && is_repository).then(|| (repository.to_owned(), own.clone()))
}

/// Where the path in one of git's one-line files really leads.
fn path_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    let mut line = String::new();
    files::open_regular(file).ok()?.0.take(8192).read_to_string(&mut line).ok()?;
    file.parent()?.join(line.strip_prefix(prefix)?.trim_end()).canonicalize().ok()
}
