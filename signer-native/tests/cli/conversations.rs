//! Labels and budgets, across processes, crashes and lost state.

use std::{fs, process::Stdio};

use serde_json::{Value, json};

use crate::support::{Project, Ran};

const JOURNAL: &str = ".toolstamp/history/journal";

/// `fetch` is untrusted, `read` is private below `secrets/`, and `send` is what the rule guards.
fn project(rule: Value) -> Project {
    let project = Project::new();
    let run = json!({"command": ["true"]});
    let path = json!([{"argument": "/path", "type": "path", "access": "read"}]);
    project.tool("fetch", json!({"run": run, "labels": ["untrusted"]}));
    project.tool("read", json!({"run": run, "targets": path}));
    project.tool("send", json!({"run": run, "record": ["/to"]}));
    let secrets = json!({"path": "secrets", "access": "read", "labels": ["private"]});
    project.scope(json!({"allow": [{"path": ".", "access": "read"}, secrets]}));
    project.policy(rules(rule));
    project
}

fn rules(mut rule: Value) -> Value {
    (rule["id"], rule["tools"]) = (json!("guard"), json!(["send"]));
    json!({"rules": [{"id": "all", "effect": "allow"}, rule]})
}

fn no_leak() -> Value {
    json!({"effect": "deny", "after": ["untrusted", "private"]})
}

fn call(project: &Project, conversation: &str, tool: &str, arguments: Value) -> Ran {
    let arguments = arguments.to_string();
    project.run(&[
        "call",
        tool,
        "--agent",
        "dev",
        "--conversation",
        conversation,
        "--args",
        &arguments,
    ])
}

fn poison(project: &Project, conversation: &str) {
    call(project, conversation, "fetch", json!({})).exits(0);
    call(project, conversation, "read", json!({"path": "secrets/a"})).exits(0);
}

#[test]
fn a_leak_is_stopped_in_its_own_conversation_and_the_denial_names_the_earlier_calls() {
    let project = project(no_leak());
    call(&project, "a", "fetch", json!({})).exits(0);
    call(&project, "a", "read", json!({"path": "public"})).exits(0);
    call(&project, "a", "send", json!({"to": "x", "body": "MARKER"})).exits(0);
    call(&project, "a", "read", json!({"path": "secrets/a"})).exits(0);
    (call(&project, "a", "send", json!({})).exits(1))
        .says("\"untrusted\" (from the call of \"fetch\"")
        .says("line 7 of cli-1.jsonl");
    project.run(&["check", "send", "--agent", "dev", "--conversation", "a"]).exits(1);
    call(&project, "b", "send", json!({})).exits(0);
    project.call("send", json!({})).exits(0);
    let records = project.records();
    assert_eq!(records[4]["values"], json!({"/to": "x"}));
    assert_eq!(records[8]["labels"], json!(["private", "untrusted"]));
    project.shell("toolstamp audit replay && ! grep -r MARKER .toolstamp").exits(0);
}

#[test]
fn missing_damaged_or_older_state_never_grants() {
    let spoil = [
        "rm -r .toolstamp/history",
        ": > $J",
        "head -n 1 $J > x; cat x > $J",
        "sed -i s/untrusted/untrustee/ $J",
        "sed -i 2d $J",
        "head -c -9 $J > x; mv x $J",
        "echo junk >> $J",
        "rm -r .toolstamp/audit",
    ];
    for damage in spoil {
        let project = project(no_leak());
        poison(&project, "a");
        call(&project, "b", "fetch", json!({})).exits(0);
        project.shell(&format!("J={JOURNAL}; {damage}")).exits(0);
        project.run(&["check", "send", "--agent", "dev", "--conversation", "a"]).exits(1);
        for _ in 0..2 {
            assert_eq!(call(&project, "a", "send", json!({})).status, Some(1), "{damage}");
        }
        call(&project, "b", "send", json!({})).exits(0);
        project.run(&["audit", "replay"]).exits(0);
    }
}

