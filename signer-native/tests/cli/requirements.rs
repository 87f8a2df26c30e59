//! What a project requires holds in a clone and under `--trust`, and Toolstamp's own files hold
//! wherever the scope reaches.

use serde_json::{Value, json};

use crate::support::{Project, installed};

const POLICY: &str = ".toolstamp/policy.json";
const COMMIT: &str =
    "git add -A; git -c user.name=T -c user.email=t@example.test commit -qm Change";

fn with_a_tool() -> Project {
    let project = Project::new();
    project.key_file();
    project.script("true", json!({}));
    project
}

fn rules() -> Value {
    json!({"rules": [{"id": "mine", "effect": "allow"}]})
}

#[test]
fn a_policy_that_was_signed_stays_required_to_be_in_a_fresh_clone() {
    if !installed("git") {
        return;
    }
    let project = with_a_tool();
    project
        .shell(&format!("git init -q; toolstamp sign --key ~/test.key {POLICY}; {COMMIT}"))
        .exits(0);
    project.shell(&format!("rm {POLICY}; toolstamp verify")).exits(2);
    project.policy(rules());
    project.shell(&format!("{COMMIT}; git clone -q --depth 1 file://$PWD ~/clone; cp -R .toolstamp/trust ~/keys; rm ~/keys/policy-*")).exits(0);
    for options in ["", "--trust ~/keys"] {
        let run = |command| project.shell(&format!("cd ~/clone; toolstamp {options} {command}"));
        run("call sh --agent dev").exits(1).says("PROVENANCE_DENIED");
        run("verify").exits(1).says("UNSIGNED");
        run("review").exits(1).says("left unsigned");
        run("resign --key ~/test.key").exits(1).says("UNSIGNED");
        run("audit replay").exits(0);
    }
    let removed = "rm .toolstamp/trust/policy-must-be-signed; toolstamp diff HEAD";
    project.shell(removed).exits(1).says("no longer needs a signature");
}

#[test]
fn a_policy_that_never_was_signed_stays_editable() {
    let project = with_a_tool();
    project.call("sh", json!({})).exits(0);
    project
        .shell("toolstamp sign --key ~/test.key .toolstamp/manifests .toolstamp/scope.json")
        .exits(0);
    project.policy(rules());
    project.shell("toolstamp call sh --agent dev; toolstamp verify").exits(0);
}

#[test]
fn a_policy_that_an_earlier_release_signed_is_marked_by_the_first_call() {
    let project = with_a_tool();
    let signed = project.key.sign(serde_json::from_str(&project.read(POLICY)).unwrap());
    project.write(POLICY, signed.to_string());
    project.call("sh", json!({})).exits(0);
    project.policy(rules());
    project.call("sh", json!({})).exits(1).says("UNSIGNED");
}

#[test]
fn the_catalog_holds_under_another_trust_folder() {
    let project = with_a_tool();
    let publish = "mkdir ~/keys; cp .toolstamp/trust/test.pub ~/keys; toolstamp publish --key ~/test.key --project p";
    project.shell(publish).exits(0);
    project.tool("unlisted", json!({"risk_tier": "critical", "run": {"command": ["true"]}}));
    let run = |command| project.shell(&format!("toolstamp --trust ~/keys {command}"));
    run("call sh --agent dev").exits(0);
    run("call unlisted --agent dev").exits(1).says("CATALOG_DENIED");
    run("verify").exits(1).says("CATALOG_DENIED");
    run("publish --yes --key ~/test.key").exits(0);
    run("call unlisted --agent dev").exits(0);
    run("audit replay").exits(0);
    assert_eq!(project.shell("ls ~/keys").stdout, "test.pub\n");
}

#[test]
fn no_tool_replaces_a_binary_in_the_project_or_reads_the_keys_in_the_home_folder() {
    let project = Project::new();
    let allow = [".", "../home"].map(|path| json!({"path": path, "access": "write"}));
    project.scope(json!({"allow": allow}));
    let (binary, key) = ("node_modules/toolstamp/bin.js", "../home/.config/toolstamp/a");
    for (path, access, script) in [(binary, "write", "echo x >"), (key, "read", "cat")] {
        project.write(path, "text");
        let targets = json!([{"argument": "/path", "type": "path", "access": access}]);
        project.tool("named", json!({"targets": targets}));
        project.call("named", json!({"path": path})).exits(1).says("OUT_OF_SCOPE");
        project.script(&format!("{script} {path}"), json!({"capabilities": ["fs.write"]}));
        assert_ne!(project.call("sh", json!({})).status, Some(0), "{path}");
    }
}

#[test]
fn a_stored_mark_holds_and_init_then_signs_the_policy_that_it_writes() {
    let project = with_a_tool();
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/formats/v3/policy-must-be-signed");
    project.shell(&format!("cp '{sample}' .toolstamp/trust")).exits(0);
    project.call("sh", json!({})).exits(1).says("UNSIGNED");
    project
        .shell(&format!("rm {POLICY}; toolstamp init --key ~/test.key; toolstamp verify"))
        .exits(0);
    project.call("sh", json!({})).exits(0);
}
