//! Tells the operator which tools are not offered, and why.

use std::collections::HashSet;

use toolstamp_verifier::{Decision, text::visible};

use crate::terminal;

/// A tool that is not offered.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Withheld {
    pub(super) name: String,
    pub(super) reason: String,
    pub(super) detail: String,
}

impl Withheld {
    pub(crate) fn denied(name: &str, decision: &Decision) -> Self {
        let (reason, detail) = (decision.reason.to_string(), decision.detail.clone());
        Self { name: name.into(), reason, detail }
    }

    /// One line for each. The tools of one server mostly have one cause, which is given once.
    pub(crate) fn report<'a>(all: impl IntoIterator<Item = &'a Self>) {
        let mut given = HashSet::new();
        for Self { name, reason, detail } in all {
            terminal::message(format_args!("withheld: {} ({reason})", visible(name)));
            if given.insert(detail) {
                terminal::message(format_args!("  {}", visible(detail)));
            }
        }
    }
}
