//! Keeps private keys out of version control.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use anyhow::Result;

use crate::{
    store::{files, project::Project},
    terminal,
};

const KEYS: &str = "*.key";

/// Makes sure that git ignores a key that is about to appear in `folder`, a path with no link.
pub(super) fn cover_key(folder: &Path, key: &Path) -> Result<()> {
    if !folder.ancestors().any(|above| above.join(".git").exists()) {
        return Ok(());
    }
    let mut check = Command::new("git");
    check.args(["check-ignore", "--quiet", "--"]).args(key.file_name()).current_dir(folder);
    if !check.stderr(Stdio::null()).status().is_ok_and(|status| status.success()) {
        // The last line of the nearest file outranks every other pattern.
        let file = folder.join(".gitignore");
        append(&file, files::read_if_present(&file)?.unwrap_or_default(), &[KEYS])?;
        terminal::message(format_args!("Added {KEYS} to {}.", files::shown(&file)));
    }
    Ok(())
}

/// Has a new project's ignore file cover keys. The state keeps itself out of git.
pub(super) fn set_up(project: &Project) -> Result<()> {
    let file = &project.dir().with_file_name(".gitignore");
    let old = files::read_if_present(file)?.unwrap_or_default();
    let text = String::from_utf8_lossy(&old);
    if text.lines().any(|line| line == KEYS) { Ok(()) } else { append(file, old, &[KEYS]) }
}

fn append(file: &Path, mut content: Vec<u8>, patterns: &[&str]) -> Result<()> {
    if content.last().is_some_and(|&last| last != b'\n') {
        content.push(b'\n');
    }
    content.extend(patterns.iter().flat_map(|pattern| pattern.bytes().chain([b'\n'])));
    files::write_atomically(file, &content, 0o666)
}
