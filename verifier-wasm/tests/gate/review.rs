//! What `diff` flags, and what `lint` finds.

use serde_json::{Value, json};
use toolstamp_verifier::review::{Drafts, FindingCode, diff, lint};

use crate::support::{STRANGER, TRUSTED, manifest, merged, now, policy, scope};

fn widens(old: &Value, new: &Value) -> bool {
    let changes = diff(Some(old), Some(new));
    assert!(!changes.is_empty());
    changes.iter().any(|change| change.widens.is_some())
}

#[test]
fn an_edit_widens_in_one_direction_only() {
    let target = json!({"argument": "/a", "type": "url"});
    let run = |members: Value| json!({"run": merged(json!({"command": ["a"]}), &members)});
    let rule = |effect, members: Value| json!({"rules": [merged(json!({"id": "r", "effect": effect}), &members)]});
    let when = json!({"when": [{"argument": "/a", "op": "eq", "value": 1}]});
    let read = |path| json!({"allow": [{"path": path, "access": "read"}]});
    type Make = fn(&Value) -> Value;
    let cases: [(Make, _, _); 25] = [
        (manifest, json!({"risk_tier": "high"}), json!({"risk_tier": "medium"})),
        (manifest, json!({}), json!({"capabilities": ["net", "fs.read"]})),
        (manifest, json!({}), json!({"allowed_agents": ["d*"]})),
        (manifest, json!({"targets": [target]}), json!({})),
        (manifest, json!({"expires_at": "2030-01-01T00:00:00Z"}), json!({})),
        (
            manifest,
            json!({"expires_at": "2030-01-01T00:00:00Z"}),
            json!({"expires_at": "2031-01-01T00:00:00Z"}),
        ),
        (
            manifest,
            json!({"input_schema": {"maxLength": 1}}),
            json!({"input_schema": {"maxLength": 2}}),
        ),
        (
            manifest,
            json!({"input_schema": {"enum": [1]}}),
            json!({"input_schema": {"enum": [1, 2]}}),
        ),
        (manifest, json!({"input_schema": {"required": ["a"]}}), json!({"input_schema": {}})),
        (manifest, run(json!({"env": []})), run(json!({"env": ["HOME"]}))),
        (manifest, run(json!({"pins": {"a": "x"}})), run(json!({"pins": {}}))),
        (manifest, run(json!({"timeout_ms": 1})), run(json!({"timeout_ms": 2}))),
        (scope, read("a/b"), read("a")),
        (scope, read("a"), json!({"allow": [{"path": "a", "access": "write"}]})),
        (scope, json!({"deny": [{"path": "a"}]}), json!({})),
        (scope, json!({}), json!({"allow": [{"host": "a.test"}]})),
        (policy, json!({"agents": {"dev": {"max_tier": "low"}}}), json!({})),
        (policy, json!({"agents": {}}), json!({})),
        (policy, json!({"confinement": "required"}), json!({})),
        (policy, json!({}), json!({"confinement": "best_effort"})),
        (policy, rule("deny", json!({})), json!({"rules": []})),
        (policy, rule("approve", json!({})), rule("allow", json!({}))),
        (
            policy,
            rule("allow", json!({"tools": ["a"]})),
            rule("allow", json!({"tools": ["a", "b"]})),
        ),
        (policy, rule("allow", when.clone()), rule("allow", json!({}))),
        (policy, rule("deny", json!({})), rule("deny", when)),
    ];
    for (make, narrow, wide) in cases {
        assert!(widens(&make(&narrow), &make(&wide)), "{narrow} to {wide}");
        assert!(!widens(&make(&wide), &make(&narrow)), "{wide} to {narrow}");
    }
    assert!(widens(&manifest(&run(json!({}))), &manifest(&run(json!({"command": ["b"]})))));
}

#[test]
fn an_edit_that_only_looks_harmless_widens() {
    let schema = |schema: Value| manifest(&json!({"input_schema": schema}));
    for (old, new) in [
        (manifest(&json!({"capabilities": ["exec"]})), manifest(&json!({"capabilities": []}))),
        (schema(json!({"const": {"title": "a"}})), schema(json!({"const": {"title": "b"}}))),
        (schema(json!({"properties": {"title": false}})), schema(json!({"properties": {}}))),
        (schema(json!({"not": {}})), schema(json!({"not": {"maxLength": 1}}))),
        (TRUSTED.sign(policy(&json!({}))), policy(&json!({}))),
    ] {
        assert!(widens(&old, &new), "{old} to {new}");
    }
}

#[test]
fn order_and_a_new_signature_are_no_change() {
    let [one, other] = [["a", "b"], ["b", "a"]].map(|set| manifest(&json!({"capabilities": set})));
    assert_eq!(diff(Some(&TRUSTED.sign(one.clone())), Some(&TRUSTED.sign(other))), []);
    assert!(!widens(&TRUSTED.sign(one.clone()), &STRANGER.sign(one)));
}

