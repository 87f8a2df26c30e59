//! `approve`, and calls that wait for it.

use std::{fs, process::Stdio, thread, time::Duration};

use serde_json::json;

use crate::support::{Key, Project};

fn asking() -> Project {
    let (project, approver) = (Project::new(), Key::new());
    project.policy(json!({"rules": [{"id": "ask", "effect": "approve"}]}));
    project.script("echo ran", json!({}));
    project.write(".toolstamp/approvers/bob.pub", approver.public().to_pem());
    approver.save(&project.home.join("bob.key"));
    project
}

#[test]
fn an_approval_lets_the_same_call_run_once() {
    let (project, arguments) = (asking(), json!({"to": "MARKER\u{202e}"}));
    assert_eq!(project.call("sh", arguments.clone()).exits(4).says("toolstamp approve").stdout, "");
    project.shell("toolstamp approve --key ~/bob.key").exits(2).says("--yes");
    project
        .shell("toolstamp approve --key ~/bob.key --yes")
        .exits(0)
        .says("MARKER\\u{202e}")
        .says("echo ran");
    project.run(&["check", "sh", "--agent", "dev", "--args", &arguments.to_string()]).exits(0);
    project.call("sh", arguments.clone()).exits(0).says("ran");
    project.call("sh", arguments).exits(4).says("has been used");

    project.shell("grep -r MARKER .toolstamp/audit").exits(1);
    let approver = project.records()[1]["approval"]["approver"].as_str().unwrap().to_owned();
    project.run(&["audit", "replay"]).exits(0).says(&format!("approvals by {approver}"));
}

#[test]
fn a_request_can_be_approved_on_another_machine() {
    let project = asking();
    let request = project.run(&["call", "sh", "--agent", "dev", "--json"]).exits(4).json()["approval_request"].clone();
    fs::copy(project.root.join(request.as_str().unwrap()), project.home.join("carried.json"))
        .unwrap();
    project.shell("cd; toolstamp approve --key bob.key --yes --out ok.json carried.json").exits(0);
    let call = |arguments| {
        project.shell(&format!(
            "toolstamp call sh --agent dev --approval ~/ok.json --args '{arguments}'"
        ))
    };
    call(r#"{"a": 1}"#).exits(4).says("other arguments");
    call("{}").exits(0);
}

#[test]
fn an_expired_approval_and_a_signers_approval_are_refused() {
    let project = asking();
    project.call("sh", json!({})).exits(4);
    project.run(&["approve", "--key", &project.key_file(), "--yes"]).exits(0).says("no approver");
    project.call("sh", json!({})).exits(4).says("not in .toolstamp/approvers");
    project.shell("toolstamp approve --key ~/bob.key --yes --expires-in 1ms .toolstamp/approvals/*.request.json").exits(0);
    thread::sleep(Duration::from_millis(5));
    project.call("sh", json!({})).exits(4).says("expired");
}

#[test]
fn of_racing_processes_one_runs() {
    let project = asking();
    project.call("sh", json!({})).exits(4);
    project.shell("toolstamp approve --key ~/bob.key --yes").exits(0);
    let start = |_| {
        project
            .command(&["call", "sh", "--agent", "dev"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let racers: Vec<_> = (0..12).map(start).collect();
    let mut statuses: Vec<_> =
        racers.into_iter().map(|mut racer| racer.wait().unwrap().code().unwrap()).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [vec![0], vec![4; 11]].concat());
    project.run(&["audit", "replay"]).exits(0);
}

#[test]
fn a_refusal_denies_the_call_that_waits_for_it_and_its_retries() {
    let project = asking();
    let mut waiting = project.command(&["call", "sh", "--agent", "dev", "--wait", "10m", "--json"]);
    let waiting = waiting.stdout(Stdio::piped()).spawn().unwrap();
    let refuse = || project.shell("toolstamp approve --key ~/bob.key --refuse").status == Some(0);
    crate::support::eventually(refuse);
    let ended = waiting.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&ended.stdout).contains("APPROVAL_REFUSED"));
    project.call("sh", json!({})).exits(1).says("APPROVAL_REFUSED");
    project.call("sh", json!({"other": 1})).exits(4);
    project.run(&["audit", "replay"]).exits(0);
}

/// Runs a command at a real terminal, at which this is typed.
fn at_a_terminal(project: &Project, typed: &str, command: &str) -> crate::support::Ran {
    project.write("../command.sh", command);
    let spawn = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(['sh', '../command.sh'])))";
    project.shell(&format!("printf '{typed}' | python3 -c \"{spawn}\""))
}

#[test]
fn the_suggested_command_works_as_printed_from_anywhere() {
    let project = asking();
    let own = "mkdir -p ~/.config/toolstamp; cp ~/bob.key .toolstamp/approvers/bob.pub ~/.config/toolstamp";
    project.shell(own).exits(0);
    let refused = project.call("sh", json!({})).exits(4).stderr;
    let command = format!("cd /; {}", refused.split('`').nth(1).unwrap());
    project.shell(&format!("{command} --yes")).exits(2).says("no key");
    at_a_terminal(&project, "y\\n", &command).exits(0).says("PROVENANCE_VALID");
    project.call("sh", json!({})).exits(0);
}

#[test]
fn an_approver_can_watch_and_an_ask_rule_asks_at_the_terminal() {
    let project = asking();
    let call = "toolstamp call sh --agent dev --wait 10m";
    let watched = format!(
        "toolstamp approve --watch --key ~/bob.key </dev/tty & {call} </dev/null; s=$?; kill $!; exit $s"
    );
    at_a_terminal(&project, "y\\n", &watched).exits(0).says("Waiting for requests").says("ran\r");
    project.policy(json!({"rules": [{"id": "ask", "effect": "ask"}]}));
    at_a_terminal(&project, "y\\n", call).exits(0).says("Allow dev to call sh?").says("ran\r");
    at_a_terminal(&project, "n\\n", call).exits(1).says("APPROVAL_REFUSED");
}
