//! Lays out the calls that a new version of a project treats better.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use toolstamp_verifier::{
    review::Widening,
    text::{quoted, visible},
};

use crate::terminal::{self, CAUTION, GOOD, paint};

/// How many examples are printed, and how many tools are named for one doubt.
const SHOWN: usize = 10;

pub(crate) fn shown(found: &Result<Widening, String>) -> String {
    let Widening { examples, doubts, .. } = match found {
        Ok(found) => found,
        Err(problem) => return format!("No call could be judged: {}", visible(problem)),
    };
    let mut lines = Vec::new();
    for example in examples.iter().take(SHOWN) {
        let (agent, tool) = (quoted(&example.agent), quoted(&example.tool));
        let arguments = example.arguments.to_string();
        let labels: Vec<_> = example.labels.iter().map(|label| quoted(label)).collect();
        let after = if labels.is_empty() { "" } else { " after " };
        let (heading, labels) = (paint(CAUTION, "WIDER:"), labels.join(" and "));
        lines.push(format!(
            "{heading} {agent} calls {tool} with {}{after}{labels}",
            visible(&arguments)
        ));
        for (when, decision) in [("was", &example.before), ("now", &example.after)] {
            // What follows the cause is advice for a caller.
            let cause = decision.detail.split("; ").next().unwrap_or_default();
            lines.push(format!(
                "  {when} {}: {}",
                terminal::reason(decision.reason),
                visible(cause)
            ));
        }
    }
    if examples.len() > SHOWN {
        let rest = examples.iter().skip(SHOWN).map(|example| example.tool.as_str());
        lines.push(format!("Also wider: {}", named(&rest.collect::<Vec<_>>())));
    }
    let mut by_cause: BTreeMap<_, Vec<_>> = BTreeMap::new();
    doubts.iter().for_each(|doubt| by_cause.entry(doubt.cause).or_default().push(&*doubt.tool));
    for (cause, tools) in by_cause {
        let heading = paint(CAUTION, "NOT JUDGED:");
        lines.push(format!("{heading} {}: no example was found, but {cause}", named(&tools)));
    }
    if lines.is_empty() {
        return paint(GOOD, "No call is treated better than before.");
    }
    lines.join("\n")
}

/// Each example, and each doubt that comes from the policy, as `diff --json` prints a change.
pub(crate) fn as_changes(found: &Result<Widening, String>) -> Vec<Value> {
    let Ok(Widening { examples, doubts, .. }) = found else { return Vec::new() };
    let change = |tool: &str, widens: &str, example: Value| {
        let path = format!("manifests/{tool}.json");
        json!({"path": path, "pointer": "", "old": null, "new": null, "widens": widens, "example": example})
    };
    let shown =
        examples.iter().map(|one| change(&one.tool, "a call is treated better", json!(one)));
    let doubted = doubts.iter().filter(|doubt| doubt.is_of_policy);
    shown.chain(doubted.map(|doubt| change(&doubt.tool, doubt.cause, Value::Null))).collect()
}

fn named(tools: &[&str]) -> String {
    let first: Vec<_> = tools.iter().take(SHOWN).map(|tool| visible(tool)).collect();
    match tools.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
