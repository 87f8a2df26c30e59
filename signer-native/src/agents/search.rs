//! Keeps a client's own search from the contents of denied files.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use super::{Client, Event};
use crate::store::files;

/// Each becomes an argument of the client's search program.
const MAX_EXCLUDED: usize = 500;

pub(crate) enum Search {
    Clear,
    /// It may run with this as its `glob`.
    Narrowed(String),
    /// It would read this file, which the gate is then given to judge.
    Reaches(PathBuf),
}

pub(crate) fn examine(
    client: Client,
    event: &Event,
    folder: &Path,
    is_readable: impl Fn(&Path) -> bool,
) -> Result<Search> {
    let included = event.text("include_pattern").unwrap_or_default();
    ensure!(
        !included.contains("..") && !included.contains("{/") && !included.starts_with('/'),
        "include_pattern must stay inside the folder; name another folder in dir_path"
    );
    // A folder that may not be read itself is refused by the gate.
    let Some(folder) = fs::canonicalize(folder).ok().filter(|real| is_readable(real)) else {
        return Ok(Search::Clear);
    };
    let mut denied = unreadable(&folder, &is_readable);
    if client == Client::Claude && denied.len() <= MAX_EXCLUDED {
        let starts = [folder, event.cwd.canonicalize().unwrap_or_default()];
        let globs: BTreeSet<_> = denied.iter().map(|path| exclusion(path, &starts)).collect();
        // Of two globs that match a file, the later counts.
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

/// A glob that leaves the path out, from whichever of `starts` the search runs in. Claude Code
/// splits globs at spaces and commas, so those stand as wildcards, one for each byte.
fn exclusion(path: &Path, starts: &[PathBuf]) -> String {
    let below = starts.iter().filter_map(|start| path.strip_prefix(start).ok());
    let below = below.filter(|rest| rest.iter().next().is_some());
    let shortest = below.min_by_key(|rest| rest.iter().count()).unwrap_or(path);
    let mut glob = String::from("!**/");
    for part in shortest.as_os_str().as_encoded_bytes().utf8_chunks() {
        for c in part.valid().chars() {
            match c.is_alphanumeric() || "._-/".contains(c) {
                true => glob.push(c),
                false => glob += &"?".repeat(c.len_utf8()),
            }
        }
        glob += &"?".repeat(part.invalid().len());
    }
    glob
}

/// What may not be read below the folder, and the links that lead to such a place.
fn unreadable(folder: &Path, is_readable: &impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let (mut denied, mut entries) = (Vec::new(), WalkDir::new(folder).min_depth(1).into_iter());
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else { continue };
        let is_denied = match entry.path_is_symlink() {
            true => fs::canonicalize(entry.path()).is_ok_and(|real| !is_readable(&real)),
            false => !is_readable(entry.path()),
        };
        if is_denied && entry.file_type().is_dir() {
            entries.skip_current_dir();
        }
        denied.extend(is_denied.then(|| entry.into_path()));
    }
    denied
}
