//! Finds the file that a command's program is on this machine, and the package that it belongs to.

use crate::{
    base::{Digest, text::quoted},
    documents::scope::Resolver,
    gate::Program,
    project::{Layout, Stat, Store, layout::parent, pins::python},
};

/// The launchers that installers write are a few hundred bytes.
const MAX_LAUNCHER: usize = 2048;

/// A name with a slash starts at the root. Another is looked for on `PATH`, where a shim of pyenv
/// stands for the file that it would run.
pub fn find_program(store: &dyn Store, layout: &Layout, name: &str) -> Result<String, String> {
    let candidates = match name.contains('/') {
        true => vec![layout.absolute(name)],
        false => layout.search_path.iter().map(|folder| format!("{folder}/{name}")).collect(),
    };
    // Starting a file that was named says best why it cannot be started.
    let can_run = |stat: Stat| stat.is_file && (stat.is_executable() || name.contains('/'));
    for file in candidates.into_iter().filter(|file| store.stat(file).is_ok_and(can_run)) {
        if let Some(file) = python::behind_shim(store, layout, file)? {
            return Ok(file);
        }
    }
    Err(match name.contains('/') {
        true => format!("the program {} is not there", quoted(name)),
        false => format!("the program {} is not on PATH", quoted(name)),
    })
}

/// What a pin says of the program `name`, given these arguments. `digest_of` hashes a file.
pub fn identify_program(
    store: &dyn Store,
    layout: &Layout,
    name: &str,
    arguments: &[String],
    digest_of: &dyn Fn(&str) -> Result<Digest, String>,
) -> Result<Program, String> {
    let path = find_program(store, layout, name)?;
    let real = real_path(store, layout, &path)?;
    let start = store.read(&real, 0, MAX_LAUNCHER).map_err(|fault| fault.at("read", &path))?;
    let text = str::from_utf8(&start).ok().filter(|_| start.len() < MAX_LAUNCHER);
    let launcher = text.and_then(python::Launcher::read).filter(|launcher| {
        // Another environment's interpreter would load other code than the package beside it.
        let folder = real_path(store, layout, parent(launcher.interpreter));
        folder.is_ok_and(|folder| folder == parent(&real) || folder.starts_with("/usr/"))
    });
    if let Some(launcher) = launcher {
        let package = python::package(store, &real, launcher.module);
        let (digest, identity) = (Digest::of_bytes(&start), launcher.digest());
        return Ok(Program { path, digest, identity, package });
    }
    let package = match python::module_run(&path, arguments) {
        Some(module) => python::package(store, &path, module),
        None => node_package(&real),
    };
    let digest = digest_of(&path)?;
    Ok(Program { path, digest, identity: digest, package })
}

/// The folder `node_modules/NAME` or `node_modules/@SCOPE/NAME` that holds a file.
fn node_package(file: &str) -> Option<String> {
    let (above, below) = file.rsplit_once("/node_modules/")?;
    let (end, _) = below.match_indices('/').nth(usize::from(below.starts_with('@')))?;
    Some(format!("{above}/node_modules/{}", below.split_at(end).0))
}

fn real_path(store: &dyn Store, layout: &Layout, path: &str) -> Result<String, String> {
    let read_link = |path: &str| store.read_link(path).map_err(|fault| fault.to_string());
    Resolver::new(&layout.root, &[], &read_link).real(path)
}
