//! A project's place on this machine.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use toolstamp_verifier::project::Layout;

use crate::Disk;

/// The project with this real root, as this process's environment shows the machine.
pub fn layout_at(root: &Path) -> io::Result<Layout> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
    let mut layout = Layout {
        root: path_text(root)?,
        trust: None,
        named_state: None,
        state: String::new(),
        require_signed_policy: false,
        search_path: folders
            .filter_map(|folder| path_text(&folder.components().collect::<PathBuf>()).ok())
            .collect(),
        home: home().and_then(|home| path_text(&home).ok()),
        config_home: folder_in("XDG_CONFIG_HOME"),
        state_home: folder_in("XDG_STATE_HOME"),
        pyenv_version: env::var("PYENV_VERSION").ok(),
    };
    layout.locate_state(&Disk::new(|| false));
    Ok(layout)
}

fn folder_in(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|folder| folder.starts_with('/'))
}

/// The user's home folder, if it is absolute.
pub fn home() -> Option<PathBuf> {
    env::home_dir().filter(|home| home.is_absolute()).map(|home| home.components().collect())
}

/// A path as the verifier takes it.
pub fn path_text(path: &Path) -> io::Result<String> {
    let refusal = || format!("{} is not UTF-8; rename the folder", path.display());
    path.to_str().map(str::to_owned).ok_or_else(|| io::Error::other(refusal()))
}
