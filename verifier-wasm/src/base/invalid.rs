//! A fault in a document, with its place.

use std::fmt;

use super::text::{shortened, visible};

/// What is wrong with a document, and where.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Invalid {
    /// A JSON pointer to the place.
    pub pointer: String,
    /// The fault, in words.
    pub problem: String,
}

impl Invalid {
    pub(crate) fn at(pointer: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { pointer: pointer.into(), problem: problem.into() }
    }

    /// The same fault, seen from the document that holds the value at `parent`.
    pub(crate) fn under(self, parent: &str) -> Self {
        Self { pointer: format!("{parent}{}", self.pointer), ..self }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.pointer.is_empty() {
            write!(f, "{}: ", visible(&shortened(&self.pointer, 300)))?;
        }
        f.write_str(&visible(&shortened(&self.problem, 600)))
    }
}
