//! Reads an audit folder while gates may be writing to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;
use toolstamp_verifier::{
    Digest,
    audit::{Lines, Part, archived_chain, document_name, is_chain_name},
};

use super::{
    archive,
    stream::{Sink, in_chunks},
};
use crate::store::{files, project::list};

/// A folder, and how far it has been read.
pub(super) struct Folder {
    path: PathBuf,
    documents: BTreeSet<Digest>,
    /// By each chain's name.
    chains: BTreeMap<String, Cursor>,
}

/// A chain's file, as it was when the folder was listed.
#[derive(Clone, PartialEq, Eq)]
struct ChainFile {
    name: String,
    path: PathBuf,
    is_archived: bool,
    inode: u64,
    length: u64,
}

#[derive(Default)]
struct Cursor {
    /// In the chain's own bytes, also if they are compressed.
    offset: u64,
    lines: Lines,
    file: Option<ChainFile>,
}

impl Folder {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.into(), documents: BTreeSet::new(), chains: BTreeMap::new() }
    }

    /// Passes on everything, also a last line that has no line break.
    pub(super) fn read_to_end(mut self, bar: &ProgressBar, each: Sink<'_>) -> Result<()> {
        for file in self.begin(bar, each)? {
            let mut cursor = Cursor::default();
            cursor.advance(file, bar, each)?;
            cursor.lines.rest().map_or(Ok(()), |line| each(Part::Line(line)))?;
        }
        Ok(())
    }

    /// Passes on the documents and whole lines that are new.
    pub(super) fn read_new(&mut self, bar: &ProgressBar, each: Sink<'_>) -> Result<()> {
        for file in self.begin(bar, each)? {
            let cursor = self.chains.entry(file.name.clone()).or_default();
            let has_more = file.is_archived || file.length > cursor.offset;
            if has_more && cursor.file.as_ref() != Some(&file) {
                cursor.advance(file, bar, each)?;
            }
        }
        Ok(())
    }

    /// Whether each file that has been read is still there, and no shorter.
    pub(super) fn has_only_grown(&self) -> bool {
        self.chains.values().flat_map(|cursor| &cursor.file).all(|file| {
            let now = fs::metadata(&file.path);
            now.is_ok_and(|now| now.ino() == file.inode && now.len() >= file.length)
        })
    }

    /// Measures the chains, then passes on the documents. A gate stores a document before the
    /// record that names it, so in this order no record within those lengths can miss one.
    fn begin(&mut self, bar: &ProgressBar, each: Sink<'_>) -> Result<Vec<ChainFile>> {
        let mut chains = Vec::new();
        for path in list(&self.path)? {
            let cannot = || format!("cannot read {}", path.display());
            chains.extend(ChainFile::at(&path).with_context(cannot)?);
        }
        bar.set_length(chains.iter().map(|file| file.length).sum());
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

impl ChainFile {
    fn at(path: &Path) -> io::Result<Option<Self>> {
        let file_name = files::name(path);
        let archived = archived_chain(&file_name);
        if archived.is_none() && !is_chain_name(&file_name) {
            return Ok(None);
        }
        let mut name = archived.unwrap_or(&file_name).to_owned();
        if archived.is_none() && archive::path_for(path).exists() {
            if archive::is_redundant(path)? {
                return Ok(None);
            }
            // The first release knows no archives, and starts a chain of the same name again.
            name += " (after its archive)";
        }
        let (found, is_archived) = (fs::metadata(path)?, archived.is_some());
        let (inode, length) = (found.ino(), found.len());
        Ok(Some(Self { name, path: path.into(), is_archived, inode, length }))
    }

    fn open(&self, offset: u64, bar: &ProgressBar) -> io::Result<Box<dyn Read>> {
        let (mut file, _) = files::open_regular(&self.path)?;
        if self.is_archived {
            let mut content = MultiGzDecoder::new(bar.wrap_read(file));
            io::copy(&mut content.by_ref().take(offset), &mut io::sink())?;
            return Ok(Box::new(content));
        }
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(bar.wrap_read(file.take(self.length - offset))))
    }
}

impl Cursor {
    fn advance(&mut self, file: ChainFile, bar: &ProgressBar, each: Sink<'_>) -> Result<()> {
        let cannot = || format!("cannot read {}", file.path.display());
        let source = file.open(self.offset, bar).with_context(cannot)?;
        each(Part::Chain(&file.name))?;
        in_chunks(&file.path, source, |chunk| {
            self.offset += chunk.len() as u64;
            self.lines.feed(chunk, |line| each(Part::Line(line)))
        })?;
        self.file = Some(file);
        Ok(())
    }
}
