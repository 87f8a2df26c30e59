//! The links in `.toolstamp/` that lead to the state. They are for people: no gate goes through one,
//! so git may remove or replace them, and a project that cannot be written does without.

use super::{
    KEYS, LINKED,
    files::{self, MARK, below, parent, state_in},
    location::Location,
};
use crate::project::{FileChange, Store};

pub(super) fn is_ours(store: &dyn Store, path: &str) -> bool {
    files::link(store, path).is_some_and(|text| state_in(&text, files::name(path)).is_some())
}

/// Makes room for a state that is to lie in `.toolstamp/` itself.
pub(super) fn clear(store: &dyn Store, Location { folder, own, .. }: &Location) {
    for path in LINKED.map(|name| format!("{own}/{name}")) {
        if folder == own && is_ours(store, &path) {
            let _ = store.remove(&path);
        }
    }
}

pub(super) fn restore(store: &dyn Store, location: &Location) {
    let Location { folder, own, .. } = location;
    if folder != own && [&format!("{folder}/{KEYS}"), own].iter().all(|at| store.stat(at).is_ok()) {
        LINKED.into_iter().for_each(|name| make(store, location, name));
    }
}

pub(super) fn make(store: &dyn Store, location: &Location, name: &str) {
    let (path, checkout) = (format!("{}/{name}", location.own), location.checkouts.first());
    let text = format!("{}{MARK}{name}", spelling(store, location));
    let target = format!("{}/{name}", location.folder);
    // Many programs stop at a link that leads nowhere.
    if !files::exists(store, &target) {
        let _ = store.change(FileChange::CreateFolder { path: &target });
    }
    match files::link(store, &path) {
        Some(old) if old == text || state_in(&old, name).is_none() => return,
        Some(_) => _ = store.remove(&path),
        // A folder that is in the way goes only if it is empty.
        None if store.stat(&path).is_ok() => {
            match store.change(FileChange::RemoveFolder { path: &path }) {
                Ok(()) => {}
                Err(_) => return,
            }
        }
        None if checkout.is_some_and(|checkout| checkout.has_stashed(store, &path)) => return,
        None => {}
    }
    // A pattern that ends in a slash, as the project's own may, matches no link.
    let ignored = match checkout {
        Some(checkout) => {
            let patterns = LINKED.into_iter().map(|name| format!("**/.toolstamp/{name}"));
            files::add_lines(store, &format!("{}/info/exclude", checkout.common), patterns)
        }
        None => {
            let path = format!("{}/.gitignore", location.own);
            let itself = store.stat(&path).is_err().then_some(".gitignore");
            let patterns = LINKED.into_iter().chain(itself).map(|name| format!("/{name}"));
            files::add_lines(store, &path, patterns)
        }
    };
    let _ = ignored.and_then(|()| store.change(FileChange::Link { path: &path, text: &text }));
}

/// Within one checkout the way is relative, so that it holds in a copy and after a move.
fn spelling(store: &dyn Store, location: &Location) -> String {
    let Location { folder, own, checkouts, .. } = location;
    let relative = checkouts.first().filter(|_| files::link(store, own).is_none()).and_then(|at| {
        let depth = below(parent(own), &at.top)?.split_terminator('/').count() + 1;
        Some("../".repeat(depth) + below(folder, &at.top)?)
    });
    relative.unwrap_or_else(|| folder.clone())
}
