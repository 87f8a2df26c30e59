//! Toolstamp's files outside `.toolstamp/` and the state, which a scope may happen to allow.

use crate::{
    documents::scope::{Resolver, is_within},
    project::{Layout, Store},
};

/// Where npm and Python's usual virtual environment put a project's programs.
const PROGRAM_FOLDERS: [&str; 2] = ["node_modules/.bin", ".venv/bin"];
/// What npm's `toolstamp` command runs.
const NPM_PACKAGES: [&str; 2] = ["node_modules/toolstamp", "node_modules/@toolstamp"];

/// Each copy of the binary that is installed in the project. A tool that replaced one would be
/// started in the gate's place, unconfined.
pub(super) fn programs(store: &dyn Store, layout: &Layout) -> Vec<String> {
    let on_path = layout.search_path.iter().filter(|folder| is_within(folder, &layout.root));
    let folders = on_path.cloned().chain(PROGRAM_FOLDERS.map(|folder| layout.absolute(folder)));
    let programs = folders.map(|folder| format!("{folder}/toolstamp"));
    let mut found: Vec<_> =
        programs.chain(NPM_PACKAGES.map(|path| layout.absolute(path))).collect();
    found.sort();
    found.dedup();
    found.retain(|path| store.stat(path).is_ok());
    found
}

/// The person's private keys and logins, and the copies of clients' files that hold their secrets.
pub(super) fn personal(store: &dyn Store, layout: &Layout) -> Vec<String> {
    let below = |named: &Option<String>, usual: &str, name: &str| {
        let folder =
            named.clone().or_else(|| Some(format!("{}/{usual}", layout.home.as_ref()?)))?;
        Some(format!("{folder}/{name}"))
    };
    let folders = [
        below(&layout.config_home, ".config", "toolstamp"),
        below(&layout.state_home, ".local/state", "toolstamp/adopted"),
        below(&layout.state_home, ".local/state", "toolstamp/logins"),
    ];
    let read_link = |path: &str| store.read_link(path).map_err(|fault| fault.to_string());
    let mut resolver = Resolver::new(&layout.root, &[], &read_link);
    folders.into_iter().flatten().map(|folder| resolver.real(&folder).unwrap_or(folder)).collect()
}
