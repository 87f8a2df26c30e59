//! Reads an audit folder while gates may be writing to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use toolstamp_verifier::{
    Digest,
    audit::{Lines, Part, document_name, is_chain_name},
};

use super::stream::{Sink, in_chunks};
use crate::store::{files, project::list};

/// A folder, and how far it has been read.
pub(super) struct Folder {
    path: PathBuf,
    documents: BTreeSet<Digest>,
    chains: BTreeMap<PathBuf, Cursor>,
}

#[derive(Default)]
struct Cursor {
    offset: u64,
    lines: Lines,
}

impl Folder {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.into(), documents: BTreeSet::new(), chains: BTreeMap::new() }
    }

    /// Passes on everything, also a last line that has no line break.
    pub(super) fn read_to_end(mut self, bar: &ProgressBar, each: Sink<'_>) -> Result<()> {
        for (path, length) in self.begin(bar, each)? {
            let mut cursor = Cursor::default();
            cursor.advance(&path, length, bar, each)?;
            cursor.lines.rest().map_or(Ok(()), |line| each(Part::Line(line)))?;
        }
        Ok(())
    }

    /// Passes on the documents and whole lines that are new.
    pub(super) fn read_new(&mut self, bar: &ProgressBar, each: Sink<'_>) -> Result<()> {
        for (path, length) in self.begin(bar, each)? {
            let cursor = self.chains.entry(path.clone()).or_default();
            if length > cursor.offset {
                cursor.advance(&path, length, bar, each)?;
            }
        }
        Ok(())
    }

    /// Measures the chains, then passes on the documents. A gate stores a document before the
    /// record that names it, so in this order no record within those lengths can miss one.
    fn begin(&mut self, bar: &ProgressBar, each: Sink<'_>) -> Result<Vec<(PathBuf, u64)>> {
        let mut chains = Vec::new();
        for path in list(&self.path)?.into_iter().filter(|path| is_chain_name(&files::name(path))) {
            let metadata =
                fs::metadata(&path).with_context(|| format!("cannot read {}", path.display()))?;
            chains.push((path, metadata.len()));
        }
        bar.set_length(chains.iter().map(|(_, length)| length).sum());
        for path in list(&self.path.join("documents"))? {
            if let Some(digest) = document_name(&files::name(&path))
                && self.documents.insert(digest)
            {
                each(Part::Document(digest, &files::read(&path)?))?;
            }
        }
        Ok(chains)
    }
}

impl Cursor {
    fn advance(&mut self, path: &Path, end: u64, bar: &ProgressBar, each: Sink<'_>) -> Result<()> {
        let (mut file, _) =
            files::open_regular(path).with_context(|| format!("cannot read {}", path.display()))?;
        file.seek(SeekFrom::Start(self.offset))?;
        each(Part::Chain(&files::name(path)))?;
        in_chunks(path, bar.wrap_read(file.take(end - self.offset)), |chunk| {
            self.offset += chunk.len() as u64;
            self.lines.feed(chunk, |line| each(Part::Line(line)))
        })
    }
}
