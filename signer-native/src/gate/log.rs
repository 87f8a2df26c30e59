//! Writes decisions, and the documents that they name, to the audit folder.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use toolstamp_verifier::{
    Digest,
    documents::record::Record,
    gate::{Judgement, Stored},
};

use super::{chain::Chain, lock};
use crate::store::files;

pub(super) struct Log {
    folder: PathBuf,
    open: Mutex<Option<Open>>,
}

struct Open {
    chain: Arc<Chain>,
    stored: HashSet<Digest>,
}

/// Where a decision was written.
pub(super) struct Place {
    chain: Arc<Chain>,
    seq: u64,
}

impl Log {
    /// Touches nothing until the first record.
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, open: Mutex::new(None) }
    }

    /// The record is not safe from a power cut until its place is [synced](Place::synced).
    pub(super) fn append(&self, judgement: &Judgement) -> Result<Place> {
        let mut slot = lock(&self.open);
        let open = match slot.take().filter(|open| open.chain.is_in_place()) {
            Some(open) => slot.insert(open),
            None => {
                files::create_folder(&self.folder.join("documents"))?;
                slot.insert(Open {
                    chain: Chain::take(&self.folder)?.into(),
                    stored: HashSet::new(),
                })
            }
        };
        for document in judgement.documents() {
            if !open.stored.contains(&document.digest) {
                self.store(document)?;
                open.stored.insert(document.digest);
            }
        }
        let seq = open.chain.append(judgement.record())?;
        Ok(Place { chain: open.chain.clone(), seq })
    }

    fn store(&self, document: &Stored) -> Result<()> {
        let folder = self.folder.join("documents");
        let path = folder.join(format!("{}.json", document.digest.hex()));
        if !path.exists() {
            files::write_atomically(&path, &document.bytes, 0o666)?;
            files::sync_folder(&folder)?;
        }
        Ok(())
    }
}

impl Place {
    pub(super) fn seq(&self) -> u64 {
        self.seq
    }

    /// First lets the other calls that have arrived write their records, so that they share the
    /// sync. That then blocks: waking a thread for it would take as long again.
    pub(super) async fn synced(self) -> Result<Self> {
        tokio::task::yield_now().await;
        self.chain.sync(self.seq).map(|()| self)
    }

    /// Adds a record to the same chain. It reaches the disk with the next decision at the latest.
    pub(super) fn follow(&self, record: Record) -> Result<()> {
        self.chain.append(record).map(drop)
    }
}