#[test]
fn lint_finds_what_can_hardly_be_meant() {
    use FindingCode::*;
    let found = |tool: Value, rule: Value| {
        let schema = json!({"input_schema": {"properties": {"n": {"type": "integer"}}}});
        let rules = [
            json!({"id": "a", "effect": "allow"}),
            merged(json!({"id": "r", "effect": "approve"}), &rule),
        ];
        let documents = Drafts {
            lacks_approvers: false,
            run_by_others: &RUN_BY_OTHERS,
            root: "/project".into(),
            policy: Some(policy(&json!({"rules": rules}))),
            scope: None,
            manifests: vec![("tool".into(), manifest(&merged(schema, &tool)))],
        };
        lint(&documents, now()).into_iter().map(|finding| finding.code).collect::<Vec<_>>()
    };
    let when = |argument, value: Value| json!({"when": [{"argument": argument, "op": "eq", "value": value}]});
    assert_eq!(
        found(json!({"owner": "me", "expires_at": "2026-09-01T00:00:00Z"}), when("/n", json!(1))),
        []
    );
    assert_eq!(
        found(json!({}), json!({"effect": "deny", "signed_before": "2020-01-01T00:00:00Z"})),
        []
    );
    assert_eq!(found(json!({}), json!({"tools": ["tol"]})), [DeadRule]);
    assert_eq!(found(json!({}), json!({"agents": ["ci-*"]})), [DeadRule]);
    assert_eq!(found(json!({}), json!({"effect": "deny"})), [DeadRule]);
    assert_eq!(found(json!({}), when("/m", json!(1))), [UnknownArgument]);
    assert_eq!(found(json!({}), when("/n", json!("1"))), [WrongType]);
    assert_eq!(found(json!({}), json!({"tool": ["tool"]})), [Invalid]);
    assert_eq!(
        found(json!({"targets": [{"argument": "/m", "type": "url"}]}), json!({})),
        [UnknownArgument]
    );
    assert_eq!(found(json!({"target": [], "expiresAt": ""}), json!({})), [MisspeltMember; 2]);
    assert_eq!(found(json!({"expires_at": "2026-07-20T00:00:00Z"}), json!({})), [Expiring]);
}

fn pointers(code: FindingCode, tool: &Value, entries: &Value) -> Vec<String> {
    let stem = tool["name"].as_str().unwrap_or("tool").into();
    let (root, manifests) = ("/project".into(), vec![(stem, manifest(tool))]);
    let found = lint(
        &Drafts {
            root,
            policy: None,
            scope: Some(scope(entries)),
            manifests,
            lacks_approvers: false,
            run_by_others: &RUN_BY_OTHERS,
        },
        now(),
    );
    assert!(found.iter().all(|finding| finding.code == code), "{found:?}");
    found.into_iter().map(|finding| finding.pointer).collect()
}

#[test]
fn lint_finds_what_providers_and_clients_refuse() {
    let input = |schema: Value| json!({"input_schema": schema});
    let property = |schema: Value| input(json!({"properties": {"a": schema}}));
    for (tool, pointer) in [
        (json!({"name": "a.b"}), Some("/name")),
        (json!({"name": "a".repeat(65)}), Some("/name")),
        (json!({"name": "a".repeat(64)}), None),
        (input(json!({"anyOf": [{}]})), Some("/input_schema/anyOf")),
        (input(json!({"properties": {"a[]": {}}})), Some("/input_schema/properties/a[]")),
        (property(json!({"type": "array"})), Some("/input_schema/properties/a")),
        (property(json!({"examples": 1})), Some("/input_schema/properties/a/examples")),
        (property(json!({"anyOf": [{"minimum": 0, "exclusiveMinimum": true}]})), None),
        (property(json!(true)), None),
        (json!({"output_schema": {"type": "array"}}), Some("/output_schema")),
        (json!({"output_schema": {"properties": {"a": true}}}), None),
    ] {
        assert_eq!(
            pointers(FindingCode::Unportable, &tool, &json!({})),
            pointer.as_slice(),
            "{tool}"
        );
    }
}

#[test]
fn lint_finds_hooks_and_client_settings_that_tools_may_write() {
    let write = |path: &str| json!({"path": path, "access": "write"});
    let all: Vec<_> = RUN_BY_OTHERS.map(write).into();
    let writer = json!({"capabilities": ["fs.write"]});
    for (entries, pointer) in [
        (json!({"allow": [write("src"), write(".")]}), Some("/allow/1")),
        (json!({"allow": [write("/project/.git")]}), Some("/allow/0")),
        (json!({"allow": [write(".")], "deny": all[1..]}), Some("/allow/0")),
        (json!({"allow": [write("."), all[0]], "deny": all[1..]}), None),
        (json!({"allow": [write(".")], "deny": all}), None),
        (json!({"allow": [write(".")], "deny": [{"glob": ".*", "access": "write"}]}), None),
        (json!({"allow": [write("src"), {"path": ".", "access": "read"}]}), None),
    ] {
        assert_eq!(
            pointers(FindingCode::WritableHook, &writer, &entries),
            pointer.as_slice(),
            "{entries}"
        );
        assert!(pointers(FindingCode::WritableHook, &json!({}), &entries).is_empty());
    }
}

const RUN_BY_OTHERS: [&str; 4] = [".git/hooks", ".git/config", ".git/commondir", ".mcp.json"];
