//! Whether an approval that is genuine, and is for this call, also counts.

use super::Case;
use crate::{
    base::Digest,
    documents::{Correction, approval::Consent, policy::Effect},
};

/// The error completes "the approval does not count: ". `own` are the requester's keys.
pub(super) fn check(
    case: &Case<'_>,
    effect: Effect,
    consent: &Consent,
    own: &[Digest],
) -> Result<(), String> {
    if !consent.names_project && case.settings.revision.has(Correction::UnboundApprovals) {
        return Err(
            "it is of version 1, which names no project; have the new request approved".into()
        );
    }
    if effect == Effect::Approve && !consent.refused && own.contains(&consent.approver) {
        return Err("it is the requester's own, and this rule needs a second person".into());
    }
    Ok(())
}
