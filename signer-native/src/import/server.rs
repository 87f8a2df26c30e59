//! A server that is being imported: how to start it, and what to pin.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use toolstamp_verifier::{
    Digest,
    documents::manifest::{Access, ExtraPath},
    text::quoted,
};

use super::installation;
use crate::{
    confine::{self, Pipes},
    mcp::Session,
    store::files,
};

const SCRIPT_EXTENSIONS: [&str; 9] = ["js", "mjs", "cjs", "ts", "py", "rb", "sh", "php", "jar"];

/// Programs that fetch a server by name, each with its cache below the home folder.
const LAUNCHERS: [(&str, &[&str]); 5] = [
    ("npx", &[".npm"]),
    ("pnpx", &[".cache/pnpm", ".local/share/pnpm"]),
    ("bunx", &[".bun"]),
    ("uvx", &[".cache/uv", ".local/share/uv"]),
    ("pipx", &[".cache/pipx", ".local/share/pipx"]),
];
/// A launcher's cache is filed by registry, so it needs to be told the same one again.
const REGISTRY_VARIABLES: [&str; 5] = [
    "npm_config_registry",
    "NPM_CONFIG_REGISTRY",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "PIP_INDEX_URL",
];

/// What it may take to download a server. Only the first start does, so no manifest lists them.
const DOWNLOAD_VARIABLES: &str = "HOME NODE_EXTRA_CA_CERTS SSL_CERT_FILE SSL_CERT_DIR HTTPS_PROXY \
    https_proxy NO_PROXY no_proxy";

/// A server that speaks on its standard streams.
#[derive(Clone, Default)]
pub(crate) struct Program {
    pub(crate) command: Vec<String>,
    /// The variables that it takes from the gateway's environment.
    pub(crate) variables: Vec<String>,
    /// The variables whose values are no secret, and go into the manifests.
    pub(crate) values: BTreeMap<String, String>,
}

pub(super) struct ServerDraft {
    root: PathBuf,
    program: PathBuf,
    command: Vec<String>,
    variables: Vec<String>,
    pins: BTreeMap<String, Digest>,
    paths: BTreeSet<ExtraPath>,
    /// Its command names a folder, which it may look for before it answers anything.
    pub(super) is_given_folders: bool,
    /// What needs a person's eye.
    pub(super) notes: Vec<String>,
}

impl ServerDraft {
    pub(super) fn new(program: Program, root: &Path) -> Result<Self> {
        let Program { command, mut variables, values } = program;
        variables.extend(values.into_keys());
        let (name, arguments) = command.split_first().context("name the server after --")?;
        for variable in &variables {
            let name = variable.split('=').next().unwrap_or_default();
            ensure!(
                name == variable,
                "--env takes a name alone; export {name}, and pass --env {name}"
            );
        }
        let program = confine::find_program(name, root)?;
        let named: Vec<PathBuf> =
            arguments.iter().map(|a| root.join(a).components().collect()).collect();
        let is_script = |path: &&PathBuf| {
            let extension = path.extension().and_then(|extension| extension.to_str());
            path.is_file() && extension.is_none_or(|found| SCRIPT_EXTENSIONS.contains(&found))
        };
        let script = named.iter().find(is_script).cloned();
        let mut server = Self {
            root: root.into(),
            is_given_folders: named.iter().any(|path| path.is_dir()),
            program: program.clone(),
            command,
            variables,
            pins: BTreeMap::new(),
            paths: BTreeSet::new(),
            notes: Vec::new(),
        };
        for file in [Some(&program), script.as_ref()].into_iter().flatten() {
            installation::needs(file, root)
                .iter()
                .for_each(|path| server.grant(path, Access::Read));
        }
        // An interpreter is upgraded often, and the script is what was reviewed.
        let pinned = script.unwrap_or(program);
        let digest =
            files::digest(&pinned).with_context(|| format!("cannot read {}", pinned.display()))?;
        server.pins.insert(server.portable(&pinned), digest);
        server.allow_for_launcher();
        Ok(server)
    }

    /// Starts the server, with the variables that it will get later, and asks for its tools.
    pub(super) async fn tools(&self) -> Result<Vec<Value>> {
        let start = || async {
            let mut command = Command::new(&self.program);
            command.args(self.command.iter().skip(1)).current_dir(&self.root).process_group(0);
            let set =
                DOWNLOAD_VARIABLES.split(' ').filter_map(|name| Some((name, env::var_os(name)?)));
            command.env_clear().envs(set);
            command.envs(confine::environment(&self.variables));
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let failed = || format!("cannot start {}", self.program.display());
            let mut child = command.spawn().with_context(failed)?;
            let pipes = Pipes::of(&mut child)?;
            Ok((Group(child), pipes))
        };
        let (session, _group) = Session::open(start).await?;
        session.tools().await
    }

    /// The member `run` of one of its tools.
    pub(super) fn run(&self, tool: &str, definition: Digest) -> Value {
        let Self { command, variables, pins, paths, .. } = self;
        let mcp = json!({"command": command, "env": variables, "tool": tool, "pins": pins, "definition": definition});
        json!({"mcp": mcp, "paths": paths})
    }

    fn allow_for_launcher(&mut self) {
        let name = files::stem(&self.program);
        let Some((_, caches)) = LAUNCHERS.iter().find(|(launcher, _)| *launcher == name) else {
            return;
        };
        let mut words =
            self.command.iter().skip(1).filter(|word| !word.starts_with('-') && *word != "run");
        if let Some(package) = words.next().filter(|package| !has_exact_version(package)) {
            self.notes.push(format!(
                "{name} may fetch other code at any start, because {} has no pinned version; name an exact one",
                quoted(package)
            ));
        }
        self.notes.push(format!(
            "only {name} itself is pinned, and the server can write to its cache; to pin the server, install it and import its own program"
        ));
        let home = env::home_dir().unwrap_or_default();
        caches.iter().for_each(|cache| self.grant(&home.join(cache), Access::Write));
        let set = REGISTRY_VARIABLES.into_iter().filter(|name| env::var_os(name).is_some());
        self.variables.extend(set.chain(["HOME"]).map(Into::into));
    }

    fn grant(&mut self, path: &Path, access: Access) {
        self.paths.insert(ExtraPath { path: self.portable(path), access });
    }

    /// A path inside the project is given from its root, so that the manifest works in any clone.
    fn portable(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into()
    }
}

fn has_exact_version(package: &str) -> bool {
    let version = package.rsplit_once("==").or_else(|| package.rsplit_once('@'));
    version.is_some_and(|(_, version)| {
        let mut parts = version.split('.');
        parts.clone().count() >= 3
            && parts.all(|part| part.starts_with(|c: char| c.is_ascii_digit()))
    })
}

/// Dropping it kills the process and those that it started.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
