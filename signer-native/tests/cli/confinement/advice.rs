//! What is said when confinement is the likely reason that a tool failed.

use serde_json::json;
use toolstamp_verifier::Digest;

use super::setting::each_user;
use crate::support::{Ran, installed};

#[test]
fn the_path_is_named_with_what_would_give_it() {
    each_user(|at| {
        let allow = json!([{"path": "docs", "access": "read"}, {"path": "src", "access": "write"}]);
        at.project.scope(json!({"allow": allow, "deny": [{"glob": "**/*.pem"}]}));
        at.project.write("src/deep/a.pem", "text");
        at.fails("cat /var/a/b", r#"add {"path": "/var/a/b", "access": "read"} to run.paths"#);
        at.fails("cat other/a", r#""other/a" is outside the tool's reach"#);
        at.fails("echo b > docs/a", r#"{"path": "docs/a", "access": "write"}"#);
        at.fails("cat src/deep/a.pem", r#"deny entry "**/*.pem""#);
        at.fails("mv src/deep src/moved", r#""src/deep" leads to a path that the scope denies"#);
    });
}

#[test]
fn a_failure_of_the_tools_own_is_not_put_down_to_confinement() {
    each_user(|at| {
        at.project.scope(json!({"allow": [{"path": "src", "access": "write"}]}));
        for script in [
            "cat src/missing",
            "cat /tmp/missing",
            "cat $HOME/a",
            "no-such-program",
            "echo acme/app: not found, nor /repos/acme; false",
            "false",
        ] {
            let ran = at.fails(script, "exited with status");
            assert!(!ran.stderr.contains("confinement"), "{ran:#?}");
        }
    });
}

#[test]
fn the_host_is_named_when_a_tool_has_no_network() {
    if !installed("git") {
        return;
    }
    each_user(|at| {
        at.fails("git ls-remote https://code.test/a", "cannot reach").says(r#"add "net""#);
    });
}

#[test]
fn the_path_is_named_when_a_server_cannot_start() {
    each_user(|at| {
        let (command, definition) = (["cat", "/var/server/settings"], Digest::of_bytes(b""));
        let mcp = json!({"command": command, "tool": "a", "definition": definition});
        at.project.tool("served", json!({"run": {"mcp": mcp}}));
        Ran::of(at.binary().args(["call", "served", "--agent", "dev"]))
            .says(r#"add {"path": "/var/server/settings", "access": "read"}"#);
    });
}
