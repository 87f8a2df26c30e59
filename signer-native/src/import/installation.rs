//! Finds the folders that a program or script needs, so that it still runs when confined.

use std::{
    collections::BTreeSet,
    env,
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use crate::{confine::find_program, store::project::list};

/// Every confined tool can read these.
const SYSTEM: [&str; 5] = ["/bin", "/lib", "/nix/store", "/sbin", "/usr"];
/// A script, its interpreter, a shim and a shell are as far as it goes.
const MAX_INTERPRETERS: usize = 4;

/// Never the whole project or home folder: those are the scope's to give.
pub(super) fn needs(file: &Path, root: &Path) -> BTreeSet<PathBuf> {
    let interpreters = std::iter::successors(Some(file.to_owned()), |file| interpreter(file, root));
    let mut found = BTreeSet::new();
    for file in interpreters.take(MAX_INTERPRETERS) {
        for spelling in [fs::canonicalize(&file).unwrap_or(file.clone()), file] {
            found.extend(beside(&spelling, root));
            found.insert(spelling);
        }
    }
    found.retain(|path| {
        path.exists() && !is_too_wide(path, root) && !SYSTEM.iter().any(|s| path.starts_with(s))
    });
    let is_inside_another = |path: &PathBuf| path.ancestors().skip(1).any(|up| found.contains(up));
    found.iter().filter(|path| !is_inside_another(path)).cloned().collect()
}

fn is_too_wide(folder: &Path, root: &Path) -> bool {
    let wide = [Some(root.to_owned()), env::home_dir(), Some(env::temp_dir())];
    wide.iter().flatten().any(|place| place.starts_with(folder))
}

/// What a file is installed with.
fn beside(file: &Path, root: &Path) -> Vec<PathBuf> {
    let Some(folder) = file.parent() else { return Vec::new() };
    if let Some(modules) = file.ancestors().filter(|up| up.ends_with("node_modules")).last() {
        return vec![modules.into()];
    }
    if let Some(prefix) =
        folder.parent().filter(|_| folder.ends_with("bin") || folder.ends_with("shims"))
    {
        // Such a prefix holds a user's data as well.
        if prefix.ends_with(".local") || prefix.ends_with(".cargo") || is_too_wide(prefix, root) {
            return vec![folder.into(), prefix.join("lib")];
        }
        return [Some(prefix.into()), base_of_virtual_environment(prefix)]
            .into_iter()
            .flatten()
            .collect();
    }
    let is_node =
        file.extension().is_some_and(|e| ["js", "mjs", "cjs", "ts"].iter().any(|n| e == *n));
    let mut found = vec![folder.to_owned()];
    if is_node {
        let package = folder.ancestors().find(|up| up.join("package.json").is_file());
        found.extend(package.into_iter().flat_map(|up| [up.into(), up.join("package.json")]));
        found.extend(folder.ancestors().map(|up| up.join("node_modules")));
    }
    if is_too_wide(folder, root) && file.extension().is_some() {
        let siblings = list(folder).unwrap_or_default().into_iter();
        found.extend(siblings.filter(|sibling| sibling.extension() == file.extension()));
    }
    found
}

fn base_of_virtual_environment(prefix: &Path) -> Option<PathBuf> {
    let settings = fs::read_to_string(prefix.join("pyvenv.cfg")).ok()?;
    let home = settings.lines().find_map(|line| line.strip_prefix("home = "))?;
    Some(Path::new(home.trim()).parent()?.into())
}

/// The program that a script's first line names.
fn interpreter(script: &Path, root: &Path) -> Option<PathBuf> {
    let mut line = String::new();
    BufReader::new(File::open(script).ok()?.take(512)).read_line(&mut line).ok()?;
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    let name = words.find(|word| !word.ends_with("/env") && !word.starts_with('-'))?;
    find_program(name, root).ok()
}
