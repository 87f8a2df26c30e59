//! The user's own folders, which lie outside every project.

use std::{
    env,
    fs::DirBuilder,
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use toolstamp_verifier::Digest;

/// Where programs keep their settings.
pub(crate) fn settings() -> Option<PathBuf> {
    folder("XDG_CONFIG_HOME", ".config")
}

/// Where programs keep what should last, and stay on this machine.
pub(crate) fn state() -> Option<PathBuf> {
    folder("XDG_STATE_HOME", ".local/state")
}

/// Where programs keep what they can do without.
pub(crate) fn cache() -> Option<PathBuf> {
    folder("XDG_CACHE_HOME", ".cache")
}

/// A file name that stands for a path.
pub(crate) fn name_for(path: &Path) -> String {
    Digest::of_bytes(path.as_os_str().as_bytes()).hex()
}

/// Makes a folder, and those above it, that only this user can open.
pub(crate) fn create_private_folder(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot create {}", path.display()))
}

fn folder(variable: &str, usual: &str) -> Option<PathBuf> {
    let named = env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    named.or_else(|| Some(env::home_dir()?.join(usual)))
}
