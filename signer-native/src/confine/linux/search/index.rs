//! The matches in a project and its other allowed folders, kept from call to call.
//!
//! The kernel queues an inotify event before the change that caused it returns. So once the queue
//! is read to its end, the index holds all that happened before the call was decided.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ffi::OsStr,
    mem::MaybeUninit,
    ops::Bound,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    sync::{Arc, Once},
};

use anyhow::Result;
use rustix::{
    fs::{
        inotify::{self, CreateFlags, ReadFlags, WatchFlags},
        statfs,
    },
    io::{Errno, ioctl_fionread},
};

use super::{Found, Search};
use crate::{
    confine::{platform::withheld::Patterns, protocol::Match},
    terminal,
};

/// The magic numbers of ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS, F2FS and bcachefs. A file system
/// that is shared with another machine reports none of the changes that are made there.
const LOCAL: [u32; 8] = [
    0xEF53,
    0x5846_5342,
    0x9123_683E,
    0x0102_1994,
    0x794C_7630,
    0x2FC1_2FC1,
    0xF2F5_2010,
    0xCA45_1A4E,
];

/// The same allocation for as long as none of these files was made, removed or replaced.
pub(in crate::confine) type Matches = Arc<[Match]>;

pub(in crate::confine::platform) struct Index {
    patterns: Patterns,
    found: Found,
    matches: Matches,
    /// Without them, the project is searched anew each time.
    watches: Option<Watches>,
    may_watch: bool,
}

struct Watches {
    queue: OwnedFd,
    numbers: BTreeMap<PathBuf, i32>,
    folders: HashMap<i32, PathBuf>,
}

impl Index {
    pub(in crate::confine::platform) fn new(patterns: Patterns, may_watch: bool) -> Self {
        Self { patterns, found: Found::new(), matches: Arc::new([]), watches: None, may_watch }
    }

    /// The matches, if they are known to be current without a look at the disk.
    pub(in crate::confine::platform) fn unchanged(&self) -> Option<Matches> {
        let watches = self.watches.as_ref()?;
        let is_quiet = ioctl_fionread(&watches.queue) == Ok(0);
        (is_quiet && watches.unwatched(&self.patterns).is_empty()).then(|| self.matches.clone())
    }

    pub(in crate::confine::platform) fn refresh(&mut self) -> Result<Matches> {
        let mut watches = self.watches.take();
        let changed = watches.as_ref().and_then(|watches| watches.changes(&self.patterns));
        let mut is_new = changed.is_none();
        let changed = changed.unwrap_or_else(|| {
            watches = self.may_watch.then(Watches::new).flatten();
            self.patterns.folders().map(Path::to_owned).collect()
        });
        for path in &changed {
            is_new |= !take_below(&mut self.found, path).is_empty();
            watches.iter_mut().for_each(|watches| watches.forget(path));
        }
        let kept = self.found.len();
        for path in changed.iter().filter(|path| !has_ancestor(&changed, path)) {
            let entering = |folder: &Path| {
                if let Some(Err(error)) = watches.as_mut().map(|watches| watches.add(folder)) {
                    self.may_watch = error == Errno::EXIST;
                    watches = None;
                }
            };
            Search { patterns: &self.patterns, found: &mut self.found, entering }
                .run(path, path)?;
        }
        if is_new || self.found.len() != kept {
            let found = self.found.iter();
            self.matches =
                found.map(|(path, &unreadable)| Match { path: path.into(), unreadable }).collect();
        }
        self.watches = watches;
        Ok(self.matches.clone())
    }
}

impl Watches {
    fn new() -> Option<Self> {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self { queue, numbers: BTreeMap::new(), folders: HashMap::new() })
    }

    /// Fails with `EXIST` for a folder that is known under another path, perhaps only because it
    /// is being moved.
    fn add(&mut self, folder: &Path) -> Result<(), Errno> {
        static TOO_MANY: Once = Once::new();
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let itself = WatchFlags::ATTRIB | WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF;
        let flags = names | itself | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        let number = match inotify::add_watch(&self.queue, folder, flags) {
            // The watch on its parent tells when that changes.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::NAMETOOLONG) => return Ok(()),
            Err(Errno::NOSPC) => {
                TOO_MANY.call_once(|| terminal::warning(
                    "the project has more folders than can be watched, so each call searches it for denied files; raise fs.inotify.max_user_watches to make calls faster",
                ));
                return Err(Errno::NOSPC);
            }
            other => other?,
        };
        if statfs(folder).is_ok_and(|system| !LOCAL.contains(&(system.f_type as u32))) {
            return Err(Errno::REMOTE);
        }
        self.numbers.insert(folder.to_owned(), number);
        self.folders.insert(number, folder.to_owned()).map_or(Ok(()), |_| Err(Errno::EXIST))
    }

    fn forget(&mut self, folder: &Path) {
        for number in take_below(&mut self.numbers, folder) {
            self.folders.remove(&number);
            // It has gone by itself if the folder has.
            let _ = inotify::remove_watch(&self.queue, number);
        }
    }

    /// The allowed folders that have been made since the last search. No watch tells of those.
    fn unwatched(&self, patterns: &Patterns) -> BTreeSet<PathBuf> {
        let is_watched = |start: &&Path| start.ancestors().any(|up| self.numbers.contains_key(up));
        let is_folder = |start: &&Path| start.symlink_metadata().is_ok_and(|found| found.is_dir());
        patterns
            .folders()
            .filter(|start| !is_watched(start))
            .filter(is_folder)
            .map(Path::to_owned)
            .collect()
    }

    /// The paths that must be searched again, or `None` for the whole project.
    fn changes(&self, patterns: &Patterns) -> Option<BTreeSet<PathBuf>> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
        let mut changed = self.unwatched(patterns);
        loop {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Some(changed),
                other => other.ok()?,
            };
            let (kind, folder) = (event.events(), self.folders.get(&event.wd()));
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            match (folder, name) {
                _ if kind.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT) => {
                    return None;
                }
                (Some(folder), None) if patterns.folders().any(|start| start == folder) => {
                    return None;
                }
                (Some(folder), Some(name))
                    if kind.contains(ReadFlags::ISDIR)
                        || (!kind.contains(ReadFlags::ATTRIB) && patterns.turn_on(name)) =>
                {
                    changed.insert(folder.join(name));
                }
                _ => {}
            }
        }
    }
}

fn has_ancestor(paths: &BTreeSet<PathBuf>, path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| paths.contains(folder))
}

/// Removes a path and all below it.
fn take_below<T>(map: &mut BTreeMap<PathBuf, T>, top: &Path) -> Vec<T> {
    let from = map.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
    let below: Vec<_> =
        from.map(|(path, _)| path).take_while(|path| path.starts_with(top)).cloned().collect();
    below.iter().filter_map(|path| map.remove(path)).collect()
}
