use super::{Admitted, Case, Stop};
use crate::{base::text::quoted, documents::Reason};

pub(super) fn check(case: &Case<'_>, admitted: &Admitted<'_>) -> Result<(), Stop> {
    let (tier, max_tier) = (admitted.tool.manifest.risk_tier, admitted.max_tier);
    if tier > max_tier {
        let detail = format!(
            "the tool's risk tier is {tier}, and the agent {} may go up to {max_tier}; its \"max_tier\" in the policy would have to rise",
            quoted(case.agent)
        );
        return Err(Stop::Denied(Reason::TierExceeded, detail));
    }
    Ok(())
}
