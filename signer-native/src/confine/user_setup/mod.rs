//! Lends an agent's commands what makes the user's own work: the programs on their `PATH`, and their
//! tools' settings, less the secrets in them. Only a sandbox with a lasting home folder gets these.

mod copies;
mod git;
mod programs;
mod settings;

use std::path::{Path, PathBuf};

use self::settings::Settings;
use super::Plan;
use crate::store::{places, variables::Variables};

/// The variables that set the user's tools up. They go before those of the manifest.
pub(super) fn variables(plan: &Plan) -> Variables {
    let lent = plan.home().and(places::home()).map(|user| {
        let mut lent = Settings::new(&user).variables();
        lent.extend(programs::python_user_base(&user));
        lent
    });
    lent.unwrap_or_default()
}

/// Adds the files, which are looked for once for each sandbox.
pub(super) fn lend(plan: &mut Plan, home: Option<PathBuf>) {
    let Some((home, user)) = home.zip(places::home()) else { return };
    let (folders, mut settings) = (programs::folders(plan), Settings::new(&user));
    let is_denied = |file: &Path| {
        let spellings = [file.canonicalize().unwrap_or_default(), file.into()];
        plan.denied.iter().any(|denied| spellings.iter().any(|file| file.starts_with(denied)))
    };
    let mut copies = settings.files(is_denied);
    let git = git::global(&folders, &plan.root, &mut settings);
    copies.push((".gitconfig", git.filter(|_| !is_denied(&user.join(".gitconfig")))));
    // The variables may name files too.
    settings.variables();
    let mut read = programs::needs(&folders, &plan.root);
    read.extend(settings.named);
    read.retain(|path| programs::may_be_lent(path, plan));
    plan.extra_read.extend(read);
    for (name, text) in copies {
        // Only a command can have put something in the way, and it could as well edit the copy.
        let _ = copies::put(&home, name, text.as_deref());
    }
}
