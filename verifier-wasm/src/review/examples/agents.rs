//! One agent for each way in which the documents can treat an agent.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{MAX_AGENTS, Version, elements};
use crate::{base::glob, review::widening::overlap};

pub(super) struct Agents {
    pub(super) names: Vec<String>,
    /// Whether every agent is treated as one of these is.
    pub(super) is_complete: bool,
}

impl Agents {
    /// The names and patterns that the policies use.
    pub(super) fn in_policies(versions: [&Version; 2]) -> BTreeSet<&str> {
        let mut patterns = BTreeSet::new();
        for policy in versions.map(|version| version.policy.as_ref()) {
            let agents = policy.and_then(|policy| policy.get("agents")?.as_object());
            patterns.extend(agents.into_iter().flat_map(|all| all.keys()).map(String::as_str));
            let rules = elements(policy, "/rules").iter();
            let named = rules.flat_map(|rule| elements(Some(rule), "/agents"));
            patterns.extend(named.filter_map(Value::as_str));
        }
        patterns
    }

    pub(super) fn new(in_policies: &BTreeSet<&str>, manifests: [Option<&Value>; 2]) -> Self {
        let allowed = manifests.into_iter().flat_map(|one| elements(one, "/allowed_agents"));
        let all: BTreeSet<&str> =
            allowed.filter_map(Value::as_str).chain(in_policies.iter().copied()).collect();
        let (patterns, names): (Vec<&str>, Vec<&str>) =
            all.iter().filter(|text| **text != "*").partition(|text| text.contains('*'));
        let mut found =
            Self { names: names.into_iter().map(Into::into).collect(), is_complete: false };
        if patterns.len() > MAX_AGENTS {
            return found;
        }
        let others = |own: &str| -> Vec<&str> {
            patterns.iter().copied().filter(|other| *other != own).collect()
        };
        found.is_complete =
            patterns.iter().all(|own| others(own).into_iter().all(|other| !overlap(own, other)));
        for pattern in patterns.iter().copied().chain(["*"]) {
            let name = pattern.replace('*', "any");
            let is_typical = !all.contains(name.as_str())
                && name.chars().count() <= 128
                && others(pattern).into_iter().all(|other| !glob::matches(other, &name));
            found.is_complete &= is_typical;
            found.names.push(name);
        }
        // A pattern that is given as an agent's name takes its own entry of the policy.
        found.names.extend(all.iter().filter(|text| text.contains('*')).map(|text| (*text).into()));
        found
    }
}
