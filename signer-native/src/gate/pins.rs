//! Spares a gateway from hashing a large program for every call.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use toolstamp_verifier::Digest;

use super::lock;
use crate::files;

/// The coarsest file times in use are two seconds apart. A file that changed more lately than
/// that could change again and keep its stamp.
const SETTLING_SECONDS: i64 = 3;

/// Device, inode, size and change time. Unlike the modification time, a program cannot set that.
type Stamp = (u64, u64, u64, i64, i64);

#[derive(Default)]
pub(super) struct PinCache(Mutex<HashMap<PathBuf, (Stamp, Digest)>>);

impl PinCache {
    pub(super) fn digest(&self, path: &Path) -> io::Result<Digest> {
        let file = fs::metadata(path)?;
        let stamp = (file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec());
        if let Some((_, digest)) = lock(&self.0).get(path).filter(|(known, _)| *known == stamp) {
            return Ok(*digest);
        }
        let settled = jiff::Timestamp::now().as_second() - file.ctime() >= SETTLING_SECONDS;
        let digest = files::digest(path)?;
        if settled {
            lock(&self.0).insert(path.into(), (stamp, digest));
        }
        Ok(digest)
    }
}
