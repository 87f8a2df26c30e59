//! Each stated limit is exact, and input that is built to explode is refused.

use serde_json::{Map, Value, json};
use toolstamp_verifier::{Reason, documents::validate, gate::Source};

use crate::support::{World, policy, scope};

#[test]
fn lists_end_at_their_limits() {
    let rules = |n: usize| {
        let each = (0..n).map(|id| json!({"id": id.to_string(), "effect": "deny"}));
        policy(&json!({"rules": each.collect::<Value>()}))
    };
    let entries = |n: usize| scope(&json!({"deny": vec![json!({"name": "a"}); n]}));
    for list in [rules, entries] {
        assert!(validate(&list(10_000)).is_ok());
        assert!(validate(&list(10_001)).unwrap_err().problem.contains("limit of 10000"));
    }
}

#[test]
fn targets_end_at_their_limits() {
    let links: Map<_, _> =
        (0..41).map(|n| (format!("l{n}"), json!(format!("l{}", n + 1)))).collect();
    let world = World::new(json!({
        "links": links, "scope": {"allow": [{"path": ".", "access": "read"}]},
        "tool": {"targets": [{"argument": "/paths/*", "type": "path", "access": "read"}]},
    }));
    for (within, beyond) in [
        (vec!["a".to_owned(); 1000], vec!["a".into(); 1001]),
        (vec!["a".repeat(4096)], vec!["a".repeat(4097)]),
        (vec!["a".repeat(4087); 64], vec!["a".repeat(4088); 64]),
        (vec!["a/".repeat(256)], vec!["a/".repeat(257)]),
        (vec!["l1".into()], vec!["l0".into()]),
    ] {
        assert_eq!(world.check(json!({"paths": within})).reason, Reason::Allowed);
        assert_eq!(world.check(json!({"paths": beyond})).reason, Reason::OutOfScope);
    }
}

#[test]
fn a_schema_that_is_built_to_explode_is_refused() {
    let doubling = |n: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
        (n.to_string(), if n == 60 { json!({}) } else { json!({"allOf": [next, next]}) })
    };
    let nested = (0..90).fold(json!({}), |inner, _| json!({"a": inner}));
    let twice = json!({"properties": {"a": {"$ref": "#"}}});
    for (schema, arguments) in [
        (
            json!({"$ref": "#/$defs/0", "$defs": (0..=60).map(doubling).collect::<Value>()}),
            json!({}),
        ),
        (json!({"allOf": [twice, twice]}), nested),
        (json!({"$ref": "#"}), json!({})),
        (json!({"pattern": "((a{999}){999}){999}"}), json!("a")),
        (json!({"pattern": "^(a+)+$"}), json!("a".repeat(10_000) + "!")),
    ] {
        let reason = World::new(json!({"tool": {"input_schema": schema}})).check(arguments).reason;
        assert!(matches!(reason, Reason::ManifestInvalid | Reason::ArgumentsInvalid), "{schema}");
    }
}

#[test]
fn a_document_is_stored_canonically_unless_that_would_pass_the_limit() {
    // Each of these numbers is four times as long in its canonical form.
    for (count, is_canonical) in [(1, true), (500_000, false)] {
        let (mut world, raw) = (World::new(json!({})), format!("[{}0]", "9e15,".repeat(count)));
        world.gate.load("tool", Source::Bytes(raw.clone().into()));
        let stored = world.decide(json!({})).documents()[0].bytes.clone();
        assert_eq!(*stored != *raw.as_bytes(), is_canonical);
    }
}

#[test]
fn a_command_line_ends_at_its_limit() {
    let world = World::new(json!({"tool": {"run": {"command": ["tool", "{a}", "{a}"]}}}));
    let reason = |length: usize| world.check(json!({"a": "a".repeat(length)})).reason;
    assert_eq!(
        [reason(4 << 20), reason((4 << 20) + 1)],
        [Reason::Allowed, Reason::ArgumentsInvalid]
    );
}
