//! An archived chain: `NAME.jsonl.gz` holds exactly the bytes of `NAME.jsonl`, and stands for it.

use flate2::bufread::GzDecoder;

use super::is_chain_name;

/// What a chain's file name gains when it is archived.
pub const ARCHIVE_SUFFIX: &str = ".gz";
const TURN: &str = "toolstamp turn ";

/// The name of the chain that a file of this name is the archive of.
pub fn archived_chain(file_name: &str) -> Option<&str> {
    file_name.strip_suffix(ARCHIVE_SUFFIX).filter(|name| is_chain_name(name))
}

/// The comment for an archive's gzip header. It gives the turn that the history had reached at the
/// chain's end, so that a gate can tell a stale journal without unpacking anything.
pub fn archive_comment(turn: u64) -> String {
    format!("{TURN}{turn}")
}

/// The turn in the comment of the archive that starts with these bytes.
pub(crate) fn archived_turn(start: &[u8]) -> Option<u64> {
    let decoder = GzDecoder::new(start);
    str::from_utf8(decoder.header()?.comment()?).ok()?.strip_prefix(TURN)?.parse().ok()
}
