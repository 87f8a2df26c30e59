//! Keeps a client's own search from the contents of denied files.

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use super::{Client, Event};
use crate::store::files;

/// Each becomes an argument of the client's search program.
const MAX_EXCLUDED: usize = 500;

pub(super) enum Search {
    Clear,
    /// It may run with this as its `glob`.
    Narrowed(String),
    /// It would read this file, which the gate is then given to judge.
    Reaches(PathBuf),
}

pub(super) fn examine(
    client: Client,
    event: &Event,
    folder: &str,
    readable: impl Fn(&str) -> bool,
) -> Result<Search> {
    let included = event.text("include_pattern").unwrap_or_default();
    ensure!(
        !included.contains("..") && !included.contains("{/") && !included.starts_with('/'),
        "include_pattern must stay inside the folder; name another folder in dir_path"
    );
    let mut denied = unreadable(folder, &readable);
    if client == Client::Claude && denied.len() <= MAX_EXCLUDED {
        // It splits at spaces and commas, and of two globs that match a file the later counts.
        let wild = |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '*' };
        let excluded =
            |path| format!("!{}", files::name(path).chars().map(wild).collect::<String>());
        let globs: BTreeSet<_> = denied.iter().map(|path| excluded(path)).collect();
        let all = event.text("glob").into_iter().chain(globs.iter().map(String::as_str));
        let all = all.collect::<Vec<_>>().join(" ");
        return Ok(if globs.is_empty() { Search::Clear } else { Search::Narrowed(all) });
    }
    let ending = included.trim_start_matches("**/").strip_prefix("*.");
    let is_plain = |ending: &&str| ending.chars().all(|c| c.is_ascii_alphanumeric());
    if let Some(ending) = ending.filter(is_plain).filter(|_| client == Client::Gemini) {
        let ending = format!(".{}", ending.to_lowercase());
        denied.retain(|path| path.is_dir() || files::name(path).to_lowercase().ends_with(&ending));
    }
    Ok(denied.into_iter().next().map_or(Search::Clear, Search::Reaches))
}

/// The files below the folder that may not be read, and the links that lead to such a place. A
/// folder that may not be read itself is refused by the gate.
fn unreadable(folder: &str, readable: &impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let is_readable = |path: &std::path::Path| readable(&path.to_string_lossy());
    let Some(folder) = fs::canonicalize(folder).ok().filter(|real| is_readable(real)) else {
        return Vec::new();
    };
    let entries = WalkDir::new(folder).min_depth(1).into_iter().flatten();
    let denied = entries.filter(|entry| match entry.file_type() {
        kind if kind.is_dir() => false,
        kind if kind.is_symlink() => {
            fs::canonicalize(entry.path()).is_ok_and(|real| !is_readable(&real))
        }
        _ => !is_readable(entry.path()),
    });
    denied.map(walkdir::DirEntry::into_path).collect()
}
