use super::{Admitted, Stop};
use crate::documents::{Reason, policy::Confinement};

/// A tool that a harness or a remote server runs is never confined, and is not refused for that.
pub(super) fn check(
    admitted: &Admitted<'_>,
    can_confine: impl FnOnce() -> Result<bool, Stop>,
) -> Result<(), Stop> {
    let required = admitted.policy.confinement == Confinement::Required;
    let manifest = &admitted.tool.manifest;
    if required && manifest.run.is_some() && manifest.endpoint().is_none() && !can_confine()? {
        let detail = "the policy requires confinement, which cannot be given here; it takes the toolstamp binary on Linux, with Landlock and user namespaces";
        return Err(Stop::Denied(Reason::ConfinementUnavailable, detail.into()));
    }
    Ok(())
}
