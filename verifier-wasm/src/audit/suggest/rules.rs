//! Narrows each allow rule to the agents and tools that used it. Its other selectors stay.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Unused, amended, items};
use crate::{
    base::glob,
    documents::{manifest::Tier, record::DecisionRecord},
};

type ToolsByAgent = BTreeMap<String, BTreeSet<String>>;

pub(super) struct RuleUse<'a> {
    policy: &'a Value,
    by_id: BTreeMap<&'a str, &'a Value>,
    matched: BTreeSet<String>,
    /// By rule, the calls that it is kept for.
    needed: BTreeMap<String, ToolsByAgent>,
    tiers: BTreeMap<String, Tier>,
}

impl<'a> RuleUse<'a> {
    pub(super) fn of(policy: &'a Value) -> Self {
        let by_id = items(policy, "rules").iter().map(|rule| (id(rule), rule)).collect();
        let (matched, needed, tiers) = Default::default();
        Self { policy, by_id, matched, needed, tiers }
    }

    /// One allow rule is enough for a call, and one with conditions grants the least.
    pub(super) fn take(&mut self, call: &DecisionRecord, deciding: &[String], tier: Tier) {
        let highest = self.tiers.entry(call.agent.clone()).or_insert(tier);
        *highest = tier.max(*highest);
        self.matched.extend(deciding.iter().cloned());
        let rules = deciding.iter().filter_map(|name| self.by_id.get(name.as_str()).copied());
        let allowing = rules.filter(|rule| allows(rule));
        if let Some(rule) = allowing.min_by_key(|rule| items(rule, "when").is_empty()) {
            let agents = self.needed.entry(id(rule).into()).or_default();
            agents.entry(call.agent.clone()).or_default().insert(call.tool.clone());
        }
    }

    pub(super) fn into_draft(self, unused: &mut Unused) -> Value {
        let mut rules = Vec::new();
        for rule in items(self.policy, "rules") {
            match self.needed.get(id(rule)) {
                Some(agents) => rules.extend(self.narrowed(rule, agents)),
                None if !allows(rule) => rules.push(rule.clone()),
                None if self.matched.contains(id(rule)) => {}
                None => unused.rules.push(id(rule).into()),
            }
        }
        let named = self.policy.get("agents").and_then(Value::as_object).into_iter().flatten();
        let is_idle = |name: &&String| !self.tiers.keys().any(|agent| glob::matches(name, agent));
        unused.agents.extend(named.map(|(name, _)| name).filter(is_idle).cloned());
        let agents =
            self.tiers.iter().map(|(agent, tier)| (agent.clone(), json!({"max_tier": tier})));
        amended(self.policy, [("agents", agents.collect()), ("rules", rules.into())])
    }

    /// Agents that used different tools get a rule each, so that none gains another's.
    fn narrowed(&self, rule: &Value, agents: &ToolsByAgent) -> Vec<Value> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (agent, tools) in agents {
            groups.entry(tools).or_default().push(agent);
        }
        let numbered = (2..u32::MAX).map(|number| format!("{}-{number}", id(rule)));
        let free = numbered.filter(|name| !self.by_id.contains_key(name.as_str()));
        let names = std::iter::once(id(rule).to_owned()).chain(free);
        let each = groups.into_iter().zip(names).map(|((tools, agents), name)| {
            amended(rule, [("id", name.into()), ("agents", json!(agents)), ("tools", json!(tools))])
        });
        each.collect()
    }
}

fn id(rule: &Value) -> &str {
    rule.get("id").and_then(Value::as_str).unwrap_or_default()
}

fn allows(rule: &Value) -> bool {
    rule.get("effect").is_some_and(|effect| effect == "allow")
}
