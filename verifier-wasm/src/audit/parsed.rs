//! The work on a line that needs no other line, so that a host can spread it over its cores.

use super::{Line, quick};
use crate::{
    base::{Digest, text::shortened},
    documents::record::Record,
};

/// A line's digest, and its record or why it has none.
#[derive(Debug)]
pub struct ParsedLine {
    pub(super) record: Result<Record, String>,
    pub(super) digest: Digest,
}

impl ParsedLine {
    /// Reads and hashes a line.
    pub fn of(line: Line<'_>) -> Self {
        let record = match line {
            Line::Whole(text) | Line::Unended(text) => parse(text),
            Line::TooLong => Err("the line is over the limit of 12 MiB".into()),
        };
        Self { record, digest: Digest::of_bytes(line.text()) }
    }
}

fn parse(text: &[u8]) -> Result<Record, String> {
    if let Some(record) = quick::record(text) {
        return Ok(record);
    }
    serde_json::from_slice(text).map_err(|error| match text {
        [] => "the line is blank; a chain holds one record on each line".into(),
        _ if str::from_utf8(text).is_err() => {
            "the line is not UTF-8; use the file as it was written".into()
        }
        _ => format!("the line is not a record: {}", shortened(&error.to_string(), 200)),
    })
}
