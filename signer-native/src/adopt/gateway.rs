//! The gateway's entry in a client's file.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::Path,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value, json};

use super::{
    ClientConfig,
    client::McpClient,
    entry::Entry,
    program::{self, GATEWAY},
    references::fill,
};
use crate::{agents::Client, store::files};

/// The gateway must be allowed as long as its slowest server.
const TIMEOUTS: [&str; 4] =
    ["timeout", "startup_timeout_ms", "startup_timeout_sec", "tool_timeout_sec"];

/// A gateway that a client's file names.
pub(crate) struct GatewayEntry {
    pub(crate) name: String,
    pub(crate) program: String,
    pub(crate) agent: Option<String>,
    /// The project that it serves, if the entry says.
    root: Option<String>,
    pub(super) entry: Entry,
}

/// What moves from a server's entry to the gateway's, spelt as it was.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Carried {
    pub(super) env: BTreeMap<String, String>,
    pub(super) env_vars: BTreeSet<String>,
    pub(super) env_file: Option<String>,
    timeouts: BTreeMap<String, Number>,
}

impl GatewayEntry {
    /// The one that serves this project.
    pub(crate) fn of(config: &ClientConfig) -> Option<Self> {
        Self::all(config).into_iter().next()
    }

    fn all(config: &ClientConfig) -> Vec<Self> {
        let read = |(name, written): (&String, _)| {
            let entry = Entry::read(written).ok().filter(is_gateway)?;
            let after = |flags: &[&str]| {
                let value = entry.arguments().skip_while(|word| !flags.contains(&&**word)).nth(1);
                fill(&value?, config).value
            };
            let (agent, root) = (after(&["--agent"]), after(&["-C", "--root"]));
            let program = fill(entry.command.as_ref()?, config).value?;
            Some(Self { name: name.clone(), program, agent, root, entry })
        };
        let is_ours = |gateway: &Self| {
            let root = config.root().join(gateway.root.as_deref().unwrap_or("."));
            root.canonicalize().is_ok_and(|root| root == config.root())
        };
        config.servers.iter().filter_map(read).filter(is_ours).collect()
    }
}

/// The servers that a coding agent may have here, each with whether it is this project's gateway.
pub(crate) fn servers_of(client: Client, root: &Path) -> Vec<(String, bool)> {
    let kind = match client {
        Client::Claude => McpClient::ClaudeCode,
        Client::Codex => McpClient::Codex,
        Client::Gemini => McpClient::Gemini,
    };
    let configs = ClientConfig::of_project(root, std::iter::empty())
        .into_iter()
        .chain(ClientConfig::of_user(root));
    let mut servers = Vec::new();
    for config in configs.flatten().filter(|config| config.client == kind) {
        let gateways = GatewayEntry::all(&config);
        let is_gateway = |name: &String| gateways.iter().any(|gateway| gateway.name == *name);
        servers.extend(config.servers.keys().map(|name| (name.clone(), is_gateway(name))));
    }
    // A client can also be given its servers on the command line.
    if servers.iter().all(|(name, _)| name != GATEWAY) {
        servers.push((GATEWAY.into(), true));
    }
    servers
}

impl Carried {
    pub(super) fn timeouts_of(entry: &Entry) -> Self {
        let given =
            |name: &&str| Some(((*name).into(), entry.others.get(*name)?.as_number()?.clone()));
        Self { timeouts: TIMEOUTS.iter().filter_map(given).collect(), ..Self::default() }
    }

    pub(super) fn add_to(&self, entry: &mut Map<String, Value>) {
        for (name, value) in &self.env {
            let set = entry.entry("env").or_insert_with(|| json!({})).as_object_mut();
            set.and_then(|set| set.insert(name.clone(), json!(value)));
        }
        for name in &self.env_vars {
            let names = entry.entry("env_vars").or_insert_with(|| json!([])).as_array_mut();
            if let Some(names) = names.filter(|names| !names.contains(&json!(name))) {
                names.push(json!(name));
            }
        }
        entry.extend(self.env_file.iter().map(|file| ("envFile".into(), json!(file))));
        for (name, time) in &self.timeouts {
            if entry.get(name).and_then(Value::as_f64) < time.as_f64() {
                entry.insert(name.clone(), json!(time));
            }
        }
    }
}

/// The names of the servers that the client reaches itself.
pub(super) fn ungated(config: &ClientConfig) -> Vec<&str> {
    let is_outside = |(name, written): &(&String, &Value)| {
        Entry::read(written).is_ok_and(|entry| is_ungated(config, name, &entry))
    };
    config.servers.iter().filter(is_outside).map(|(name, _)| name.as_str()).collect()
}

pub(super) fn is_ungated(config: &ClientConfig, name: &str, entry: &Entry) -> bool {
    !entry.is_off() && !is_excluded(config, name) && !is_gateway(entry)
}

/// Gemini CLI also switches servers off from outside their entries.
fn is_excluded(config: &ClientConfig, name: &str) -> bool {
    let lists = |list: &str| {
        let names = config.content.get("mcp")?.get(list)?.as_array()?;
        Some(names.iter().any(|listed| listed == name))
    };
    lists("excluded") == Some(true) || lists("allowed") == Some(false)
}

fn is_gateway(entry: &Entry) -> bool {
    entry.command.as_ref().is_some_and(|program| files::name(Path::new(program)) == GATEWAY)
        && entry.arguments().any(|word| word == "serve")
}

/// A project's file is shared, so its entry names no path of this machine, but for a folder
/// that the user gave as an option. A user's own file is
/// read wherever the client runs, perhaps with a bare `PATH`, so its entry spells everything out.
pub(super) fn new_entry(
    config: &ClientConfig,
    agent: &str,
    options: &[String],
) -> Result<Map<String, Value>> {
    let is_shared = config.in_project().is_some() && config.client != McpClient::ClaudeDesktop;
    let found = program::on_path(config.root());
    let program = match found {
        Some(_) if is_shared => GATEWAY.into(),
        found => found.map_or_else(env::current_exe, Ok)?,
    };
    let root = match config.client {
        _ if !is_shared => Some(config.root().to_string_lossy()),
        McpClient::Cursor | McpClient::VsCode => Some("${workspaceFolder}".into()),
        _ => None,
    };
    let place = root.iter().flat_map(|root| ["-C", root]);
    let arguments: Vec<_> = place
        .chain(options.iter().map(String::as_str))
        .chain(["serve", "--agent", agent])
        .collect();

    let mut entry = Map::new();
    if config.client == McpClient::VsCode {
        entry.insert("type".into(), json!("stdio"));
    }
    entry.insert("command".into(), json!(program.to_string_lossy()));
    entry.insert("args".into(), json!(arguments));
    if let (McpClient::ClaudeDesktop, Ok(path)) = (config.client, env::var("PATH")) {
        entry.insert("env".into(), json!({"PATH": path}));
    }
    Ok(entry)
}