#[test]
fn with_the_state_gone_and_the_log_edited_only_calls_that_need_no_history_run() {
    let project = project(no_leak());
    poison(&project, "a");
    project.shell("rm -r .toolstamp/history; sed -i 1d .toolstamp/audit/cli-1.jsonl").exits(0);
    call(&project, "a", "send", json!({})).exits(1).says("HISTORY_UNAVAILABLE").says("cli-1.jsonl");
    call(&project, "a", "fetch", json!({})).exits(1);
    call(&project, "a", "read", json!({"path": "public"})).exits(0);
}

#[test]
fn a_budget_is_exact_under_sixteen_processes() {
    let project = project(json!({"effect": "deny", "beyond": {"calls": 21, "per": "1h"}}));
    let racer = "for _ in 1 2 3; do $0 call send --agent dev --conversation $$ && echo ran; done";
    let start = |_| {
        let mut command = std::process::Command::new("sh");
        command.args(["-c", racer, crate::support::BINARY]).current_dir(&project.root);
        command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    };
    let racers: Vec<_> = (0..16).map(start).collect();
    let printed = racers.into_iter().map(|racer| racer.wait_with_output().unwrap().stdout.len());
    assert_eq!(printed.sum::<usize>(), 21 * "ran\n".len());
    project.run(&["audit", "replay"]).exits(0);
    fs::remove_file(project.root.join(JOURNAL)).unwrap();
    call(&project, "new", "send", json!({})).exits(1).says("of which 21 is used");
}

#[test]
fn a_sum_is_exact_and_nothing_takes_from_it() {
    let beyond = json!({"total": 1, "argument": "/amount", "per": "conversation"});
    let project = project(json!({"effect": "deny", "beyond": beyond}));
    let amounts = json!([[0.1, 0], [0.2, 0], [-5, 1], ["0.1", 1], [0.71, 1], [0.7, 0], [0.001, 1]]);
    for step in amounts.as_array().unwrap() {
        let status = call(&project, "a", "send", json!({"amount": step[0]})).status;
        assert_eq!(json!(status), step[1], "{step}");
    }
    call(&project, "b", "send", json!({"amount": 1})).exits(0);
    project.run(&["audit", "replay"]).exits(0);
}

#[test]
fn a_period_lets_go_of_old_calls() {
    let project = project(json!({"effect": "deny", "beyond": {"calls": 1, "per": "1s"}}));
    call(&project, "a", "send", json!({})).exits(0);
    crate::support::eventually(|| call(&project, "a", "send", json!({})).status == Some(0));
    let allowed = project.records().into_iter().filter(|record| record["decision"] == "allow");
    let times: Vec<jiff::Timestamp> =
        allowed.map(|r| r["time"].as_str().unwrap().parse().unwrap()).collect();
    assert!(times[1].duration_since(times[0]).as_millis() >= 1000, "{times:?}");
    project.run(&["audit", "replay"]).exits(0);
}

