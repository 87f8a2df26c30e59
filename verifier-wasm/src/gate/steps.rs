//! The way that a decision took through the checks, for showing to a person.

use serde::Serialize;

use crate::documents::Reason;

/// Each check in its order: the reason that its failure gives, what it asks, and whether a replay
/// can repeat it without the arguments or the host.
const CHECKS: [(Reason, &str, bool); 14] = [
    (Reason::ConfigInvalid, "The configuration loads", true),
    (Reason::UnknownTool, "The tool has a manifest", true),
    (Reason::ProvenanceDenied, "Trusted keys signed the documents", true),
    (Reason::ManifestInvalid, "The manifest is valid", true),
    (Reason::CatalogDenied, "The catalog lists them, if one is required", true),
    (Reason::Expired, "Nothing has expired", true),
    (Reason::AgentDenied, "The agent may call the tool", true),
    (Reason::ToolChanged, "What is pinned is unchanged", false),
    (Reason::TierExceeded, "The risk tier is within the agent's", true),
    (Reason::ArgumentsInvalid, "The arguments fit the schema", false),
    (Reason::OutOfScope, "Every target is in scope", true),
    (Reason::ConfinementUnavailable, "Confinement is available, if required", false),
    (Reason::HistoryUnavailable, "Earlier calls are known, if they matter", true),
    (Reason::Allowed, "The rules allow the call", true),
];

/// One check, and how a call fared in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Step {
    /// What the check asks. Its wording may change.
    pub check: &'static str,
    /// How the call fared.
    pub result: StepResult,
    /// Whether a replay repeats the check. Otherwise it takes the record's word.
    pub replayable: bool,
}

/// How a call fared in one check.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
pub enum StepResult {
    /// It passed, and went on to the next.
    Passed,
    /// This check gave the reason.
    Decided,
    /// An earlier check decided.
    NotReached,
}

impl Reason {
    /// Every check, with the one that gives this reason marked.
    pub fn steps(self) -> Vec<Step> {
        let deciding = CHECKS.iter().position(|(reason, ..)| *reason == self);
        let deciding = deciding.unwrap_or(CHECKS.len() - 1);
        let step = |(place, (_, check, replayable)): (usize, (Reason, &'static str, bool))| {
            let result = match place.cmp(&deciding) {
                std::cmp::Ordering::Less => StepResult::Passed,
                std::cmp::Ordering::Equal => StepResult::Decided,
                std::cmp::Ordering::Greater => StepResult::NotReached,
            };
            Step { check, result, replayable }
        };
        CHECKS.into_iter().enumerate().map(step).collect()
    }
}
