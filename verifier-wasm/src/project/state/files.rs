//! Paths and files, as the state's set-up needs them.

use super::{KEYS, StateError};
use crate::{
    base::Digest,
    documents::scope::Resolver,
    project::{FileChange, Store, StoreError},
};

/// Begins the name of a folder that is being filled or emptied.
const STAGING: &str = ".staging-";
/// Before a link's last step, this tells a gate's link from one that the user made.
pub(super) const MARK: &str = "/./";
/// For a file of one line, such as git's `.git` in a worktree.
const MAX_LINE: usize = 8192;

pub(super) fn change(store: &dyn Store, change: FileChange<'_>) -> Result<(), StateError> {
    store.change(change).map_err(failed("write", change.path()))
}

pub(super) fn failed(doing: &'static str, path: &str) -> impl FnOnce(StoreError) -> StateError {
    move |fault| StateError::Disk { doing, path: path.into(), fault }
}

/// Fills a folder under another name, and then gives it its own, unless another gate came first.
pub(super) fn publish(
    store: &dyn Store,
    folder: &str,
    fill: impl FnOnce(&str) -> Result<(), StateError>,
) -> Result<(), StateError> {
    let staging = staging_beside(store, folder)?;
    let published = fill(&staging)
        .and_then(|()| change(store, FileChange::Rename { from: &staging, path: folder }));
    remove_all(store, &staging);
    published.or_else(|error| if names(store, folder).is_empty() { Err(error) } else { Ok(()) })
}

/// Removes a folder, if it can. Another gate may have put a link in its place by now: that stays,
/// since only a folder can be renamed over a folder.
pub(super) fn discard(store: &dyn Store, folder: &str) {
    if let Ok(aside) = staging_beside(store, folder) {
        let _ = store.change(FileChange::Rename { from: folder, path: &aside });
        remove_all(store, &aside);
    }
}

fn staging_beside(store: &dyn Store, folder: &str) -> Result<String, StateError> {
    let random = store.random().map_err(failed("make", folder))?;
    let path = format!("{}/{STAGING}{:.16}", parent(folder), Digest::from(random).hex());
    change(store, FileChange::CreateFolder { path: &path }).map(|()| path.clone())
}

/// Removes what killed gates had begun to fill. One that still lives finds its work done.
pub(super) fn sweep(store: &dyn Store, folder: &str) {
    for name in names(store, folder).iter().filter(|name| name.starts_with(STAGING)) {
        remove_all(store, &format!("{folder}/{name}"));
    }
}

fn remove_all(store: &dyn Store, path: &str) {
    if store.remove(path).is_err() {
        names(store, path).iter().for_each(|name| remove_all(store, &format!("{path}/{name}")));
        let _ = store.change(FileChange::RemoveFolder { path });
    }
}

/// Sorted. What cannot be listed has none.
pub(super) fn names(store: &dyn Store, folder: &str) -> Vec<String> {
    let listed = store.list(folder).unwrap_or_default();
    let mut names: Vec<_> = listed.into_iter().map(|entry| entry.name).collect();
    names.sort();
    names
}

pub(super) fn link(store: &dyn Store, path: &str) -> Option<String> {
    store.read_link(path).ok().flatten()
}

/// The state that a gate's link of this name leads into, as its text spells it.
pub(super) fn state_in<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.strip_suffix(name)?.strip_suffix(MARK)
}

/// The path of each digest key of a state.
pub(super) fn keys(store: &dyn Store, state: &str) -> impl Iterator<Item = String> + use<> {
    let folder = format!("{state}/{KEYS}");
    let names = names(store, &folder).into_iter();
    names.filter(|name| name.ends_with(".key")).map(move |name| format!("{folder}/{name}"))
}

/// A link counts, wherever it leads.
pub(super) fn exists(store: &dyn Store, path: &str) -> bool {
    store.stat(path).is_ok() || link(store, path).is_some()
}

/// Whether a gate wrote this file. Git makes none that its owner cannot write.
pub(super) fn is_own(store: &dyn Store, path: &str) -> bool {
    [path, parent(path)].into_iter().all(|path| link(store, path).is_none())
        && store.stat(path).is_ok_and(|stat| stat.is_file && stat.permissions & 0o200 == 0)
}

pub(super) fn line(store: &dyn Store, path: &str) -> Option<String> {
    Some(String::from_utf8(store.read(path, 0, MAX_LINE).ok()?).ok()?.trim().into())
}

/// Adds the lines that a file lacks.
pub(super) fn add_lines(
    store: &dyn Store,
    path: &str,
    lines: impl Iterator<Item = String>,
) -> Result<(), StoreError> {
    let old = store.read(path, 0, crate::base::json::MAX_BYTES).unwrap_or_default();
    let old = String::from_utf8_lossy(&old);
    let missing = lines.filter(|line| !old.lines().any(|known| known == line));
    let missing: String = missing.map(|line| line + "\n").collect();
    let gap = if old.is_empty() || old.ends_with('\n') { "" } else { "\n" };
    match missing.is_empty() {
        true => Ok(()),
        false => store.append_to(path, format!("{gap}{missing}").as_bytes()),
    }
}

/// Where a path leads from a folder that has no link in it. On Windows, links stay as they are.
pub(in crate::project) fn real(store: &dyn Store, from: &str, path: &str) -> String {
    let read_link = |path: &str| store.read_link(path).map_err(|fault| fault.to_string());
    let is_absolute = path.starts_with('/') || path.get(1..2) == Some(":");
    let spelt = |_| if is_absolute { path.into() } else { format!("{from}/{path}") };
    Resolver::new(from, &[], &read_link).real(path).unwrap_or_else(spelt)
}

pub(super) fn parent(path: &str) -> &str {
    path.rsplit_once(['/', '\\']).map_or("", |(folder, _)| folder)
}

pub(super) fn name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The rest of a path that is the folder or lies in it.
pub(super) fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    rest.strip_prefix(['/', '\\']).or(rest.is_empty().then_some(rest))
}
