//! `audit`.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::json;

use crate::support::{Project, json_lines};

const CHAIN: &str = ".toolstamp/audit/cli-1.jsonl";

/// Two allowed calls around a denied one, sealed in `seal.json`.
fn sealed() -> Project {
    let project = Project::new();
    project.script("true", json!({}));
    for (tool, status) in [("sh", 0), ("other", 1), ("sh", 0)] {
        project.call(tool, json!({})).exits(status);
    }
    project.run(&["audit", "seal", "--key", &project.key_file(), "--out", "seal.json"]).exits(0);
    project
}

#[test]
fn under_a_seal_every_kind_of_tampering_exits_1() {
    for (tampering, message) in [
        ("sed -i.bak 3s/other/owner/ $C", "cli-1.jsonl line 3"),
        ("sed -i.bak '5s/\"ok\"/\"failed\"/' $C", "not the one that was sealed"),
        ("(sed -n 3p $C; sed 3d $C) > x; mv x $C", "cli-1.jsonl line 1"),
        ("sed -i.bak 4,5d $C", "was cut"),
        ("rm $C; for n in 1 2 3; do toolstamp call sh --agent dev; done", "rewritten"),
        ("rm $C", "is gone"),
        ("rm -r .toolstamp/audit", "is gone"),
        ("rm .toolstamp/audit/documents/*", "DOCUMENT_MISSING"),
        ("sed -i.bak 's/\"records\": 5/\"records\": 4/' seal.json", "SEAL_INVALID"),
    ] {
        let project = sealed();
        project.shell(&format!("C={CHAIN}; {tampering}")).exits(0);
        project.run(&["audit", "verify", "--seal", "seal.json"]).exits(1).says(message);
        let seal = project.read("seal.json");
        project
            .run(&["audit", "seal", "--key", &project.key_file(), "--out", "seal.json"])
            .exits(1);
        assert_eq!(project.read("seal.json"), seal);
    }
}

#[test]
fn records_after_the_seal_are_fine_and_unsealed() {
    let project = sealed();
    project.call("sh", json!({})).exits(0);
    project.run(&["audit", "verify", "--seal", "seal.json"]).exits(0).says("5 sealed, 2 unsealed");
    project.run(&["audit", "verify"]).exits(0).says("unsealed: whoever can write");
}

#[test]
fn a_torn_last_line_is_reported_and_later_calls_work() {
    let project = sealed();
    let torn = project.read(CHAIN) + "{\"agent\":\"de";
    project.write(CHAIN, &torn);
    project.call("sh", json!({})).exits(0);
    project
        .run(&["audit", "verify", "--seal", "seal.json"])
        .exits(0)
        .says("torn")
        .says("7 records");
    assert_eq!(project.read(CHAIN), torn);
}

#[test]
fn an_auditor_needs_only_the_evidence_and_their_own_keys() {
    let project = sealed();
    project.shell("toolstamp audit export --seal seal.json --out ~/e.jsonl; cp -R .toolstamp/trust ~/keys").exits(0);
    project
        .shell("cd; toolstamp audit replay --trust keys e.jsonl")
        .exits(0)
        .says("3 agree")
        .says("5 sealed")
        .says("Taken as recorded");
    project
        .shell("cd; toolstamp audit replay e.jsonl")
        .exits(1)
        .says(&project.key.public().id().to_string());
    project
        .shell("cd; sed '$d' e.jsonl > cut.jsonl; toolstamp audit verify --trust keys cut.jsonl")
        .exits(1)
        .says("cut short");
    project.run(&["audit", "verify", "seal.json"]).exits(2).says("not an evidence file");
}

#[test]
fn another_policy_lists_the_calls_that_would_change() {
    let project = sealed();
    let replay =
        || project.run(&["audit", "replay", "--policy", ".toolstamp/policy.json"]).exits(0);
    project.policy(json!({"rules": []}));
    replay().says("ALLOWED -> NO_MATCHING_RULE").says("2 would change and 0 cannot");
    let when = json!([{"argument": "/a", "op": "eq", "value": 1}]);
    project.policy(json!({"rules": [{"id": "a", "effect": "allow", "when": when}]}));
    replay().says("0 would change and 2 cannot");
}

#[test]
fn no_output_replaces_a_file_of_another_kind() {
    let project = sealed();
    let (file, key) = (project.key_file(), project.read(project.key_file()));
    for command in ["export", "export --format csv", &format!("seal --key {file}")] {
        project
            .shell(&format!("toolstamp audit {command} --out {file}"))
            .exits(2)
            .says("not replaced");
        project
            .shell(&format!(
                "rm -f out; for n in 1 2; do toolstamp audit {command} --out out; done"
            ))
            .exits(0);
    }
    assert_eq!(project.read(file), key);
}

#[test]
fn show_filters() {
    let project = sealed();
    for (filter, count) in [
        ("", 3),
        ("--decision deny", 1),
        ("--reason allowed --tool sh --agent dev", 2),
        ("--agent ci", 0),
        ("--since 1h --until 2999-01-01", 3),
        ("--since 7d", 3),
        ("--until 2020-01-01T00:00:00Z", 0),
    ] {
        let shown = project.shell(&format!("toolstamp audit show --json {filter}")).exits(0);
        assert_eq!(json_lines(&shown.stdout).len(), count, "{filter}");
    }
    project.run(&["audit", "show", "--reason", "NOPE"]).exits(2).says("OUT_OF_SCOPE");
}

#[test]
fn follow_shows_a_call_that_is_made_later() {
    let project = sealed();
    let mut follower = project
        .command(&["audit", "show", "--follow", "--json"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.by_ref().take(3).count(), 3);
    project.call("later", json!({})).exits(1);
    assert!(lines.next().unwrap().contains("later"));
    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
fn a_callers_text_stays_text_in_a_terminal_and_a_spreadsheet() {
    let project = Project::new();
    project.run(&["call", "=1+1;@a\u{1b}[2J\n", "--agent=-2,\"x\""]).exits(1);
    project.run(&["audit", "show"]).exits(0).says("=1+1;@a\\u{1b}[2J\\n");
    project.run(&["call", "\u{9b}\u{e0041}", "--agent=a", "--json"]).exits(1);
    project.run(&["audit", "show", "--json"]).exits(0).says(r"\u009b\udb40\udc41");
    project.run(&["audit", "export", "--out", "log.CSV"]).exits(0);
    let row = csv::Reader::from_path(project.root.join("log.CSV"))
        .unwrap()
        .records()
        .next()
        .unwrap()
        .unwrap();
    assert_eq!([&row[1], &row[2]], ["'-2,\"x\"", "'=1+1;'@a\\u{1b}[2J\\n"]);
}
