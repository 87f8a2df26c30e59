//! Empty folders for the writable paths that do not exist yet, since only what exists can be given.
//!
//! Removing a folder undoes the mounts on it in every namespace. So the calls that use a
//! placeholder share a lock on it, and the last one to finish removes it.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::fd::OwnedFd,
    path::Path,
};

use rustix::{
    fs::{self, AtFlags, FlockOperation, Mode, OFlags},
    io::{Errno, Result},
};

/// Tells a placeholder from the user's own folders: sticky, yet closed to everyone else.
const MARK: u32 = 0o1700;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

#[derive(Default)]
pub(super) struct Placeholders(Vec<Placeholder>);

struct Placeholder {
    parent: OwnedFd,
    name: OsString,
    lock: OwnedFd,
}

impl Placeholders {
    /// Makes sure that something is at the path, if the user could put something there.
    pub(super) fn hold(&mut self, path: &Path) -> io::Result<()> {
        let mut parent = fs::open("/", FOLDER | OFlags::PATH, Mode::empty())?;
        for name in path.iter().skip(1) {
            parent = match self.enter(&parent, name) {
                Ok(folder) => folder,
                Err(Errno::NOTDIR) => break,
                Err(error) => return Err(error.into()),
            };
        }
        Ok(())
    }

    /// Goes round again whenever another call made or removed the folder meanwhile.
    fn enter(&mut self, parent: &OwnedFd, name: &OsStr) -> Result<OwnedFd> {
        if fs::fstat(parent)?.st_nlink == 0 {
            return Err(Errno::NOENT);
        }
        let folder = match fs::openat(parent, name, FOLDER | OFlags::PATH, Mode::empty()) {
            Err(Errno::NOENT) => match fs::mkdirat(parent, name, Mode::from_raw_mode(MARK)) {
                Ok(()) | Err(Errno::EXIST) => return self.enter(parent, name),
                Err(error) => return Err(error),
            },
            other => other?,
        };
        if fs::fstat(&folder)?.st_mode & 0o1777 == MARK {
            let lock = match fs::openat(&folder, ".", FOLDER, Mode::empty()) {
                Err(Errno::NOENT) => return self.enter(parent, name),
                other => other?,
            };
            fs::flock(&lock, FlockOperation::LockShared)?;
            if fs::fstat(&lock)?.st_nlink > 0 {
                let parent = rustix::io::fcntl_dupfd_cloexec(parent, 0)?;
                self.0.push(Placeholder { parent, name: name.to_owned(), lock });
                return Ok(folder);
            }
        }
        if fs::fstat(&folder)?.st_nlink == 0 { self.enter(parent, name) } else { Ok(folder) }
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        for placeholder in self.0.drain(..).rev() {
            // Failing means that another call still holds it.
            let _ = placeholder.release();
        }
    }
}

impl Placeholder {
    fn release(self) -> Result<()> {
        fs::flock(&self.lock, FlockOperation::Unlock)?;
        fs::flock(&self.lock, FlockOperation::NonBlockingLockExclusive)?;
        // Once another call has removed ours, the name may be a newer placeholder's.
        if fs::fstat(&self.lock)?.st_nlink == 0 {
            return Ok(());
        }
        fs::unlinkat(&self.parent, &self.name, AtFlags::REMOVEDIR).or_else(|_| {
            // It has been filled, so it is an ordinary folder from now on.
            let mode = fs::fstat(&self.parent)?.st_mode & 0o755;
            fs::fchmod(&self.lock, Mode::from_raw_mode(mode))
        })
    }
}
