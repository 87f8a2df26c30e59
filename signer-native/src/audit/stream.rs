//! Reads a file of a log a piece at a time, so that memory stays flat.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result};
use toolstamp_verifier::audit::Part;

const CHUNK: usize = 256 << 10;

/// Whatever takes the parts of a log.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Part<'_>) -> Result<()>;

/// Whether an evidence file of this name is compressed.
pub(crate) fn is_gzip_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

pub(super) fn in_chunks(
    path: &Path,
    source: impl Read,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut source = BufReader::with_capacity(CHUNK, source);
    loop {
        let chunk = source.fill_buf().with_context(|| format!("cannot read {}", path.display()))?;
        let length = chunk.len();
        if length == 0 {
            return Ok(());
        }
        each(chunk)?;
        source.consume(length);
    }
}
