//! Reads that cannot hang, and writes that a crash cannot leave half done.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

use sha2::{Digest as _, Sha256};
use toolstamp_verifier::Digest;

/// Opens a regular file. A pipe in its place is refused, since reading one could wait for ever.
pub fn open_regular(path: &Path) -> io::Result<(File, fs::Metadata)> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = regular(file.metadata()?)?;
    Ok((file, metadata))
}

/// The digest of a file's raw bytes.
pub fn digest(path: &Path) -> io::Result<Digest> {
    let mut reader = BufReader::with_capacity(1 << 16, open_regular(path)?.0);
    let mut hash = Sha256::new();
    while !reader.fill_buf()?.is_empty() {
        hash.update(reader.buffer());
        reader.consume(reader.buffer().len());
    }
    Ok(<[u8; 32]>::from(hash.finalize()).into())
}

/// Replaces or creates a file so that a crash leaves it either old or new. An existing file keeps
/// its permissions, and a link keeps pointing at it; a new one gets `mode` less the umask.
pub fn replace<T, E: From<io::Error>>(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut dyn Write) -> Result<T, E>,
) -> Result<T, E> {
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().unwrap_or(&target);
    let mut temporary =
        tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    if let Ok(old) = fs::metadata(&target) {
        temporary.as_file().set_permissions(regular(old)?.permissions())?;
    }
    let result = fill(temporary.as_file_mut())?;
    temporary.as_file().sync_data()?;
    temporary.persist(&target).map_err(|failure| failure.error)?;
    Ok(result)
}

/// Takes a chain's lock until the file is closed. `false` if another process has it.
pub fn try_lock(chain: &File) -> io::Result<bool> {
    match chain.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Makes a new name in a folder outlast a power cut.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn regular(found: fs::Metadata) -> io::Result<fs::Metadata> {
    if found.is_file() { Ok(found) } else { Err(io::Error::other("not a regular file")) }
}
