//! Moves state to the folder where it belongs.
//!
//! Each of its folders is renamed. One that cannot be, as on another volume, is copied under
//! another name and then renamed; an old file goes only once the new one is seen to hold it.

use std::collections::BTreeSet;

use super::{
    CACHE, KEYS, LINKED, MOVED, StateError, TOKENS,
    files::{self, below, change, failed, parent},
    git, keys, links,
    location::{self, Location},
};
use crate::{
    audit::document_name,
    project::{FileChange, Store, StoreError},
};

/// Among the keys: says that what the new folder holds came from here.
const BEGUN: &str = ".moving";
const CHUNK: usize = 1 << 20;

/// One earlier place, and what to leave there.
struct Move<'a> {
    store: &'a dyn Store,
    location: &'a Location,
    from: &'a str,
    /// Files and folders that may have come with a commit, in lower case.
    committed: BTreeSet<String>,
}

pub(super) fn run(store: &dyn Store, location: &Location) -> Result<(), StateError> {
    let Location { folder, own, last, moved_to, .. } = location;
    let has_key = |state: &str| files::keys(store, state).next().is_some();
    refuse_if_tracked(store, location)?;
    match moved_to {
        Some(other) if other != folder && store.stat(other).is_err() && has_key(folder) => {
            files::discard(store, parent(&location::note(last)));
            return leave_note(store, location);
        }
        Some(other) if other != folder => return Ok(()),
        Some(_) if store.stat(folder).is_err() => {
            let note = parent(&location::note(last)).into();
            return Err(StateError::Missing(folder.clone(), note));
        }
        _ if location.is_elsewhere && has_key(folder) => return Ok(()),
        _ => {}
    }
    let is_complete = has_key(last);
    let mut sources: Vec<&str> = Vec::new();
    sources.extend((!is_complete && last != own).then_some(own.as_str()));
    sources.push(last);
    sources.retain(|from| from != folder);
    let moves = sources.into_iter().filter_map(|from| Move::plan(store, location, from));
    let moves: Vec<_> = moves.collect();
    if moves.is_empty() {
        if !is_complete && !location.is_named {
            refuse_if_away(store, location)?;
        }
        // A gate may have been killed before its last step. If this fails too, a call will say so.
        let has_files = |name| !files::names(store, &format!("{folder}/{name}")).is_empty();
        if folder != own && !has_key(folder) && LINKED.into_iter().any(has_files) {
            let _ = keys::create(store, location);
        }
        return Ok(());
    }
    links::clear(store, location);
    change(store, FileChange::CreateFolder { path: folder })?;
    keys::keep_from_git(store, location)?;
    if location.is_elsewhere {
        leave_note(store, location)?;
    } else if is_complete {
        begin(store, location)?;
    }
    moves.iter().try_for_each(Move::run)?;
    let _ = store.remove(&format!("{folder}/{KEYS}/{BEGUN}"));
    files::sweep(store, folder);
    keys::create(store, location)
}

/// A project that seems to have no state may have one that git has taken out of sight.
fn refuse_if_away(
    store: &dyn Store,
    Location { own, checkouts, .. }: &Location,
) -> Result<(), StateError> {
    let log = format!("{own}/audit");
    if let Some(checkout) = checkouts.first() {
        let is_stashed = checkout.has_stashed(store, &format!("{log}/documents"));
        return if is_stashed { Err(StateError::Stashed) } else { Ok(()) };
    }
    let above =
        std::iter::successors(Some(parent(own)), |at| Some(parent(at)).filter(|up| !up.is_empty()));
    let mut pointers = above.map(|folder| format!("{folder}/.git"));
    let pointer = pointers.find(|file| store.stat(file).is_ok_and(|stat| stat.is_file));
    let detached = pointer.filter(|_| links::is_ours(store, &log) && store.stat(&log).is_err());
    detached.map_or(Ok(()), |pointer| Err(StateError::Detached(pointer)))
}

