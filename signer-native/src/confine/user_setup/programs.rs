//! The programs on the user's `PATH`.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use crate::{
    confine::{Plan, installation::package, is_system, is_too_wide, toolchain::Toolchains},
    store::{project::list, variables},
};

/// The folders of `PATH` in which no tool can have put anything.
pub(super) fn folders(plan: &Plan) -> Vec<PathBuf> {
    let path = variables::get("PATH").unwrap_or_default();
    env::split_paths(&path).filter(|folder| is_out_of_reach(folder, plan)).collect()
}

/// Those folders, the libraries beside them, and what their links lead to. The rest of a prefix is
/// left out, since one such as `~/.docker` also holds a login.
pub(super) fn needs(folders: &[PathBuf], root: &Path) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    for folder in folders.iter().filter(|folder| !is_system(folder) && !is_too_wide(folder, root)) {
        let prefix = folder.parent().filter(|_| folder.ends_with("bin"));
        found
            .extend(prefix.into_iter().flat_map(|up| ["lib", "libexec"].map(|part| up.join(part))));
        found.insert(folder.clone());
        for link in list(folder).unwrap_or_default().into_iter().filter(|one| one.is_symlink()) {
            let Ok(program) = fs::canonicalize(&link) else { continue };
            if !program.starts_with(folder) && is_program(&program) {
                found.extend(package(&program, root));
                found.extend(Toolchains::of(&program, &[], root).read);
                found.insert(link);
            }
        }
    }
    found
}

/// Python looks for what `pip install --user` has put there below `HOME`, which is another now.
pub(super) fn python_user_base(user: &Path) -> Option<(OsString, OsString)> {
    let libraries = list(&user.join(".local/lib")).ok()?;
    let is_used = libraries.iter().any(|library| library.join("site-packages").is_dir());
    is_used.then(|| ("PYTHONUSERBASE".into(), user.join(".local").into()))
}

pub(super) fn may_be_lent(path: &Path, plan: &Plan) -> bool {
    is_out_of_reach(path, plan)
        && fs::canonicalize(path).is_ok_and(|real| !is_too_wide(&real, &plan.root))
}

pub(super) fn is_program(file: &Path) -> bool {
    fs::metadata(file).is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// Whether it exists, and no step on the way to it lies where a tool could have made a link.
fn is_out_of_reach(path: &Path, plan: &Plan) -> bool {
    let is_writable = |real: PathBuf| {
        let mut writable = plan.write.iter().chain(&plan.extra_write).chain([&plan.root]);
        writable.any(|folder| real.starts_with(folder))
    };
    let is_safe = |step: &Path| fs::canonicalize(step).is_ok_and(|real| !is_writable(real));
    path.is_absolute() && path.ancestors().all(is_safe)
}
