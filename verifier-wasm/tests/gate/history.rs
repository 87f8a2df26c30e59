//! What a log tells about its calls.

use serde_json::{Value, json};
use toolstamp_verifier::{
    Reason,
    audit::{Audit, Calls, Line, LoggedCall, Part, Prediction, Trial},
    documents::record::{Record, Status},
};

use crate::support::{Log, TRUSTED, World, manifest, merged, now, policy, source};

fn calls(log: &Log) -> (Audit, Vec<LoggedCall>) {
    let (mut audit, mut calls) =
        (Log { lines: Vec::new(), ..log.clone() }.replayed(), Calls::default());
    for line in &log.lines {
        calls.add(audit.add(Part::Line(Line::Whole(line.as_bytes()))).unwrap());
    }
    (audit, calls.into_sorted())
}

#[test]
fn each_call_is_joined_to_its_outcome_and_shows_paths_from_the_root() {
    let world = World::new(json!({
        "scope": {"allow": [{"path": ".", "access": "read"}]},
        "tool": {"targets": [{"argument": "/path", "type": "path", "access": "read"}]},
    }));
    let mut log = Log::default();
    for path in [".", "a/b", "/project-2/c"] {
        log.record(&world.decide(json!({"path": path})));
    }
    let outcome = json!({"status": "timeout", "duration_ms": 1, "confinement": []});
    for decision in [1, 2] {
        let ended =
            Record::outcome(decision, now(), serde_json::from_value(outcome.clone()).unwrap());
        log.lines.push(log.head.append(ended).trim_end().into());
    }
    let (_, calls) = calls(&log);
    let shown: Vec<_> =
        calls.iter().map(LoggedCall::summary).map(|one| (one.targets[0], one.status)).collect();
    assert_eq!(shown, [(".", None), ("a/b", Some(Status::Timeout)), ("/project-2/c", None)]);
}

#[test]
fn an_explanation_has_the_rules_that_decided_and_the_decision_made_again() {
    let rules = json!([{"id": "a", "effect": "allow"}, {"id": "d", "effect": "deny"}]);
    let mut log = Log::default();
    log.record(&World::new(json!({"policy": {"rules": rules}})).decide(json!({})));
    let (audit, calls) = calls(&log);
    let explained = audit.explain(&calls, 0).unwrap();
    assert_eq!(explained.rules, [rules[1].clone()]);
    assert_eq!(explained.recomputed.unwrap().reason, Reason::RuleDenied);
    assert_eq!(explained.manifest.unwrap()["name"], "tool");
    assert!(audit.explain(&calls, 1).is_none());
}

#[test]
fn an_edited_manifest_is_compared_with_the_last_of_its_tool_that_verified() {
    let (mut world, mut log) = (World::new(json!({})), Log::default());
    let signed = |members: Value| TRUSTED.sign(manifest(&members));
    let edited =
        |tier: &str| merged(signed(json!({"risk_tier": "high"})), &json!({"risk_tier": tier}));
    for (name, document) in [
        ("tool", signed(json!({"risk_tier": "critical"}))),
        ("tool", signed(json!({"risk_tier": "high"}))),
        ("other", signed(json!({"name": "other"}))),
        ("tool", edited("medium")),
        ("tool", edited("low")),
    ] {
        world.group["called"] = json!(name);
        world.gate.load(name, source(&document));
        log.record(&world.decide(json!({})));
    }
    let (audit, calls) = calls(&log);
    assert_eq!(audit.explain(&calls, 1).unwrap().tampering, None);
    let changes = audit.explain(&calls, 4).unwrap().tampering.unwrap();
    let changes: Vec<_> = changes.iter().map(|one| (&*one.pointer, one.old.as_deref())).collect();
    assert_eq!(changes, [("/risk_tier", Some("\"high\""))]);
}

#[test]
fn a_replay_follows_a_log_through_many_policies() {
    let (mut world, mut log) = (World::new(json!({})), Log::default());
    for at in (0..18).chain(0..2) {
        let rules = json!({"rules": [{"id": at.to_string(), "effect": "allow"}]});
        world.reconfigure(|config| config.policy = source(&policy(&rules)));
        log.record(&world.decide(json!({})));
    }
    assert_eq!(log.replayed().report(&[], &[]).replay.unwrap().agrees, 20);
}

#[test]
fn a_demand_for_a_signed_policy_holds_in_replay_and_not_for_a_draft() {
    let mut log = Log::default();
    for signing in ["signed", "unsigned"] {
        let mut world = World::new(json!({"signing": {"policy": signing}}));
        world.reconfigure(|config| config.require_signed_policy = true);
        log.record(&world.decide(json!({})));
    }
    let (audit, calls) = calls(&log);
    assert_eq!(audit.report(&[], &[]).replay.unwrap().agrees, 2);
    let mut trial = Trial::new(policy(&json!({})).to_string().as_bytes()).unwrap();
    assert_eq!(trial.predict(&audit, &calls[0].record), Prediction::Same);
}
