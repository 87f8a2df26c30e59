//! The steps by which the verifier makes or moves a project's state.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, symlink},
    path::Path,
    process::{Command, Stdio},
};

use toolstamp_verifier::project::FileChange;

use crate::files;

/// The folder above its path exists.
pub(crate) fn make(change: FileChange<'_>) -> io::Result<()> {
    match change {
        FileChange::CreateFolder { path } => fs::create_dir_all(path),
        FileChange::RemoveFolder { path } => fs::remove_dir(path),
        FileChange::CreateSecret { path, text } => {
            let mut file = File::options().write(true).create_new(true).mode(0o400).open(path)?;
            file.write_all(text.as_bytes())?;
            file.sync_data()
        }
        FileChange::Link { path, text } => symlink(text, path),
        FileChange::Rename { from, path } => fs::rename(from, path),
        FileChange::Copy { from, path } => copy(from.as_ref(), path.as_ref()),
    }
}

pub(crate) fn git(arguments: &[&str]) -> io::Result<Vec<u8>> {
    let kept = env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"GIT_"));
    let mut git = Command::new("git");
    let ran = git.args(arguments).env_clear().envs(kept).stdin(Stdio::null()).output()?;
    match ran.status.success() {
        true => Ok(ran.stdout),
        false => Err(io::Error::other(String::from_utf8_lossy(&ran.stderr))),
    }
}

fn copy(from: &Path, path: &Path) -> io::Result<()> {
    let (mut source, found) = files::open_regular(from)?;
    let mut copy = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    io::copy(&mut source, copy.as_file_mut())?;
    copy.as_file().set_permissions(found.permissions())?;
    copy.as_file().set_modified(found.modified()?)?;
    copy.as_file().sync_all()?;
    copy.persist(path).map(drop).map_err(|failure| failure.error)
}
