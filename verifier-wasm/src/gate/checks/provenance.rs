use super::{Case, Stop};
use crate::{
    base::text::quoted,
    documents::{Reason, policy::Policy, scope::Scope},
    gate::tool::{State, Tool},
    signed::Verification,
};

/// The only way to the policy and the scope.
pub(super) fn check<'a>(
    case: &Case<'a>,
    filed: &Tool,
) -> Result<(&'a Policy, Option<&'a Scope>), Stop> {
    if let State::Unverified(refusal) = &filed.state {
        return Err(denial(&format!("the manifest {}", quoted(case.name)), refusal));
    }
    let scope = case.settings.scope.content().map_err(|refusal| denial("the scope", refusal))?;
    let policy = case.settings.policy.content().map_err(|refusal| denial("the policy", refusal))?;
    Ok((policy.ok_or(Stop::Unknown)?, scope))
}

fn denial(document: &str, refusal: &Verification) -> Stop {
    let detail = format!("{document} is {}: {}", refusal.code, refusal.detail);
    Stop::Denied(Reason::ProvenanceDenied, detail)
}
