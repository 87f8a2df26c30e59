//! Narrows a project's scope and policy to what its allowed calls used.
//!
//! A draft only takes away. A call that was denied adds nothing, so an agent cannot earn a grant by
//! asking for it, and all that restricts is carried over.

mod rules;
mod scope;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::{rules::RuleUse, scope::ScopeUse};
use super::{Audit, LoggedCall, Trial};
use crate::{
    base::Invalid,
    documents::{
        Verdict,
        manifest::{Access, Tier},
        scope::Scope,
    },
};

/// The documents to narrow.
#[derive(Debug, Clone, Copy)]
pub struct Grants<'a> {
    /// The project's policy.
    pub policy: &'a Value,
    /// Its scope, if it has one.
    pub scope: Option<&'a Value>,
    /// Paths are granted by their folder this many steps below the root, instead of one by one.
    pub depth: Option<usize>,
}

/// Unsigned drafts, and what they leave out.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Suggestion {
    /// The narrowed policy.
    pub policy: Value,
    /// The narrowed scope.
    pub scope: Option<Value>,
    /// How many of the chosen calls were allowed when they were made.
    pub calls: u64,
    /// How many of those the drafts were seen to allow, by deciding them again.
    pub allowed: u64,
    /// The grants that no call used.
    pub unused: Unused,
    /// What was kept because the log cannot show whether it was used, in words.
    pub notes: Vec<String>,
}

/// Grants that no call used.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Unused {
    /// Allow entries of the scope.
    pub entries: Vec<Value>,
    /// The ids of allow rules.
    pub rules: Vec<String>,
    /// Entries of the policy's `agents`.
    pub agents: Vec<String>,
}

/// What a draft needs to know of a manifest.
#[derive(Clone, Copy)]
struct Tool {
    tier: Tier,
    /// What its confined process may do to the scope's paths, whatever its targets say.
    files: Option<Access>,
}

impl Audit {
    /// Takes all of this log's calls, oldest first, since earlier ones bear on labels and budgets.
    pub fn suggest(
        &self,
        calls: &[LoggedCall],
        is_chosen: impl Fn(&LoggedCall) -> bool,
        grants: Grants<'_>,
    ) -> Result<Suggestion, Invalid> {
        let counts = |call: &LoggedCall| call.record.decision == Verdict::Allow && is_chosen(call);
        let mut rules = RuleUse::of(grants.policy);
        let mut scope = grants.scope.map(|scope| ScopeUse::of(scope, grants.depth)).transpose()?;
        let mut tools = BTreeMap::new();
        self.each_allowed(calls, &counts, grants.policy, grants.scope, |call, deciding| {
            let Some(name) = call.record.manifest else { return };
            let read = || Tool::of(&self.documents.value(&name)?);
            let Some(tool) = *tools.entry(name).or_insert_with(read) else { return };
            // In a draft, such a name would be a pattern that covers other agents.
            if !call.record.agent.contains('*') {
                rules.take(&call.record, deciding, tool.tier);
                scope.iter_mut().for_each(|scope| scope.take(call, tool.files));
            }
        })?;

        let (mut unused, mut notes, mut allowed) = (Unused::default(), Vec::new(), 0);
        let policy = rules.into_draft(&mut unused);
        let scope = scope.map(|scope| scope.into_draft(&mut unused, &mut notes));
        self.each_allowed(calls, &counts, &policy, scope.as_ref(), |_, _| allowed += 1)?;
        let calls = calls.iter().filter(|call| counts(call)).count() as u64;
        Ok(Suggestion { policy, scope, calls, allowed, unused, notes })
    }

    /// Passes on each call that counts and that these documents allow, with the rules that decide.
    fn each_allowed(
        &self,
        calls: &[LoggedCall],
        counts: &dyn Fn(&LoggedCall) -> bool,
        policy: &Value,
        scope: Option<&Value>,
        mut each: impl FnMut(&LoggedCall, &[String]),
    ) -> Result<(), Invalid> {
        let mut trial = Trial::new(policy.to_string().as_bytes())?;
        let scope = scope.map(Scope::parse).transpose()?;
        for call in calls {
            if let Some(decision) = trial.decide(self, &call.record)
                && decision.decision == Verdict::Allow
                && counts(call)
                && scope::admits(scope.as_ref(), &call.record)
            {
                each(call, &decision.rules);
            }
        }
        Ok(())
    }
}

impl Tool {
    fn of(manifest: &Value) -> Option<Self> {
        let capabilities = BTreeSet::<String>::deserialize(manifest.get("capabilities")?).ok()?;
        let runs_here = manifest.get("run").is_some() && manifest.pointer("/run/mcp/url").is_none();
        let files = [("fs.write", Access::Write), ("fs.read", Access::Read)]
            .into_iter()
            .find(|(name, _)| runs_here && capabilities.contains(*name))
            .map(|(_, access)| access);
        Some(Self { tier: Tier::deserialize(manifest.get("risk_tier")?).ok()?, files })
    }
}

/// The items of a member that is a list.
fn items<'a>(document: &'a Value, member: &str) -> &'a [Value] {
    document.get(member).and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default()
}

/// A copy with these members set, and with no signature.
fn amended<const N: usize>(document: &Value, members: [(&str, Value); N]) -> Value {
    let mut copy = document.as_object().cloned().unwrap_or_default();
    copy.retain(|name, _| !["signer", "signed_at", "signature"].contains(&name.as_str()));
    copy.extend(members.map(|(name, value)| (name.to_owned(), value)));
    copy.into()
}
