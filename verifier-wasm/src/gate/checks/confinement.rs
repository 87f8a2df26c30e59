use super::{Admitted, Facts, Stop};
use crate::documents::{Reason, policy::Confinement};

/// A tool that a harness or a remote server runs is never confined, and is not refused for that.
pub(super) fn applies(admitted: &Admitted<'_>) -> bool {
    let manifest = &admitted.tool.manifest;
    let required = admitted.policy.confinement == Confinement::Required;
    required && manifest.run.is_some() && manifest.endpoint().is_none()
}

pub(super) fn check(facts: &mut dyn Facts) -> Result<(), Stop> {
    if !facts.can_confine()? {
        let detail = "the policy requires confinement, which cannot be given here; it takes the toolstamp binary on Linux, with Landlock and user namespaces";
        return Err(Stop::Denied(Reason::ConfinementUnavailable, detail.into()));
    }
    Ok(())
}
