//! `diff`, `lint` and `test`, and the published schemas.

use std::fs;

use serde_json::{Value, json};
use toolstamp_verifier::documents::fits;

use crate::support::{Key, Project, json_lines};

#[test]
fn diff_against_a_revision_exits_1_only_for_a_widening() {
    let project = Project::new();
    project.tool("a", json!({"risk_tier": "medium"}));
    project.shell("git init -q . && git add . && git -c user.name=T -c user.email=t@example.test commit -qm one").exits(0);
    project.run(&["diff", "HEAD"]).exits(0).says("0 changes");
    project.tool("a", json!({"risk_tier": "high"}));
    project.run(&["diff", "HEAD"]).exits(0).says("+ \"high\"");
    project.tool("a", json!({"risk_tier": "low"}));
    let file = ".toolstamp/manifests/a.json";
    for old in ["HEAD".to_owned(), format!("HEAD:{file}")] {
        project.run(&["diff", &old, file]).exits(1).says("/risk_tier  WIDENS: a lower risk tier");
    }
    project.write(".toolstamp/trust/new.pub", Key::new().public().to_pem());
    let changes = json_lines(&project.run(&["diff", "HEAD", "--json"]).exits(1).stdout);
    assert_eq!(
        (&changes[1]["path"], &changes[1]["widens"]),
        (&json!("trust/new.pub"), &json!("a new key"))
    );
    project.run(&["diff", "no-such"]).exits(2).says("neither a file nor a git revision");
}

#[test]
fn lint_names_the_file_and_the_place() {
    let project = Project::new();
    project.tool("a", json!({}));
    project.run(&["lint"]).exits(0);
    project.tool("a", json!({"description": "\u{202e}", "input_schema": {"properties": {"out_dir": {"type": "string"}}}}));
    project.write(".toolstamp/scope.json", "{");
    project.write(".toolstamp/manifests/sub/a.json", "{}");
    let found = json_lines(&project.run(&["lint", "--json"]).exits(1).stdout);
    let found: Vec<_> =
        found.iter().map(|one| json!([one["path"], one["pointer"], one["code"]])).collect();
    let manifest = ".toolstamp/manifests/a.json";
    let expected = json!([
        [".toolstamp/scope.json", "", "INVALID"],
        [manifest, "/description", "INVISIBLE_TEXT"],
        [manifest, "/targets", "UNTARGETED_ARGUMENT"],
        [manifest, "", "INVALID"],
    ]);
    assert_eq!(json!(found), expected);
}

#[test]
fn test_fails_on_another_reason_and_on_an_empty_table() {
    let project = Project::new();
    let run = |tests: Value| {
        project.write(
            ".toolstamp/tests.json",
            json!({"kind": "toolstamp/tests/v1", "tests": tests}).to_string(),
        );
        project.run(&["test"])
    };
    run(json!([{"agent": "dev", "tool": "a", "reason": "UNKNOWN_TOOL"}])).exits(0);
    run(json!([{"agent": "dev", "tool": "a", "reason": "ALLOWED"}]))
        .exits(1)
        .says("expected ALLOWED, got UNKNOWN_TOOL");
    run(json!([{"agent": "dev", "tool": "a", "reason": "FINE"}])).exits(2).says("/tests/0/reason");
    run(json!([])).exits(2);
}

#[test]
fn the_published_schemas_accept_the_examples_and_refuse_a_slip() {
    let read = |path: &str| -> Value {
        serde_json::from_slice(
            &fs::read(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap(),
        )
        .unwrap()
    };
    for (kind, example, slip) in [
        ("manifest", "manifests/search", "/targets/0/access"),
        ("policy", "policy", "/rules/3/when/0/op"),
        ("scope", "scope", "/allow/0/access"),
    ] {
        let schema = read(&format!("schemas/{kind}.schema.json"));
        let mut document = read(&format!("examples/project/.toolstamp/{example}.json"));
        assert_eq!(fits(&schema, &document), Ok(true), "{kind}");
        *document.pointer_mut(slip).unwrap() = json!("other");
        assert_eq!(fits(&schema, &document), Ok(false), "{kind}");
    }
}
