//! Gathers the documents that `diff` and `lint` look at.

pub(crate) mod lint;
pub(crate) mod versions;
