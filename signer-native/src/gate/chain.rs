//! One hash chain, which one process at a time extends.
//!
//! A process locks the first `cli-N.jsonl` that is free, so there are as many chains as there have
//! been processes at once. Nothing that was written is ever changed: a chain that a crash left
//! with a torn last line is passed over.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result, bail, ensure};
use toolstamp_verifier::documents::record::{Head, Record};

use super::lock;
use crate::store::files;

/// Far more than there can be processes, so that a folder which refuses every name ends the search.
const MAX_CHAINS: u32 = 100_000;
/// Above the longest record, which the limits on targets and rules bound.
const MAX_LINE: u64 = 12 << 20;

pub(super) struct Chain {
    path: PathBuf,
    file: File,
    identity: (u64, u64),
    /// `None` once a write or a sync has failed.
    end: Mutex<Option<End>>,
    /// How many records are known to be on disk.
    synced: Mutex<u64>,
}

#[derive(Clone, Copy)]
struct End {
    head: Head,
    length: u64,
}

impl Chain {
    pub(super) fn take(folder: &Path) -> Result<Self> {
        for number in 1..=MAX_CHAINS {
            let path = folder.join(format!("cli-{number}.jsonl"));
            let taken = Self::try_take(&path, folder);
            if let Some(chain) = taken.with_context(|| format!("cannot open {}", path.display()))? {
                return Ok(chain);
            }
        }
        bail!("{} has no chain that can be extended", folder.display())
    }

    fn try_take(path: &Path, folder: &Path) -> io::Result<Option<Self>> {
        let file = match File::options().read(true).append(true).create(true).open(path) {
            // Another user's chain.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && path.exists() => {
                return Ok(None);
            }
            opened => opened?,
        };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let length = metadata.len();
        let head = match length {
            0 => files::sync_folder(folder).map(|()| Some(Head::default()))?,
            _ => last_line(&file, length)?.and_then(|line| Head::after(&line)),
        };
        Ok(head.map(|head| Self {
            path: path.into(),
            file,
            identity: (metadata.dev(), metadata.ino()),
            end: Mutex::new(Some(End { head, length })),
            synced: Mutex::new(0),
        }))
    }

    /// Whether the file is still where it was, and as this process left it. A record added to a
    /// deleted chain would be lost.
    pub(super) fn is_in_place(&self) -> bool {
        let (found, end) = (fs::metadata(&self.path).ok(), *lock(&self.end));
        found.zip(end).is_some_and(|(found, end)| {
            (found.dev(), found.ino()) == self.identity && found.len() == end.length
        })
    }

    /// Gives the record's `seq`.
    pub(super) fn append(&self, record: Record) -> Result<u64> {
        let mut slot = lock(&self.end);
        let End { mut head, length } = slot.take().context("an earlier write to the log failed")?;
        let (seq, line) = (head.seq(), head.append(record));
        if let Err(error) = (&self.file).write_all(line.as_bytes()) {
            // If this fails too, the line stays torn and the next writer passes the chain over.
            let _ = self.file.set_len(length);
            return Err(error).with_context(|| format!("cannot write {}", self.path.display()));
        }
        *slot = Some(End { head, length: length + line.len() as u64 });
        Ok(seq)
    }

    /// Returns once this record is on disk. One sync serves all who wrote before it began.
    pub(super) fn sync(&self, seq: u64) -> Result<()> {
        let mut synced = lock(&self.synced);
        if *synced <= seq {
            let written = lock(&self.end).map_or(0, |end| end.head.seq());
            ensure!(written > seq, "an earlier write to the log failed");
            // After a failed sync the kernel may drop the data, and report the next as a success.
            (self.file.sync_data().inspect_err(|_| *lock(&self.end) = None))
                .with_context(|| format!("cannot write {}", self.path.display()))?;
            *synced = written;
        }
        Ok(())
    }
}

/// The last line without its line break; `None` if it has none or is too long for a record.
fn last_line(file: &File, length: u64) -> io::Result<Option<Vec<u8>>> {
    for window in [16 << 10, MAX_LINE] {
        let start = length.saturating_sub(window);
        let mut tail = vec![0; (length - start) as usize];
        file.read_exact_at(&mut tail, start)?;
        if tail.pop() != Some(b'\n') {
            break;
        }
        match tail.iter().rposition(|&byte| byte == b'\n') {
            Some(previous) => return Ok(Some(tail.split_off(previous + 1))),
            None if start == 0 => return Ok(Some(tail)),
            None => {}
        }
    }
    Ok(None)
}
