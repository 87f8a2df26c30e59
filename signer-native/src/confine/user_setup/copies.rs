//! Puts a file into a folder that tools can write, and so follows no link there.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::OwnedFd,
    path::Path,
};

use rustix::fs::{AtFlags, Mode, OFlags, mkdirat, openat, unlinkat};

/// With no text, the file is only removed.
pub(super) fn put(home: &Path, name: &str, text: Option<&str>) -> io::Result<()> {
    let (mut folder, mut steps) = (OwnedFd::from(File::open(home)?), name.split('/'));
    let name = steps.next_back().unwrap_or_default();
    for step in steps {
        if text.is_some() {
            // It may be there already.
            let _ = mkdirat(&folder, step, Mode::RWXU);
        }
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        folder = openat(&folder, step, flags, Mode::empty())?;
    }
    let _ = unlinkat(&folder, name, AtFlags::empty());
    let Some(text) = text else { return Ok(()) };
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
    File::from(openat(&folder, name, flags, Mode::RUSR | Mode::WUSR)?).write_all(text.as_bytes())
}
