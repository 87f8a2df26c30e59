//! What a record of an earlier revision of the checks replays as, and which checks are shown.

use serde_json::{Value, json};
use toolstamp_verifier::{Digest, json::canonical};

use crate::support::{Project, manifest};

const CHAIN: &str = ".toolstamp/audit/cli-1.jsonl";

/// Leaves the log with its first record alone, changed by these members.
pub(crate) fn rewrite(project: &Project, members: Value) {
    let mut record = project.records().remove(0);
    record.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    project.write(CHAIN, canonical(&record) + "\n");
}

/// Stores a document in the log, and gives its name.
pub(crate) fn stored(project: &Project, document: &Value) -> Digest {
    let name = Digest::of_value(document);
    project.write(format!(".toolstamp/audit/documents/{}.json", name.hex()), canonical(document));
    name
}

#[test]
fn an_old_record_is_corrected_only_if_its_own_revision_gives_it() {
    let project = Project::new();
    project.script("true", json!({}));
    project.call("sh", json!({})).exits(0);
    assert_eq!(project.records()[0]["revision"], 2);
    let signed = |agent| {
        let members = json!({
            "labels": [{"name": "untrusted"}], "lables": [], "record": "/a",
            "allowed_agents": [agent], "run": {"command": ["true"]},
        });
        stored(&project, &project.key.sign(manifest("sh", members)))
    };
    rewrite(&project, json!({"manifest": signed("dev"), "revision": 1}));
    project.run(&["audit", "replay"]).exits(0).says("1 decided by an earlier release");
    rewrite(&project, json!({"revision": 2}));
    project.run(&["audit", "replay"]).exits(1).says("MANIFEST_INVALID");
    for revision in [json!(1), Value::Null] {
        rewrite(&project, json!({"manifest": signed("another"), "revision": revision}));
        project.run(&["audit", "replay"]).exits(1).says("1 disagree");
    }
}

#[test]
fn a_schema_that_only_the_first_release_took_excuses_no_other_check() {
    let project = Project::new();
    project.script("true", json!({}));
    project.call("sh", json!({})).exits(0);
    for (agent, status) in [("dev", 0), ("another", 1)] {
        let members = json!({"input_schema": {"pattern": "(?P<a>x"}, "allowed_agents": [agent]});
        let name = stored(&project, &project.key.sign(manifest("sh", members)));
        rewrite(&project, json!({"manifest": name, "revision": null}));
        project.run(&["audit", "replay"]).exits(status);
    }
}

#[test]
fn check_shows_only_the_checks_that_ran() {
    let project = Project::new();
    let definition = Digest::of_bytes(b"");
    let mcp = json!({"url": "https://mcp.example/", "tool": "a", "definition": definition});
    project.tool("remote", json!({"run": {"mcp": mcp}}));
    project.scope(json!({"deny": [{"host": "mcp.example"}]}));
    let ran = project.run(&["check", "remote", "--agent", "dev"]).exits(1);
    let last: Vec<_> = ran.stdout.lines().rev().take(2).map(str::trim).collect();
    assert_eq!(
        last,
        ["no  The scope does not deny the tool's server", "yes  The agent may call the tool"]
    );
    project.tool("plain", json!({}));
    let ran = project.run(&["check", "plain", "--agent", "dev"]).exits(0).says("yes  The rules");
    for absent in ["catalog", "server", "confined", "Earlier calls"] {
        assert!(!ran.stdout.contains(absent), "{ran:#?}");
    }
}

#[test]
fn a_member_that_would_be_passed_over_is_invalid_in_sign_and_at_the_gate() {
    let project = Project::new();
    let (key, file) = (project.key_file(), ".toolstamp/manifests/t.json");
    let many: Vec<_> = (0..33).map(|at| format!("/{at}")).collect();
    for (member, value) in [
        ("labels", json!([{"name": "untrusted"}])),
        ("labels", json!("untrusted")),
        ("labels", Value::Null),
        ("record", json!(["path"])),
        ("record", json!(many)),
        ("label", json!(["untrusted"])),
        ("lables", json!(["untrusted"])),
        ("Targets", json!([])),
        ("expiresAt", json!("2020-01-01T00:00:00Z")),
        ("expires", json!("2020-01-01T00:00:00Z")),
        ("pins", json!({})),
    ] {
        project.tool("t", json!({member: value}));
        let place = format!("/{member}");
        project.call("t", json!({})).exits(1).says("MANIFEST_INVALID").says(&place);
        project.write(file, manifest("t", json!({member: value})).to_string());
        project.run(&["sign", "--key", &key, file]).exits(2).says(&place);
    }
    let own = ["owner", "x-label", "levels", "report", "urn", "tags", "version", "$schema"];
    project.tool("t", own.into_iter().map(|name| (name, 1)).collect());
    project.run(&["check", "t", "--agent", "dev"]).exits(0);
}

#[test]
fn a_secret_in_another_allowed_folder_is_denied_and_an_old_read_of_it_is_corrected() {
    let project = Project::new();
    project.tool(
        "read",
        json!({"targets": [{"argument": "/path", "type": "path", "access": "read"}]}),
    );
    let allow = ["../web", "../keys/.env"].map(|path| json!({"path": path, "access": "read"}));
    project.scope(json!({"allow": allow, "deny": [{"glob": "**/.env*"}]}));
    project.call("read", json!({"path": "../web/api/.ENV"})).exits(1).says("**/.env*");
    for named in ["../web/a", "../keys/.env"] {
        let arguments = json!({"path": named}).to_string();
        project.run(&["check", "read", "--agent", "dev", "--args", &arguments]).exits(0);
    }
    rewrite(&project, json!({"decision": "allow", "reason": "ALLOWED", "rules": ["all"]}));
    project.run(&["audit", "replay"]).exits(1);
    rewrite(&project, json!({"revision": 1}));
    project.run(&["audit", "replay"]).exits(0).says("1 decided by an earlier release");
}

#[test]
fn a_policy_with_its_signature_taken_off_denies_and_an_old_call_under_it_is_corrected() {
    let project = Project::new();
    project.tool("t", json!({}));
    let signer = json!(project.key.public().id());
    project.policy(json!({"rules": [{"id": "all", "effect": "allow"}], "signer": signer}));
    project.call("t", json!({})).exits(1).says("PROVENANCE_DENIED");
    project.run(&["verify"]).exits(1).says("UNSIGNED");
    let checks = json!({"arguments": true});
    rewrite(
        &project,
        json!({"decision": "allow", "reason": "ALLOWED", "rules": ["all"], "checks": checks}),
    );
    project.run(&["audit", "replay"]).exits(1);
    rewrite(&project, json!({"revision": 1}));
    project.run(&["audit", "replay"]).exits(0).says("1 decided by an earlier release");
}