#[test]
fn a_replay_notices_a_record_that_claims_less_history_than_the_log_shows() {
    let beyond = json!({"effect": "deny", "beyond": {"calls": 5, "per": "conversation"}});
    let forgeries = [
        (
            json!({"effect": "deny", "after": ["other"]}),
            r#"s/"labels":[^]]*],//"#,
            "leaves out the label",
        ),
        (beyond.clone(), r#"s/"used":"1"/"used":"0"/"#, "earlier calls add up to more"),
        (beyond, r#"s/"turn":[0-9]*/"turn":0/"#, "claims to come before"),
    ];
    for (rule, forgery, problem) in forgeries {
        let project = project(rule);
        call(&project, "a", "fetch", json!({})).exits(0);
        (0..2).for_each(|_| drop(call(&project, "a", "send", json!({})).exits(0)));
        project
            .shell(&format!("sed -i -e '$d' -e '5{forgery}' .toolstamp/audit/cli-1.jsonl"))
            .exits(0);
        project.run(&["audit", "replay"]).exits(1).says(problem).says("1 disagree");
    }
}

#[test]
fn rules_that_remember_can_be_tried_on_past_conversations() {
    let project = project(json!({"effect": "allow"}));
    poison(&project, "a");
    for conversation in ["a", "b", "b"] {
        call(&project, conversation, "send", json!({})).exits(0);
    }
    let once = json!({"effect": "ask", "beyond": {"calls": 1, "per": "conversation"}});
    for (rule, conversation) in [(no_leak(), "a"), (once, "b")] {
        project.policy(rules(rule));
        let tried =
            project.run(&["audit", "replay", "--json", "--policy", ".toolstamp/policy.json"]);
        assert_eq!(tried.json()["record"]["conversation"], conversation);
    }
}

#[test]
fn a_table_takes_sequences_and_only_what_was_typed_is_vouched_for() {
    let when = json!([{"argument": "/to/*", "op": "vouched", "value": false}]);
    let project = project(json!({"effect": "ask", "after": ["untrusted"], "when": when}));
    let send = |to: &str, reason: &str| json!({"agent": "dev", "conversation": "c", "tool": "send", "arguments": {"to": [to]}, "reason": reason});
    let mut tests = json!([
        send("eve@b.test", "ALLOWED"),
        {"agent": "dev", "conversation": "c", "tool": "fetch", "vouch": "Mail bob@a.test.", "reason": "ALLOWED"},
        send("bob@a.test", "ALLOWED"), send("eve@b.test", "CONFIRMATION_REQUIRED"),
        send("eve@b.test", "ALLOWED"), send("eve@b.test", "APPROVAL_REFUSED"),
        {"agent": "dev", "tool": "send", "reason": "ALLOWED"},
    ]);
    (tests[4]["answer"], tests[5]["answer"]) = (json!(true), json!(false));
    project.write(
        ".toolstamp/tests.json",
        json!({"kind": "toolstamp/tests/v1", "tests": tests}).to_string(),
    );
    project.run(&["test"]).exits(0).says("7 tests, 0 failed");

    project.call("fetch", json!({})).exits(0);
    let send = r#"toolstamp call send --agent dev --args '{"to": ["bob@a.test"]}'"#;
    project.shell(&format!("{send} --vouch 'MARKER to bob@a.test'")).exits(0);
    project.shell(send).exits(4).says("CONFIRMATION_REQUIRED");
    project.shell("toolstamp audit replay && ! grep -r MARKER .toolstamp").exits(0);
}

#[test]
fn an_allow_rule_cannot_depend_on_earlier_calls() {
    for member in [json!({"after": ["a"]}), json!({"beyond": {"calls": 1, "per": "1h"}})] {
        let mut rule = member;
        rule["effect"] = json!("allow");
        project(rule).call("send", json!({})).exits(2).says("an allow rule cannot depend");
    }
}

#[test]
fn lint_names_a_way_to_leak_until_a_rule_stands_in_it_and_diff_a_dropped_label() {
    let project = project(json!({"effect": "deny", "after": ["other"]}));
    project.tool("send", json!({"capabilities": ["net.write"]}));
    (project.run(&["lint"]).exits(1))
        .says("private data (read), take in untrusted text (fetch) and send (send)");
    project.policy(rules(no_leak()));
    assert!(!project.run(&["lint"]).stdout.contains("LEAK_PATH"));
    project.policy(rules(json!({"effect": "approve"})));
    project.run(&["lint"]).exits(1).says("NO_APPROVER");
    for (file, label) in [("manifests/fetch", "untrusted"), ("scope", "private")] {
        let edit = format!(
            "F=.toolstamp/{file}.json; sed s/{label}/x/ $F > new.json; toolstamp diff $F new.json"
        );
        project.shell(&edit).exits(1).says("label");
    }
}
