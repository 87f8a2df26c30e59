//! What can be told of JSON text that may be damaged.

use memchr::memmem;

/// Whether a file opens as a JSON object does.
pub(super) fn opens_object(start: &[u8]) -> bool {
    unmarked(start).trim_ascii_start().starts_with(b"{")
}

/// Whether this stands in the text as a JSON string.
pub(super) fn mentions(text: &[u8], word: &str) -> bool {
    memmem::find(text, format!("\"{word}\"").as_bytes()).is_some()
}

pub(super) fn unmarked(start: &[u8]) -> &[u8] {
    start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start)
}
