//! Which edits `diff` says could let more through, member by member.

use serde_json::{Value, json};
use toolstamp_verifier::review::{diff, diff_key};

use crate::support::{STRANGER, TRUSTED, manifest, merged, policy, scope};

/// Each row is `[old, new, how old to new widens, how new to old widens]`, with null for "it does
/// not", and otherwise some of the words.
#[track_caller]
fn assert_rows(make: impl Fn(&Value) -> Value, rows: Value) {
    for row in rows.as_array().unwrap() {
        for (old, new, expected) in [(&row[0], &row[1], &row[2]), (&row[1], &row[0], &row[3])] {
            let changes = diff(Some(&make(old)), Some(&make(new)));
            let found = changes.iter().find_map(|change| change.widens);
            let agrees = match expected.as_str() {
                Some(words) => found.is_some_and(|how| how.contains(words)),
                None => found.is_none() && !changes.is_empty(),
            };
            assert!(agrees, "{old} to {new}: {changes:?}");
        }
    }
}

#[test]
fn a_new_name_kind_capability_or_agent_widens_a_manifest() {
    assert_rows(
        manifest,
        json!([
            [{}, {"kind": "toolstamp/scope/v1"}, "another kind", "another kind"],
            [{}, {"name": "other"}, "another name", "another name"],
            [{}, {"description": "Reworded."}, null, null],
            [{"capabilities": []}, {"capabilities": ["exec"]}, "more capabilities", "no longer see"],
            [{"capabilities": []}, {"capabilities": ["fs.write"]}, "more capabilities", null],
            [{"allowed_agents": ["d*"]}, {"allowed_agents": ["dev"]}, null, "more agents"],
        ]),
    );
}

#[test]
fn another_program_or_more_reach_widens_what_a_tool_runs() {
    assert_rows(
        |run| manifest(&json!({"run": run})),
        json!([
            [{"paths": []}, {"paths": [{"path": "/a", "access": "read"}]}, "more paths", null],
            [{"mcp": {"pins": {}}}, {"mcp": {"pins": {"a": "x"}}}, null, "pin"],
            [{"mcp": {"definition": "a"}}, {"mcp": {"definition": "b"}}, "definition", "definition"],
            [{"command": ["a", "b"]}, {"command": ["b", "a"]}, "command", "command"],
        ]),
    );
}

#[test]
fn a_schema_widens_unless_it_clearly_accepts_no_more() {
    assert_rows(
        |schema| manifest(&json!({"input_schema": schema})),
        json!([
            [{}, {"description": "Words."}, null, null],
            [{}, {"additionalProperties": false}, null, "may pass"],
            [{}, {"additionalProperties": true}, "may pass", "may pass"],
            [{}, {"enum": [1]}, null, "may pass"],
            [{}, {"maximum": 1}, null, "may pass"],
            [{}, {"minimum": 1}, null, "may pass"],
            [{"minimum": 1}, {"minimum": 2}, null, "may pass"],
            [{"prefixItems": [{"id": "a"}, {"id": "b"}]}, {"prefixItems": [{"id": "b"}, {"id": "a"}]}, "may pass", "may pass"],
            [{"items": {}}, {"items": {"type": "string"}}, null, "may pass"],
            [{"properties": {"a": {}}}, {"properties": {"a": {"pattern": "a"}}}, null, "may pass"],
        ]),
    );
}

#[test]
fn an_allowed_path_widens_unless_it_lies_within_an_older_one() {
    let allowing =
        |entry: &Value| scope(&json!({"allow": [{"path": entry[0], "access": entry[1]}]}));
    assert_rows(
        allowing,
        json!([
            [[".", "write"], ["a", "write"], null, "more scope"],
            [[".", "read"], ["/a", "read"], "more scope", "more scope"],
            [["a", "read"], ["ab", "read"], "more scope", "more scope"],
            [["a", "read"], ["a/../b", "read"], "more scope", "more scope"],
        ]),
    );
}

#[test]
fn dropping_an_agent_widens_if_a_pattern_takes_its_place() {
    let naming = |names: &Value| {
        let each = names.as_array().unwrap().iter();
        let agents = each.map(|name| (name.as_str().unwrap(), json!({"max_tier": "low"})));
        policy(&json!({"agents": agents.collect::<Value>()}))
    };
    let others = |count: usize| (0..count).map(|at| at.to_string()).collect::<Vec<_>>();
    let with_dev = |count: usize| [others(count), vec!["dev".into()]].concat();
    assert_rows(
        naming,
        json!([
            [["d*", "dev"], ["d*"], "a pattern's tier", "more agents"],
            [["x*", "dev"], ["x*"], null, "more agents"],
            [["dev", "d*"], ["dev"], null, "more agents"],
            [["a*", "ab*"], ["a*"], "a pattern's tier", "more agents"],
            [["ab*", "a*"], ["ab*"], "a pattern's tier", "more agents"],
            [["*a", "*ba"], ["*a"], "a pattern's tier", "more agents"],
            [["a*x", "a*y"], ["a*x"], null, "more agents"],
            [["a*", "b*"], ["a*"], null, "more agents"],
            // Past the number that one edit is compared with, it is in doubt.
            [with_dev(200), others(200), null, "more agents"],
            [with_dev(201), others(201), "a pattern's tier", "more agents"],
        ]),
    );
}

#[test]
fn a_rule_widens_if_it_grants_more_or_restricts_less() {
    let ruling = |rules: &Value| {
        let each = rules.as_array().unwrap().iter();
        let named = each.map(|rule| merged(json!({"id": "r", "effect": "allow"}), rule));
        policy(&json!({"rules": named.collect::<Value>()}))
    };
    let before =
        |year| json!([{"effect": "deny", "signed_before": format!("{year}-01-01T00:00:00Z")}]);
    let when = json!({"argument": "/a", "op": "eq", "value": 1});
    assert_rows(
        ruling,
        json!([
            [[], [{}], "a new rule that grants", null],
            [[], [{"effect": "approve"}], "a new rule that grants", "a dropped rule"],
            [[{}], [{"description": "Words."}], null, null],
            [[{}], [{"tools": ["a"]}], null, "matches more"],
            [[{"when": []}], [{"when": [when]}], null, "matches more"],
            [before(2020), before(2021), null, "matches less"],
            [[{"effect": "approve"}], [{"effect": "approve", "tools": []}], "other calls", "other calls"],
            [[{}], [{}, {}], "other rules", "other rules"],
        ]),
    );
}

#[test]
fn a_document_or_a_key_widens_when_it_comes_and_not_when_it_goes() {
    let document = scope(&json!({}));
    assert_eq!(diff(None, Some(&document))[0].widens, Some("a new document"));
    assert_eq!(diff(Some(&document), None)[0].widens, None);

    let [one, other] = [TRUSTED, STRANGER].map(|key| key.public().to_pem());
    let widens = |old: Option<&String>, new: Option<&String>| {
        diff_key(old.map(String::as_bytes), new.map(String::as_bytes))
            .map(|one| one.widens.is_some())
    };
    assert_eq!(widens(Some(&one), Some(&one.replace('\n', "\r\n"))), None);
    assert_eq!(
        [widens(Some(&one), Some(&other)), widens(Some(&one), None)],
        [Some(true), Some(false)]
    );
}
