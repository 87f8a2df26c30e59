//! Bounded reads and all-or-nothing writes.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use toolstamp_verifier::{json::MAX_BYTES, text::visible};
use walkdir::WalkDir;

/// Opens a regular file. A pipe in its place is refused, since reading one could wait for ever.
pub(crate) fn open_regular(path: &Path) -> io::Result<(File, fs::Metadata)> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok((file, metadata))
}

/// Reads a regular file up to one byte past the verifier's limit, so that the verifier refuses it.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    open_regular(path)
        .and_then(|(file, metadata)| read_bounded(file, metadata.len()))
        .with_context(|| format!("cannot read {}", path.display()))
}

/// Like [`read`], with `None` for a file that does not exist.
pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match read(path) {
        Err(error) if io_kind(&error) == Some(io::ErrorKind::NotFound) => Ok(None),
        other => other.map(Some),
    }
}

/// Like [`read`], for a file that the user named: it may be a pipe, and `-` is standard input.
pub(crate) fn read_input(path: &Path) -> Result<Vec<u8>> {
    if path == Path::new("-") {
        return read_bounded(io::stdin(), 0).context("cannot read standard input");
    }
    File::open(path)
        .and_then(|file| read_bounded(file, 0))
        .with_context(|| format!("cannot read {}", path.display()))
}

fn read_bounded(source: impl Read, expected: u64) -> io::Result<Vec<u8>> {
    let limit = MAX_BYTES as u64 + 1;
    let mut bytes = Vec::with_capacity(expected.min(limit) as usize);
    source.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The kind of the I/O error behind an error, if there is one.
pub(crate) fn io_kind(error: &anyhow::Error) -> Option<io::ErrorKind> {
    error.downcast_ref::<io::Error>().map(io::Error::kind)
}

/// Replaces or creates a file so that a crash leaves it either old or new. An existing file keeps
/// its permissions, and a link keeps pointing at it; a new one gets `mode` less the umask.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let write = || -> io::Result<()> {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().unwrap_or(&target);
        let mut temporary = tempfile::Builder::new()
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder)?;
        if let Ok(old) = fs::metadata(&target) {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        temporary.write_all(bytes)?;
        temporary.as_file().sync_data()?;
        temporary.persist(&target)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// The named files, and every `*.json` below the named folders, in a stable order. What cannot be
/// listed is an error in its place, so that a caller can report the rest.
pub(crate) fn json_files(paths: &[PathBuf]) -> Vec<Result<PathBuf>> {
    let mut found = Vec::new();
    for path in paths {
        if !path.is_dir() {
            found.push(Ok(path.clone()));
            continue;
        }
        for entry in WalkDir::new(path).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.file_type().is_dir() || !is_json(entry.path()) => {}
                Ok(entry) => found.push(Ok(entry.into_path())),
                Err(error) => found.push(Err(error.into())),
            }
        }
    }
    found
}

/// Whether the name ends in `.json`, in any letter case.
pub(crate) fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// A path as a terminal may show it.
pub(crate) fn shown(path: &Path) -> String {
    visible(&path.to_string_lossy()).into_owned()
}
