//! A cheap way to tell that files are unchanged.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// Device, inode, size and change time in nanoseconds. Unlike the modification time, a program
/// cannot set that.
type Stamp = (u64, u64, u64, i128);

const MILLISECOND: i128 = 1_000_000;

/// What some paths were like just before they were read. The default holds for nothing.
#[derive(Default)]
pub(super) struct Stamps(Option<Vec<(PathBuf, Option<Stamp>)>>);

impl Stamps {
    /// Call it before reading the paths.
    pub(super) fn take(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let settled = |path: PathBuf| {
            let stamp = stamp(&path);
            stamp.is_none_or(is_settled).then_some((path, stamp))
        };
        Self(paths.into_iter().map(settled).collect())
    }

    /// Whether the paths are certainly as they were.
    pub(super) fn hold(&self) -> bool {
        self.0.as_ref().is_some_and(|seen| seen.iter().all(|(path, then)| stamp(path) == *then))
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::metadata(path).ok()?;
    let changed = i128::from(file.ctime()) * 1000 * MILLISECOND + i128::from(file.ctime_nsec());
    Some((file.dev(), file.ino(), file.size(), changed))
}

/// A file that changed within one tick of its file system's clock could change again unseen. A
/// round time gives away a coarse clock, whose ticks are up to two seconds apart.
fn is_settled((.., changed): Stamp) -> bool {
    let tick_ms = if changed % (10 * MILLISECOND) == 0 { 3000 } else { 50 };
    jiff::Timestamp::now().as_nanosecond() - changed > tick_ms * MILLISECOND
}
