//! Lends an agent's commands what makes the user's own work: the programs on their `PATH`, and their
//! tools' settings, less the secrets in them.

mod copies;
mod git;
mod programs;
mod settings;

use std::path::{Path, PathBuf};

pub(crate) use self::programs::is_out_of_reach;
use self::settings::Settings;
use super::Plan;
use crate::store::places;

pub(super) struct UserSetup {
    /// The sandbox's home folder.
    home: PathBuf,
    settings: Settings,
}

impl UserSetup {
    /// Adds the user's variables, before those of the manifest. Only a sandbox with a lasting home
    /// folder is lent anything.
    pub(super) fn begin(plan: &mut Plan) -> Option<Self> {
        let (home, user) = plan.home().zip(places::home())?;
        let given = plan.environment.iter().map(|(name, _)| name.clone());
        let mut settings = Settings::new(&user, given.collect());
        let lent = settings.variables().into_iter().chain(programs::python_user_base(&user));
        plan.environment.splice(..0, lent);
        Some(Self { home, settings })
    }

    /// Adds the files, which are looked for once for each sandbox.
    pub(super) fn lend(self, plan: &mut Plan) {
        let (Self { home, mut settings }, folders) = (self, programs::folders(plan));
        let is_denied = |file: &Path| {
            let spellings = [file.canonicalize().unwrap_or_default(), file.into()];
            plan.denied.iter().any(|denied| spellings.iter().any(|file| file.starts_with(denied)))
        };
        let mut copies = settings.files(is_denied);
        let git = git::global(&folders, &plan.root, &mut settings);
        copies.push((".gitconfig", git.filter(|_| !is_denied(&settings.place("~/.gitconfig")))));
        for (name, text) in copies {
            // Only a command can have put something in the way, and it could as well edit the copy.
            let _ = copies::put(&home, name, text.as_deref());
        }
        let mut read = programs::needs(&folders, plan);
        read.extend(settings.named);
        read.retain(|path| programs::may_be_lent(path, plan));
        plan.extra_read.extend(read);
        plan.denied.extend(programs::denied_among(&folders, plan));
    }
}
