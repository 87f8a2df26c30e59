//! What holds for every policy.

use fastrand::Rng;
use serde_json::{Value, json};
use toolstamp_verifier::{Decision, Verdict};

use crate::support::{World, policy, source};

fn pick(random: &mut Rng, choices: Value) -> Value {
    random.choice(choices.as_array().unwrap()).unwrap().clone()
}

fn rule(random: &mut Rng, id: usize, effects: Value) -> Value {
    let mut rule = json!({"id": id.to_string(), "effect": pick(random, effects)});
    let tests = json!([
        ["eq", 1],
        ["ne", 1],
        ["lt", 2],
        ["in", ["a", 2]],
        ["not_glob", "a*"],
        ["exists", false]
    ]);
    let (test, argument) = (pick(random, tests), pick(random, json!(["/a", "/b/*"])));
    for (selector, choices) in [
        ("agents", json!([["dev"], ["d*"], ["ci"]])),
        ("tools", json!([["tool"], ["*"], ["x"]])),
        ("capabilities", json!([["fs.read"], ["fs.*", "net"], ["exec"]])),
        ("tiers", json!([["low"], ["high"]])),
        ("when", json!([[{"argument": argument, "op": test[0], "value": test[1]}]])),
    ] {
        if random.u8(..3) == 0 {
            rule[selector] = pick(random, choices);
        }
    }
    rule
}

/// Runs a property on 2,000 policies, with a way to decide one call under any rules.
fn for_all(property: impl Fn(&mut Rng, Vec<Value>, &mut dyn FnMut(&[Value]) -> Decision)) {
    let mut random = Rng::with_seed(2026);
    let mut world = World::new(json!({"tool": {"capabilities": ["fs.read", "net"]}}));
    let mut verdicts = std::collections::HashSet::new();
    for _ in 0..2000 {
        let effects = json!(["allow", "allow", "approve", "deny"]);
        let rules =
            (0..random.usize(..6)).map(|id| rule(&mut random, id, effects.clone())).collect();
        let (a, b) = (
            pick(&mut random, json!([1, 2, "a", null])),
            pick(&mut random, json!([[], [1], [1, 2], "a"])),
        );
        property(&mut random, rules, &mut |rules| {
            world.reconfigure(|config| config.policy = source(&policy(&json!({"rules": rules}))));
            let decision = world.check(json!({"a": a, "b": b}));
            verdicts.insert(decision.decision);
            decision
        });
    }
    assert_eq!(verdicts.len(), 3);
}

#[test]
fn adding_a_deny_rule_never_allows_more() {
    for_all(|random, mut rules, decide| {
        let before = decide(&rules).decision;
        rules.insert(random.usize(..=rules.len()), rule(random, 99, json!(["deny"])));
        assert!([before, Verdict::Deny].contains(&decide(&rules).decision), "{rules:?}");
    });
}

#[test]
fn the_order_of_rules_never_matters() {
    for_all(|random, mut rules, decide| {
        let before = decide(&rules);
        random.shuffle(&mut rules);
        let after = decide(&rules);
        assert_eq!((before.reason, before.rules), (after.reason, after.rules), "{rules:?}");
    });
}
