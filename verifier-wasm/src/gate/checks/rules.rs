use super::{Admitted, Case, Facts, Stop};
use crate::{
    base::text::{quoted, shortened, visible},
    documents::{
        Decision, Reason,
        policy::{Effect, Rule},
    },
    signed::Provenance,
};

/// How many rules a message explains.
const RULES_SHOWN: usize = 3;

/// The strongest effect among the matching rules decides, so their order cannot matter.
pub(super) fn decide(
    case: &Case<'_>,
    admitted: &Admitted<'_>,
    facts: &mut dyn Facts,
) -> Result<Decision, Stop> {
    let (mut matching, mut unknown) = (Vec::new(), None);
    for rule in admitted.tool.rules(admitted.policy, case.agent) {
        match if rule.when.is_empty() { Ok(true) } else { facts.conditions_hold(rule) } {
            Ok(holds) => matching.extend(holds.then_some(rule)),
            Err(_) => unknown = unknown.max(Some(rule.effect)),
        }
    }
    let strongest = matching.iter().map(|rule| rule.effect).max();
    if unknown > strongest {
        return Err(Stop::Unknown);
    }
    matching.retain(|rule| Some(rule.effect) == strongest);
    matching.sort_by_key(|rule| &rule.id);
    let by = explained(&matching);
    let (reason, detail) = match strongest {
        None => (Reason::NoMatchingRule, no_match(case, admitted)),
        Some(Effect::Deny) => (Reason::RuleDenied, denied_by(&matching)),
        Some(Effect::Allow) => (Reason::Allowed, format!("allowed by {by}")),
        Some(Effect::Approve) => match facts.approver(admitted.tool) {
            Ok(approver) => (Reason::Allowed, format!("approved by {approver}, as asked by {by}")),
            Err(cause) => {
                let cause = cause.map(|cause| format!("; the approval does not count: {cause}"));
                let need = format!("a person must approve this call, under {by}");
                (Reason::ApprovalRequired, need + &cause.unwrap_or_default())
            }
        },
    };
    let rules = matching.iter().map(|rule| rule.id.clone()).collect();
    Ok(Decision { rules, ..Decision::new(reason, Provenance::ProvenanceValid, detail) })
}

/// Passes unless the rules deny every call, whatever its arguments.
pub(super) fn could_allow(case: &Case<'_>, admitted: &Admitted<'_>) -> Result<(), Stop> {
    let rules = || admitted.tool.rules(admitted.policy, case.agent);
    if let Some(rule) = rules().find(|rule| rule.effect == Effect::Deny && rule.when.is_empty()) {
        return Err(Stop::Denied(Reason::RuleDenied, denied_by(&[rule])));
    }
    if rules().all(|rule| rule.effect == Effect::Deny) {
        return Err(Stop::Denied(Reason::NoMatchingRule, no_match(case, admitted)));
    }
    Ok(())
}

fn denied_by(rules: &[&Rule]) -> String {
    let remedy = match rules.iter().all(|rule| !rule.when.is_empty()) {
        true => "an absent or wrongly typed argument counts as a match, so give other arguments",
        false => "a deny rule beats every other, so the policy would have to change",
    };
    format!("denied by {}; {remedy}", explained(rules))
}

fn explained(rules: &[&Rule]) -> String {
    let each = rules.iter().take(RULES_SHOWN).map(|rule| {
        let mut text = format!("the rule {}", quoted(&rule.id));
        if let Some(description) = &rule.description {
            text += &format!(" ({})", visible(&shortened(description, 200)));
        }
        if !rule.when.is_empty() {
            text += &format!(", as {}", conditions(rule));
        }
        text
    });
    each.collect::<Vec<_>>().join(" and ")
}

fn conditions(rule: &Rule) -> String {
    rule.when.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ")
}

/// Names the rules that came closest.
fn no_match(case: &Case<'_>, admitted: &Admitted<'_>) -> String {
    let grants = |rule: &&Rule| rule.effect != Effect::Deny;
    let selected = admitted.tool.rules(admitted.policy, case.agent).filter(grants);
    let mut near: Vec<_> = (selected.take(RULES_SHOWN))
        .map(|rule| format!("the rule {} needs {}", quoted(&rule.id), conditions(rule)))
        .collect();
    if near.is_empty() {
        let missed = admitted.policy.rules.iter().filter(grants).filter_map(|rule| {
            let selector = rule.refusing_selector(admitted.tool.subject()).unwrap_or("agents");
            let miss = || format!("the {selector} of the rule {} leave it out", quoted(&rule.id));
            (selector != "tools").then(miss)
        });
        near.extend(missed.take(RULES_SHOWN));
        near.push(format!(
            "an allow rule with \"tools\": [{}] would let it run",
            quoted(case.name)
        ));
    }
    format!("no rule allows this call; {}", near.join("; "))
}
