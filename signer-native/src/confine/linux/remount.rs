//! Brings a running tool's view up to date with the disk.
//!
//! A mount sits on a file, not on a name. When a program outside replaces that file, as editors and
//! git do, the new one has nothing on it. A cover can be put back. Any other difference takes a new
//! process, since Landlock's rules cannot be changed.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{
    AtFlags, Mode, OFlags, StatVfsMountFlags, StatxAttributes, StatxFlags, fstat, fstatvfs, major,
    minor, openat, statx,
};

use super::{
    layout::{Content, Layout},
    links::{self, is_folder},
    mount_sources::source,
    mounts::{attach, freeze},
    namespaces::Namespaces,
    view::failed,
};

/// Any failure means that the tool must be started again. The supervisor is outside, and `root` is the
/// view's.
pub(super) fn remount(layout: &Layout, root: &OwnedFd, namespaces: &mut Namespaces) -> Result<()> {
    let sources = namespaces.sources.device()?;
    let (mut covered, mut from_sources, mut differing) = (Vec::new(), 0, None);
    for (path, &content) in &layout.entries {
        if !matches!(content, Content::Hidden | Content::Read | Content::Write | Content::Pinned) {
            continue;
        }
        let is_cover = layout.is_cover(path, content);
        match (source(layout, path, content)?, links::open_in(root, path)?) {
            (None, None) => continue,
            (None, Some(_)) if is_cover => continue,
            (Some(real), Some(seen)) if is_in_place(content, &real, &seen, sources)? => {
                from_sources += usize::from(fstat(seen)?.st_dev == sources);
            }
            (Some(_), Some(seen)) if is_cover => {
                cover(layout, path, &seen, namespaces).with_context(|| failed(path))?;
                from_sources += usize::from(content == Content::Hidden);
                covered.push(path);
            }
            // The rest is still covered, for a program that cannot be started again.
            _ => differing = differing.or(Some(path)),
        }
    }
    if let Some(path) = differing {
        bail!("{} was made, removed or replaced", path.display());
    }
    for path in &layout.anchors {
        let Some(seen) = links::open_in(root, path)? else { continue };
        ensure!(is_folder(&seen)? || is_mounted(&seen)?, "{} was replaced", path.display());
    }
    namespaces.step_inside()?;
    ensure!(
        count_mounts(&namespaces.processes, sources)? == from_sources,
        "a denied file was moved, and is hidden under a name that is not denied"
    );
    ensure!(
        covered.is_empty() || !holds_any(&covered)?,
        "the tool opened a withheld file before that was covered"
    );
    Ok(())
}

fn is_in_place(content: Content, real: &OwnedFd, seen: &OwnedFd, sources: u64) -> io::Result<bool> {
    let (real_file, seen_file) = (fstat(real)?, fstat(seen)?);
    let is_same = (real_file.st_dev, real_file.st_ino) == (seen_file.st_dev, seen_file.st_ino);
    Ok(is_mounted(seen)?
        && match content {
            Content::Hidden => seen_file.st_dev == sources,
            Content::Read => is_same && fstatvfs(seen)?.f_flag.contains(StatVfsMountFlags::RDONLY),
            Content::Pinned => true,
            _ => is_same,
        })
}

fn is_mounted(place: &OwnedFd) -> io::Result<bool> {
    let status = statx(place, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
    Ok(status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

fn cover(layout: &Layout, path: &Path, place: &OwnedFd, namespaces: &mut Namespaces) -> Result<()> {
    let mount = namespaces.sources.make(layout, path, layout.at(path))?;
    let mount = mount.context("it was removed just now")?;
    freeze(&mount, false)?;
    namespaces.step_inside()?;
    attach(mount, place)?;
    Ok(namespaces.step_outside()?)
}

/// How many mounts of the view show a file or folder of this device.
fn count_mounts(processes: &OwnedFd, device: u64) -> io::Result<usize> {
    let mut table = Vec::new();
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    File::from(openat(processes, "self/mountinfo", flags, Mode::empty())?)
        .read_to_end(&mut table)?;
    let device = format!("{}:{}", major(device), minor(device));
    let is_from_device = |line: &&str| {
        let mut fields = line.split(' ').skip(2);
        fields.next() == Some(&device) && fields.next() != Some("/")
    };
    Ok(String::from_utf8_lossy(&table).lines().filter(is_from_device).count())
}

/// Whether a process of the tool is already past one of the new covers, or has mounts of its own
/// that lack them. Without a /proc in the view nobody can tell, which is an error.
fn holds_any(covered: &[&PathBuf]) -> io::Result<bool> {
    fs::metadata("/proc/1")?;
    let view = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
    let is_tool = |path: &PathBuf| path.join("cwd").is_symlink() && !path.ends_with("1");
    let root = statx(rustix::fs::CWD, "/", AtFlags::empty(), StatxFlags::MNT_ID)?.stx_mnt_id;
    for process in view.filter(is_tool) {
        let its_root =
            statx(rustix::fs::CWD, process.join("root/."), AtFlags::empty(), StatxFlags::MNT_ID);
        let open = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        let held = open.map(|entry| entry.path()).chain([process.join("cwd")]);
        let mut held = held.filter_map(|link| fs::read_link(link).ok());
        if its_root.is_ok_and(|its| its.stx_mnt_id != root)
            || held.any(|file| covered.iter().any(|cover| file.starts_with(cover)))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