fn refuse_if_tracked(store: &dyn Store, location: &Location) -> Result<(), StateError> {
    let Location { folder, checkouts, is_named, .. } = location;
    if !is_named || checkouts.iter().all(|checkout| below(folder, &checkout.top).is_none()) {
        return Ok(());
    }
    let is_state = |path: &String| {
        let top = path.split('/').next().unwrap_or_default();
        LINKED.iter().chain(&[KEYS]).any(|name| name.eq_ignore_ascii_case(top))
    };
    let found = git::tracked(store, folder).unwrap_or_default().into_iter().find(is_state);
    found.map_or(Ok(()), |path| Err(StateError::Tracked(format!("{folder}/{path}"))))
}

/// A gate that is not told the new folder then finds it, and does not start with a clean history.
/// An old place that cannot be written keeps its files instead.
fn leave_note(store: &dyn Store, location: &Location) -> Result<(), StateError> {
    let (note, text) = (location::note(&location.last), &location.folder);
    let write = |staging: &str| {
        let path = format!("{staging}/{}", files::name(&note));
        change(store, FileChange::CreateSecret { path: &path, text })
    };
    let _ = files::publish(store, &format!("{}/{MOVED}", location.last), write);
    match files::line(store, &note) {
        Some(other) if other != *text => Err(StateError::Conflict(other, text.clone())),
        _ => Ok(()),
    }
}

/// A tool that ran `git init` may have filled the new folder, so it must be empty at the start.
fn begin(store: &dyn Store, location: &Location) -> Result<(), StateError> {
    let Location { folder, last, .. } = location;
    let is_filled = LINKED.iter().chain(&[KEYS, MOVED]).any(|name| {
        let path = format!("{folder}/{name}");
        files::link(store, &path).is_some() || !files::names(store, &path).is_empty()
    });
    let marker = format!("{last}/{KEYS}/{BEGUN}");
    match store.stat(&marker) {
        Ok(_) => Ok(()),
        Err(_) if is_filled => Err(StateError::Conflict(last.clone(), folder.clone())),
        Err(_) => match store.change(FileChange::CreateSecret { path: &marker, text: "" }) {
            Err(StoreError::Exists) => Ok(()),
            made => made.map_err(failed("write", &marker)),
        },
    }
}

impl<'a> Move<'a> {
    /// `None` if there is nothing to move.
    fn plan(store: &'a dyn Store, location: &'a Location, from: &'a str) -> Option<Self> {
        let mut plan = Self { store, location, from, committed: BTreeSet::new() };
        plan.folders().next()?;
        if from == location.own && !location.checkouts.is_empty() {
            // In doubt, only what restricts or records is taken.
            let tracked = git::tracked(store, from).unwrap_or(vec![TOKENS.into(), KEYS.into()]);
            plan.committed = tracked.iter().map(|path| path.to_lowercase()).collect();
            // A state that a gate completed here is older than the checkout. Were its files left
            // for being tracked, a tool could shed its labels with `git add`.
            if location.last == from {
                plan.committed.retain(|path| path.starts_with(TOKENS));
            }
        }
        let has_any = plan.folders().any(|name| {
            !plan.has_committed(name) || plan.files(name).is_ok_and(|files| !files.is_empty())
        });
        has_any.then_some(plan)
    }

