//! Names, such as a repository's, which only the tool can interpret.

use super::Side;
use crate::base::{
    glob,
    text::{self, is_invisible},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct NamePattern {
    pub(crate) exact: String,
    folded: String,
}

impl NamePattern {
    pub(super) fn new(exact: String) -> Self {
        Self { folded: folded(&exact), exact }
    }

    /// Many services ignore letter case, so a deny entry does too.
    pub(super) fn matches(&self, name: &str, folded: &str, side: Side) -> bool {
        match side {
            Side::Allow => glob::matches(&self.exact, name),
            Side::Deny => glob::matches(&self.folded, folded) || glob::matches(&self.exact, name),
        }
    }
}

pub(super) fn folded(name: &str) -> String {
    let folded = text::folded(name.trim().trim_matches('/'));
    folded.strip_suffix(".git").map(Into::into).unwrap_or(folded)
}

/// A tool may put a name in a URL or a path, where these would lead somewhere else.
pub(super) fn check_spelling(name: &str) -> Result<(), &'static str> {
    // A channel's name starts with a "#".
    let is_special = |c| matches!(c, '\\' | '?' | '#' | '%');
    if name.trim().is_empty() {
        Err("is empty")
    } else if name.contains(is_invisible) {
        Err("holds an invisible character")
    } else if name.strip_prefix('#').unwrap_or(name).contains(is_special) || name.contains("//") {
        Err("holds one of \\ ? # % //, which a URL would read differently")
    } else if name.split('/').any(|step| matches!(step, "." | "..")) {
        Err("has a \".\" or \"..\" step")
    } else {
        Ok(())
    }
}

/// A part that held a separator could pass for several, or cut off those after it.
pub(super) fn check_part(part: &str) -> Result<(), &'static str> {
    if part.contains(['/', '#']) {
        return Err("holds a / or a #, which a part of a name cannot");
    }
    check_spelling(part)
}
