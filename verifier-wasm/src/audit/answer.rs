//! Who answered a call, and what.

use serde::Serialize;

use crate::{
    base::Digest,
    documents::{Verdict, record::DecisionRecord},
};

/// What a person said to a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Answer {
    /// Such as "approved by", or "declined by ana at the client". The wording may change.
    pub words: String,
    /// The key whose name follows. Only the reader can name it, since a log could claim any name.
    pub key: Option<Digest>,
}

impl Answer {
    /// The answer to a call, if anyone gave one.
    pub fn to(call: &DecisionRecord) -> Option<Self> {
        if let Some(approval) = &call.approval {
            let verb = if call.decision == Verdict::Allow { "approved" } else { "refused" };
            return Some(Self { words: format!("{verb} by"), key: Some(approval.approver) });
        }
        let verb = match (call.checks.confirmed, call.checks.delegated) {
            (Some(true), _) => "confirmed",
            (Some(false), _) => "declined",
            (None, Some(true)) => "to be confirmed",
            (None, _) => return None,
        };
        let person = call.principal.as_deref().unwrap_or("the user");
        Some(Self { words: format!("{verb} by {person} at the client"), key: None })
    }
}
