//! Builds a file system that holds only what the layout lists, and moves into it.

use std::{
    fs::File,
    io::{self, Read},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::Path,
};

use anyhow::{Context, Result};
use rustix::{
    fs::{self, CWD, Mode, OFlags},
    io::Errno,
    mount::{MountPropagationFlags, UnmountFlags, mount_change, unmount},
    process::{chdir, fchdir, pivot_root},
};

use super::{
    layout::{Content, Layout},
    links::{self, is_folder},
    mounts::{self, attach, bind, freeze},
};
use crate::{confine::protocol::NoNamespaces, store::files};

/// A pinned file up to this size is copied, so that no later write reaches the tool. Larger ones
/// are programs, and the kernel refuses to write to a program that is running.
const MAX_COPY: u64 = 16 << 20;

/// The caller has a mount namespace of its own.
pub(super) fn enter(layout: &Layout) -> Result<()> {
    let stock = stock().context(NoNamespaces)?;
    let failed = |path: &Path| format!("cannot confine the tool at {}", path.display());

    // Every mount is made before any is attached, so that none holds a copy of the view.
    let mut parts = Vec::new();
    for (path, &entry) in &layout.entries {
        let mount = make(path, entry, &stock, parts.len()).with_context(|| failed(path))?;
        parts.extend(mount.map(|mount| (path, entry, mount)));
    }
    let mut anchors = Vec::new();
    for path in &layout.anchors {
        let source = links::open_at(CWD, path, OFlags::NOFOLLOW).with_context(|| failed(path))?;
        anchors.extend(source.map(bind).transpose()?.map(|mount| (path, mount)));
    }

    let ((_, _, root), inner) = parts.split_first().context("the layout has no root")?;
    attach(root, File::open("/")?)?;
    let view = View { layout, root };
    for (path, mount) in &anchors {
        view.anchor_folder(mount).with_context(|| failed(path))?;
    }
    for (path, _, mount) in inner {
        view.attach(path, mount).with_context(|| failed(path))?;
    }
    for (path, mount) in &anchors {
        if !is_folder(mount)? {
            view.attach(path, mount).with_context(|| failed(path))?;
        }
    }
    for (path, text) in &layout.links {
        view.link(path, text).with_context(|| failed(path))?;
    }
    for (_, entry, mount) in &parts {
        if matches!(entry, Content::Empty | Content::Hidden) {
            freeze(mount, false)?;
        }
    }
    move_into(root).context("cannot enter the tool's file system")
}

/// A folder in memory for the files that the view does not take from the disk. It is attached
/// because older kernels bind nothing from a loose mount, and goes away with the old root.
fn stock() -> io::Result<OwnedFd> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let stock = mounts::create("tmpfs", &[])?;
    attach(&stock, File::open("/proc/tty")?)?;
    // Proves that the kernel has the newest of the calls that the view needs.
    freeze(bind(&stock)?, false)?;
    Ok(stock)
}

/// The mount for an entry; `None` where there is nothing to show.
fn make(
    path: &Path,
    entry: Content,
    stock: &OwnedFd,
    number: usize,
) -> io::Result<Option<OwnedFd>> {
    let folder = |mode| mounts::create("tmpfs", &[("mode", mode)]);
    let file = |content: &mut dyn Read, mode| {
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(stock, number.to_string(), flags, mode)?);
        io::copy(content, &mut file)?;
        bind(file)
    };
    let mount = match entry {
        Content::Empty => return folder("755").map(Some),
        Content::Scratch => return folder("700").map(Some),
        // A container that masks parts of its own /proc may not mount another.
        Content::Processes => mounts::create("proc", &[]).or_else(|_| folder("555"))?,
        _ => match (entry, links::open(path)?) {
            (_, None) => return Ok(None),
            (Content::Write, Some(source)) => return bind(source).map(Some),
            // It can be passed through, to a pinned file, but not listed.
            (Content::Hidden, Some(source)) if is_folder(&source)? => {
                return folder("111").map(Some);
            }
            (Content::Hidden, _) => file(&mut io::empty(), Mode::empty())?,
            (Content::Pinned, Some(source)) => match files::open_regular(path)? {
                (_, metadata) if metadata.len() > MAX_COPY => bind(source)?,
                (content, metadata) => {
                    file(&mut content.take(MAX_COPY), Mode::from_raw_mode(metadata.mode() & 0o777))?
                }
            },
            (_, Some(source)) => bind(source)?,
        },
    };
    freeze(&mount, true)?;
    Ok(Some(mount))
}

struct View<'a> {
    layout: &'a Layout,
    root: &'a OwnedFd,
}

impl View<'_> {
    fn attach(&self, path: &Path, mount: &OwnedFd) -> io::Result<()> {
        attach(mount, self.place(path, is_folder(mount)?)?)
    }

    /// The kernel moves or removes no folder that has a mount on it anywhere in the namespace. A
    /// mount in its own place would also stop renames across it, so these are stacked out of
    /// sight, each on the one before, and the real /dev goes on top.
    fn anchor_folder(&self, mount: &OwnedFd) -> io::Result<()> {
        if is_folder(mount)? { self.attach(Path::new("/dev"), mount) } else { Ok(()) }
    }

    /// A link inside a granted folder is there already.
    fn link(&self, path: &Path, text: &Path) -> io::Result<()> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        if self.is_ours(parent) {
            fs::symlinkat(text, self.place(parent, true)?, name)?;
        }
        Ok(())
    }

    /// Opens a path in the view. What is missing is made, though never on the real disk.
    fn place(&self, path: &Path, folder: bool) -> io::Result<OwnedFd> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return self.root.try_clone();
        };
        let inside = path.strip_prefix("/").unwrap_or(path);
        let open = || links::open_at(self.root, inside, OFlags::NOFOLLOW);
        if let Some(place) = open()? {
            return Ok(place);
        }
        if self.is_ours(parent) {
            let parent = self.place(parent, true)?;
            if folder {
                fs::mkdirat(parent, name, Mode::from_raw_mode(0o755))?;
            } else {
                fs::mknodat(parent, name, fs::FileType::RegularFile, Mode::empty(), 0)?;
            }
        }
        open()?.ok_or(Errno::NOENT.into())
    }

    fn is_ours(&self, folder: &Path) -> bool {
        matches!(self.layout.at(folder), Content::Empty | Content::Hidden | Content::Scratch)
    }
}

fn move_into(root: &OwnedFd) -> io::Result<()> {
    fchdir(root)?;
    // This stacks the old root on the new one, which spares a folder to put it in.
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    Ok(chdir("/")?)
}
