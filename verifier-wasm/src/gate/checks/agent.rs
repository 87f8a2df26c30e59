use super::{Case, Stop};
use crate::{
    base::{glob::any_matches, text::quoted},
    documents::{Reason, manifest::Tier, policy::Policy},
    gate::tool::ValidTool,
};

/// Gives the highest tier that the agent may call.
pub(super) fn check(case: &Case<'_>, tool: &ValidTool, policy: &Policy) -> Result<Tier, Stop> {
    let deny = |problem: &str| {
        Stop::Denied(Reason::AgentDenied, format!("the agent {} {problem}", quoted(case.agent)))
    };
    // A record keeps no more of a name, and a replay must see the one that was judged.
    if !(1..=128).contains(&case.agent.chars().count()) {
        return Err(deny("needs a name of 1 to 128 characters"));
    }
    let max_tier = policy
        .max_tier(case.agent)
        .ok_or_else(|| deny("is not in the policy; add it to \"agents\" with a \"max_tier\""))?;
    if !any_matches(&tool.manifest.allowed_agents, case.agent) {
        return Err(deny("is not in the manifest's \"allowed_agents\"; add it and sign again"));
    }
    Ok(max_tier)
}
