//! Has the kernel hold a tool to its reach.

/// Whether this system can hold a tool to all of its reach.
pub(crate) fn available() -> bool {
    false
}
