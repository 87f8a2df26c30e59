//! What a rule does to the calls that it matches.

use serde::Deserialize;

/// In order of strength.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "codegen", derive(schemars::JsonSchema))]
pub(crate) enum Effect {
    /// The call may run.
    Allow,
    /// The call may run once the person at the client has said yes, or an approver has signed.
    Ask,
    /// The call may run once a person has approved it.
    Approve,
    /// The call may not run.
    Deny,
}
