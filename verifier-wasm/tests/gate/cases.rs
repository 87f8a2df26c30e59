//! The decision cases that every host runs.

use std::fs;

use serde_json::{Value, json};
use toolstamp_verifier::{Reason, audit::AuditVerdict};

use crate::support::{Log, ROOT, TRUSTED, World, now};

#[test]
fn every_case_gets_its_reason_and_replays_to_the_same() {
    let mut decided = 0;
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/cases")).unwrap() {
        let path = file.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "json") {
            let groups: Vec<Value> = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
            decided += groups.iter().map(run).sum::<usize>();
        }
    }
    assert!(decided > 300, "{decided}");
}

fn run(group: &Value) -> usize {
    let (world, mut log) = (World::new(group.clone()), Log::default());
    for (reason, calls) in group["calls"].as_object().unwrap() {
        for (name, arguments) in calls.as_object().unwrap() {
            let text = arguments.as_str().map_or_else(|| arguments.to_string(), Into::into);
            let judgement = world.decide_text(&text.replace("$ROOT", ROOT));
            let (decision, about) = (json!(judgement.decision()), &group["about"]);
            assert_eq!(decision["reason"], **reason, "{about}: {name}: {decision}");
            for member in ["provenance", "rules"].into_iter().filter(|m| group.get(m).is_some()) {
                assert_eq!(decision[member], group[member], "{about}: {name}");
            }
            assert_eq!(judgement.permit().is_some(), reason == "ALLOWED", "{about}: {name}");
            log.record(&judgement);
        }
    }
    let report = log.replayed().report(&[TRUSTED.public()], &[]);
    assert_eq!(report.verdict, AuditVerdict::Passed, "{}: {report:?}", group["about"]);
    log.lines.len()
}

#[test]
fn a_tool_is_offered_only_if_some_call_could_be_allowed() {
    let when = json!([{"argument": "/a", "op": "exists", "value": true}]);
    let allow = json!({"id": "a", "effect": "allow"});
    for (group, withheld) in [
        (json!({}), None),
        (json!({"policy": {"rules": [{"id": "a", "effect": "approve"}]}}), None),
        (json!({"policy": {"rules": [allow, {"id": "d", "effect": "deny", "when": when}]}}), None),
        (
            json!({"policy": {"rules": [allow, {"id": "d", "effect": "deny"}]}}),
            Some(Reason::RuleDenied),
        ),
        (json!({"policy": {"rules": []}}), Some(Reason::NoMatchingRule)),
        (json!({"signing": {"tool": "edited"}}), Some(Reason::ProvenanceDenied)),
        (json!({"tool": {"allowed_agents": []}}), Some(Reason::AgentDenied)),
        (
            json!({"tool": {"risk_tier": "high"}, "policy": {"agents": {"dev": {"max_tier": "low"}}}}),
            Some(Reason::TierExceeded),
        ),
    ] {
        let world = World::new(group);
        assert_eq!(world.gate.offer("tool", "dev", now()).err().map(|d| d.reason), withheld);
        assert_eq!(
            world.gate.clear("tool", "dev", now(), &world).err().map(|d| d.reason),
            withheld
        );
    }
}

#[test]
fn a_decision_by_the_rules_says_which_and_what_would_have_to_change() {
    let when = json!([{"argument": "/n", "op": "gt", "value": 5}]);
    for (rule, words) in [
        (
            json!({"id": "r", "effect": "deny", "description": "Why."}),
            "\"r\" (Why.); a deny rule beats",
        ),
        (json!({"id": "r", "effect": "deny", "when": when}), "\"r\", as /n gt 5; an absent"),
        (json!({"id": "r", "effect": "allow", "when": when}), "the rule \"r\" needs /n gt 5"),
        (
            json!({"id": "r", "effect": "allow", "tiers": []}),
            "the tiers of the rule \"r\" leave it out",
        ),
    ] {
        let detail = World::new(json!({"policy": {"rules": [rule]}})).check(json!({})).detail;
        assert!(detail.contains(words), "{detail}");
    }
}
