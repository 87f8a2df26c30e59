//! Drafts the manifests of built-in tools.

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use toolstamp_verifier::{
    documents::{
        self, Kind,
        manifest::{Manifest, is_tool_name},
    },
    text::quoted,
};

use super::{Client, client::Work, shell::SCRIPT};
use crate::store::{files, project::Project};

/// What makes programs behave in an agent's terminal. Any other variable may hold a secret.
const SHELL_VARIABLES: [&str; 8] =
    ["CI", "COLORTERM", "GIT_EDITOR", "GIT_PAGER", "NO_COLOR", "PAGER", "TERM", "USER"];

/// Drafts the named tools, or with none, all that the client is known to have. A manifest that
/// exists is kept. Gives the new ones.
pub(crate) fn draft(
    project: &Project,
    client: Client,
    named: &[String],
    agents: &[String],
) -> Result<Vec<Manifest>> {
    let dropped = project.dropped()?;
    let known = client.tools().map(|(tool, _)| tool);
    let known =
        known.filter(|tool| named.is_empty() && !dropped.contains(&client.manifest_name(tool)));
    let mut tools: Vec<&str> = known.collect();
    tools.extend(named.iter().map(String::as_str));
    let mut drafted = Vec::new();
    for tool in tools {
        let name = client.manifest_name(tool);
        ensure!(is_tool_name(&name), "no manifest can be called {}", quoted(&name));
        let path = project.manifest_file(&name);
        if path.exists() {
            continue;
        }
        let draft = manifest(client, tool, agents);
        documents::validate(&draft)?;
        files::create_folder(&project.manifests_dir())?;
        files::write_atomically(&path, format!("{draft:#}\n").as_bytes(), 0o666)?;
        drafted.push(Manifest::parse(&draft)?);
    }
    Ok(drafted)
}

fn manifest(client: Client, tool: &str, agents: &[String]) -> Value {
    let work = client.work(tool);
    let path = |name: &str, access: &str| json!({"argument": format!("/{name}"), "type": "path", "access": access});
    let reaches =
        json!({"argument": "/reaches", "type": "path", "access": "read", "optional": true});
    let urls = json!({"argument": "/urls/*", "type": "url"});
    let (does, tier, capabilities, targets) = match work {
        Work::Read(name) => ("reads a file", "low", "fs.read", vec![path(name, "read")]),
        Work::List(name) => ("lists files", "low", "fs.read", vec![path(name, "read")]),
        Work::Search(name) => {
            ("searches files", "low", "fs.read", vec![path(name, "read"), reaches])
        }
        Work::Write(name) => ("changes a file", "medium", "fs.write", vec![path(name, "write")]),
        Work::Patch => ("changes files", "medium", "fs.write", vec![path("paths/*", "write")]),
        Work::Fetch(_) => ("fetches from the web", "medium", "net.read", vec![urls]),
        Work::WebSearch => ("has its provider search the web", "medium", "net.read", vec![]),
        Work::Shell => {
            let all = "exec fs.read fs.write net.read net.write";
            // The gate allows this target only where confinement holds in full.
            let root = json!({
                "argument": "/within", "type": "path", "access": "write", "within": true, "default": ".",
            });
            ("runs a shell command, confined", "high", all, vec![root])
        }
        Work::Talk => ("works within the conversation", "low", "", vec![]),
        Work::Unknown => {
            ("Toolstamp does not know, and does not confine", "critical", "exec", vec![])
        }
    };
    let declared = |target: &Value| {
        let pointer = target.get("argument")?.as_str()?.trim_start_matches('/');
        Some(match pointer.strip_suffix("/*") {
            Some(name) => (name.into(), json!({"type": "array", "items": {"type": "string"}})),
            None => (pointer.into(), json!({"type": "string"})),
        })
    };
    let properties: Map<String, Value> = targets.iter().filter_map(declared).collect();
    let mut draft = json!({
        "kind": Kind::Manifest.as_str(),
        "name": client.manifest_name(tool),
        "description": format!("A tool of {} that {does}.", client.title()),
        "risk_tier": tier,
        "capabilities": capabilities.split_whitespace().collect::<Vec<_>>(),
        "allowed_agents": agents,
        "targets": targets,
        "input_schema": {"type": "object", "properties": properties},
    });
    let more = match work {
        Work::Fetch(_) | Work::WebSearch => json!({"labels": ["untrusted"]}),
        Work::Read(_) | Work::Search(_) => json!({"labels": ["private"]}),
        Work::Shell => shell(),
        _ => Value::Null,
    };
    if let (Some(members), Value::Object(more)) = (draft.as_object_mut(), more) {
        members.extend(more);
    }
    draft
}

/// Its home folder lasts, so that package managers keep their caches.
fn shell() -> Value {
    let text = json!({"type": "string"});
    let commands = json!({"type": "array", "items": {"type": ["string", "null"]}});
    json!({
        "labels": ["private"],
        "input_schema": {
            "type": "object",
            "properties": {"command": text, "commands": commands, "within": text},
            "required": ["command"],
        },
        "run": {
            "command": ["bash", "-c", SCRIPT, "bash", "{command}"],
            "env": SHELL_VARIABLES,
            "paths": [{"path": "${home}/.gitconfig", "access": "read"}],
            "portable": {
                "data": "shell",
                "values": {"HOME": "${data}", "GIT_CONFIG_GLOBAL": "${home}/.gitconfig"},
            },
        },
    })
}
