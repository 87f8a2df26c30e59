//! Where a client will find this program.

use std::path::{Path, PathBuf};

use crate::confine::find_program;

/// The program's name, and that of its entry in a client's configuration.
pub(crate) const GATEWAY: &str = "toolstamp";

/// The program on `PATH`, unless it is there only for now: `npx`, `uvx` and a virtual environment
/// add a folder that the client will not have.
pub(super) fn on_path(root: &Path) -> Option<PathBuf> {
    let is_passing = |folder: &Path| {
        folder.ends_with("node_modules/.bin") || folder.with_file_name("pyvenv.cfg").exists()
    };
    find_program(GATEWAY, root).ok().filter(|program| !program.parent().is_some_and(is_passing))
}

/// Why the running program is in a bad place for a client to depend on.
pub(super) fn misplaced(root: &Path) -> Option<String> {
    let program = std::env::current_exe().and_then(|path| path.canonicalize()).ok()?;
    let is_cached = |part: &std::ffi::OsStr| part == "_npx" || part == "archive-v0";
    let cause = match program.starts_with(root) {
        true => "inside the project, where a clean install or another clone may not have it",
        false if program.iter().any(is_cached) => "in a package cache, which may be emptied",
        false => return None,
    };
    Some(format!("{} lies {cause}", crate::store::files::shown(&program)))
}
