//! A secret that a tool was given does not come back out, and a first scope denies those on disk.

use serde_json::{Value, json};
use toolstamp_verifier::documents::manifest::definition_digest;

use crate::support::{Project, Ran, installed};

const SECRET: &str = "tok-9f3kq81zzv07a2";
const VARIABLES: [(&str, &str); 4] =
    [("API_TOKEN", SECRET), ("PGPASSWORD", "postgres"), ("TERM", "xterm-256color"), ("CI", "true")];

/// Answers with its variables: in its log, in a stray line, and in a result or an error.
const SERVER: &str = r#"
import json, os, sys
told = " ".join(os.environ[name] for name in ["API_TOKEN", "TERM", "CI"])
for line in sys.stdin:
    asked = json.loads(line)
    answer = {"error": {"code": -32601, "message": told}}
    if asked["method"] == "initialize":
        answer = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                             "serverInfo": {"name": "s", "version": "1"}}}
    elif asked["method"] == "tools/list":
        answer = {"result": {"tools": [{"name": "t", "description": "Asks postgres.", "inputSchema": {}}]}}
    elif asked["method"] == "tools/call" and not asked["params"]["arguments"]:
        print("x" * 16380 + told, file=sys.stderr, flush=True)
        print(told, flush=True)
        answer = {"result": {"content": [{"type": "text", "text": told}], "structuredContent": {told: 1}}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"#;

#[track_caller]
fn call(project: &Project, tool: &str, arguments: Value) -> Ran {
    let arguments = arguments.to_string();
    let mut command = project.command(&["call", tool, "--agent", "dev", "--args", &arguments]);
    let ran = Ran::of(command.env("PATH", "/usr/bin:/bin").envs(VARIABLES));
    let all = format!("{}{}{}", ran.stdout, ran.stderr, json!(project.records()));
    let (start, end) = SECRET.split_at(8);
    assert!(!all.contains(start) && !all.contains(end), "{all}");
    ran
}

#[test]
fn a_command_that_prints_its_secret_is_masked_and_its_other_variables_are_not() {
    let (project, env) = (Project::new(), VARIABLES.map(|(name, _)| name));
    let script = r#"echo $TERM $CI; printf %.5s $API_TOKEN; sleep 0.1; echo $API_TOKEN | cut -c6-
        printf 'me:%s' $API_TOKEN | base64; echo $API_TOKEN >&2; exit 1"#;
    project.script(script, json!({"run": {"env": env}}));
    let ran = call(&project, "sh", json!({})).exits(3);
    assert_eq!(ran.stdout, "xterm-256color true\n[redacted]\nbWU6[redacted]\n");
    assert!(ran.stderr.contains("[redacted]"), "{ran:#?}");

    let script = "printf %0100d%.12s 0 $API_TOKEN; sleep 30";
    project.script(script, json!({"run": {"env": env, "max_output_bytes": 110}}));
    call(&project, "sh", json!({})).exits(3).says("00000");
}

#[test]
fn a_server_is_masked_in_results_errors_and_its_log_and_keeps_its_definition() {
    if !installed("python3") {
        return;
    }
    let project = Project::new();
    let definition = definition_digest(
        &json!({"name": "t", "description": "Asks postgres.", "inputSchema": {}}),
    );
    let (command, env) = (["python3", "-c", SERVER], VARIABLES.map(|(name, _)| name));
    let mcp = json!({"command": command, "env": env, "tool": "t", "definition": definition});
    project.tool("t", json!({"run": {"mcp": mcp}}));
    let ran = call(&project, "t", json!({})).exits(0).says("not MCP");
    assert!(ran.stdout.contains("[redacted] xterm-256color true"), "{ran:#?}");
    call(&project, "t", json!({"fail": true})).exits(3).says("[redacted] xterm-256color true");
}

#[test]
fn a_secret_in_a_host_name_stays_out_of_the_record() {
    if !installed("curl") {
        return;
    }
    let project = Project::new();
    project.policy(json!({"network": "scope", "rules": [{"id": "all", "effect": "allow"}]}));
    let members = json!({"capabilities": ["net"], "run": {"env": ["API_TOKEN"]}});
    // The proxy refuses the name, and so nothing is looked up or sent.
    project.script("curl -fsS http://$API_TOKEN.test/", members);
    call(&project, "sh", json!({})).exits(3).says("refused [redacted].test");
    assert_eq!(project.records()[1]["hosts"][0]["host"], "[redacted].test");
}

#[test]
fn init_denies_the_usual_secrets() {
    let project = Project::empty();
    project.run(&["init", "--no-passphrase"]).exits(0);
    for (path, status) in
        [(".env.production", 1), ("svc/.env", 1), ("deploy.key", 1), (".env.example", 0)]
    {
        project.write(path, "text");
        project.call("read_file", json!({"path": path})).exits(status);
    }
}
