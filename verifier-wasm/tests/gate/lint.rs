//! Where each of `lint`'s findings begins and ends.

use serde_json::{Value, json};
use toolstamp_verifier::{
    Time,
    review::{Drafts, Finding, FindingCode::*, TestTable, lint},
};

use crate::support::{manifest, now, policy};

fn found(tool: Value, rules: Value) -> Vec<Finding> {
    let documents = Drafts {
        lacks_approvers: false,
        run_by_others: &[".git/hooks"],
        policy: Some(policy(&json!({"rules": rules}))),
        manifests: vec![("tool".into(), manifest(&tool))],
        ..Drafts::default()
    };
    lint(&documents, now())
}

#[test]
fn expiry_is_announced_for_thirty_days() {
    let detail = |ms: i64| {
        let end = Time::from_unix_ms(now().unix_ms() + ms).unwrap();
        found(json!({"expires_at": end}), json!([])).pop().map(|finding| finding.detail)
    };
    let notice = 30 * 86_400_000;
    assert_eq!(detail(notice), None);
    assert!(detail(notice - 1000).unwrap().contains("expires"));
    assert!(detail(0).unwrap().contains("expired"));
}

#[test]
fn the_longer_a_member_is_the_more_slips_are_taken_for_it() {
    let is_slip = |name: &str| {
        found(json!({name: 1}), json!([])).iter().any(|finding| finding.code == MisspeltMember)
    };
    for (slip, other) in [("titl", "tit"), ("trgets", "tgets"), ("anotaton", "anotato")] {
        assert_eq!((is_slip(slip), is_slip(other)), (true, false), "{slip}");
    }
}

#[test]
fn a_rule_is_dead_only_if_no_call_can_reach_it() {
    let dead = |rules: Value| {
        let each = found(json!({"input_schema": {"properties": {"a": {}}}}), rules).into_iter();
        each.map(|finding| finding.pointer).collect::<Vec<_>>()
    };
    let allow = json!({"id": "a", "effect": "allow"});
    let when = json!([{"argument": "/a", "op": "exists", "value": true}]);
    assert!(dead(json!([allow, {"id": "d", "effect": "deny", "when": when}])).is_empty());
    assert!(dead(json!([allow, {"id": "d", "effect": "deny", "agents": ["dev"]}])).is_empty());
    assert_eq!(dead(json!([allow, {"id": "d", "effect": "deny"}])), ["/rules/0"]);
    assert_eq!(
        dead(json!([{"id": "d", "effect": "deny", "tools": ["x"], "when": when}])),
        ["/rules/0"]
    );
    let old = json!([{"id": "a", "effect": "allow", "signed_before": "2020-01-01T00:00:00Z"}]);
    assert_eq!(dead(old), ["/rules/0"]);
}

#[test]
fn a_condition_is_compared_with_the_type_that_the_schema_gives() {
    let code = |schema: &Value, argument: &str, value: &Value| {
        let when = json!([{"argument": argument, "op": "eq", "value": value}]);
        let tool = json!({"input_schema": schema});
        found(tool, json!([{"id": "a", "effect": "allow", "when": when}])).pop().map(|one| one.code)
    };
    let values = json!({"string": "", "number": 1, "boolean": true, "array": [], "object": {}});
    for (name, value) in values.as_object().unwrap() {
        let schema = json!({"properties": {"a": {"type": name, "items": {}}}});
        let other = if name == "string" { json!(1) } else { json!("") };
        assert_eq!(
            [value, &other].map(|value| code(&schema, "/a", value)),
            [None, Some(WrongType)]
        );
    }
    let nested = json!({
        "properties": {"list": {"items": {"$ref": "#/$defs/a"}}, "map": {"additionalProperties": {}}},
        "$defs": {"a": {"anyOf": [{"type": ["string", "null"]}]}},
    });
    for (argument, expected) in [
        ("/list/*", Some(WrongType)),
        ("/list/0", Some(WrongType)),
        ("/list/a", Some(UnknownArgument)),
        ("/map/a", None),
    ] {
        assert_eq!(code(&nested, argument, &json!(1)), expected, "{argument}");
    }
}

#[test]
fn a_test_table_needs_its_kind_and_its_arguments_are_empty_by_default() {
    let tests = json!([{"agent": "dev", "tool": "tool", "reason": "ALLOWED"}]);
    let table = |kind: &str| TestTable::parse(&json!({"kind": kind, "tests": tests}));
    assert_eq!(table("toolstamp/tests/v1").unwrap().tests[0].arguments, json!({}));
    assert_eq!(table("toolstamp/scope/v1").err().unwrap().pointer, "/kind");
}
