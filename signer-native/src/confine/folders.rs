//! The folders that are given to every tool, and those that no guess may give to one.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::store::places;

/// Every confined tool can read these.
const SYSTEM: [&str; 6] = ["/bin", "/lib", "/lib64", "/nix/store", "/sbin", "/usr"];

pub(crate) fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|folder| path.starts_with(folder))
}

/// Whether it holds the project, the home folder or the temporary one.
pub(crate) fn is_too_wide(folder: &Path, root: &Path) -> bool {
    let wide = [Some(root.to_owned()), places::home(), Some(env::temp_dir())];
    wide.iter().flatten().any(|place| place.starts_with(folder))
}

/// The folder whose environment `uv` uses, given its arguments.
pub(crate) fn uv_project(arguments: &[String], root: &Path) -> PathBuf {
    let mut words = arguments.iter().flat_map(|word| word.splitn(2, '='));
    let named = words.find(|word| matches!(*word, "--directory" | "--project")).and(words.next());
    root.join(named.unwrap_or_default()).components().collect()
}