    fn folders(&self) -> impl Iterator<Item = &'static str> {
        LINKED.into_iter().chain([KEYS]).filter(|name| {
            let path = self.source(name);
            files::exists(self.store, &path) && !links::is_ours(self.store, &path)
        })
    }

    fn run(&self) -> Result<(), StateError> {
        for name in self.folders() {
            self.move_folder(name)?;
            if name != KEYS && self.from == self.location.own {
                // At once, for a gate that still runs with the old paths.
                links::make(self.store, self.location, name);
            }
        }
        if !self.has_committed(CACHE) {
            files::discard(self.store, &self.source(CACHE));
        }
        files::sweep(self.store, self.from);
        Ok(())
    }

    fn move_folder(&self, name: &str) -> Result<(), StateError> {
        let (store, old, new) = (self.store, self.source(name), self.target(name));
        let device = |path: &str| store.stat(path).map(|stat| stat.identity.0).ok();
        if self.committed.contains(name) || links::is_ours(store, &old) {
            return Ok(());
        }
        // The user has put this folder somewhere else, with a link or a mount, and there it stays.
        let is_mounted = device(&old).is_some_and(|own| Some(own) != device(self.from));
        if files::link(store, &old).is_some() || is_mounted {
            let text = files::real(store, parent(&old), &old);
            return match store.change(FileChange::Link { path: &new, text: &text }) {
                _ if files::real(store, parent(&new), &new) == text => Ok(()),
                Err(StoreError::Exists) => Err(StateError::Conflict(old, new)),
                made => made.map_err(failed("write", &new)),
            };
        }
        let rename = FileChange::Rename { from: &old, path: &new };
        if !self.has_committed(name) && store.change(rename).is_ok() {
            return Ok(());
        }
        self.copy_folder(name)
    }

    fn copy_folder(&self, name: &str) -> Result<(), StateError> {
        let (store, own) = (self.store, self.files(name)?);
        if !own.is_empty() && files::names(store, &self.target(name)).is_empty() {
            files::publish(store, &self.target(name), |staging| {
                own.iter().chain(&self.committed_documents(name)).try_for_each(|file| {
                    let path = format!("{staging}/{}", below(file, name).unwrap_or_default());
                    change(store, FileChange::Copy { from: &self.source(file), path: &path })
                })
            })?;
        }
        own.iter().try_for_each(|file| self.catch_up(file))?;
        match self.has_committed(name) {
            true => own.iter().for_each(|file| _ = store.remove(&self.source(file))),
            false => files::discard(store, &self.source(name)),
        }
        Ok(())
    }

    /// Makes sure that the new file holds the old one, to which a running gate may have added.
    fn catch_up(&self, file: &str) -> Result<(), StateError> {
        let (store, old, new) = (self.store, self.source(file), self.target(file));
        let mut offset = 0;
        loop {
            let ours = store.read(&old, offset, CHUNK).map_err(failed("read", &old))?;
            let theirs = match store.read(&new, offset, CHUNK) {
                Err(StoreError::Absent) => None,
                read => Some(read.map_err(failed("read", &new))?),
            };
            match theirs {
                Some(theirs) if theirs == ours && ours.len() == CHUNK => offset += CHUNK as u64,
                Some(theirs) if theirs.starts_with(&ours) => return Ok(()),
                Some(theirs) if !ours.starts_with(&theirs) => {
                    return Err(StateError::Conflict(old, new));
                }
                _ => return change(store, FileChange::Copy { from: &old, path: &new }),
            }
        }
    }

    /// Every file below a folder that no commit brought.
    fn files(&self, folder: &str) -> Result<Vec<String>, StateError> {
        if self.committed.contains(&folder.to_lowercase()) {
            return Ok(Vec::new());
        }
        let (path, mut found) = (self.source(folder), Vec::new());
        if self.store.stat(&path).map_err(failed("read", &path))?.is_file {
            return Ok(vec![folder.into()]);
        }
        for entry in self.store.list(&path).map_err(failed("list", &path))? {
            found.extend(self.files(&format!("{folder}/{}", entry.name))?);
        }
        Ok(found)
    }

    /// A chain that moves may name them. Each is named by its digest, so it can plant nothing.
    fn committed_documents(&self, name: &str) -> Vec<String> {
        let is_whole = |file: &&String| {
            let named = file.strip_prefix("audit/documents/").and_then(document_name);
            name == "audit"
                && named.is_some()
                && named == self.store.digest(&self.source(file)).ok()
        };
        self.committed.iter().filter(is_whole).cloned().collect()
    }

    fn has_committed(&self, name: &str) -> bool {
        self.committed.iter().any(|path| below(path, name).is_some())
    }

    fn source(&self, path: &str) -> String {
        format!("{}/{path}", self.from)
    }

    fn target(&self, path: &str) -> String {
        format!("{}/{path}", self.location.folder)
    }
}
