//! Turns a cleared tool into a plan for its process.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use toolstamp_verifier::{
    Digest,
    documents::manifest::{Access, ExtraPath, ResourceLimits},
    gate::{Clearance, Job, Reach},
    project::Ticket,
    text::quoted,
};

use super::{Plan, limits::Ceilings, oversight::Oversight, proxy::Entrance};
use crate::store::logins;

/// What every tool gets, beside a `HOME` and a `TMPDIR` of its own.
const BASE_VARIABLES: [&str; 4] = ["PATH", "LANG", "LC_ALL", "TZ"];
/// With one of these, a tool could sign.
const WITHHELD_VARIABLES: [&str; 3] = ["TOOLSTAMP_KEY", "SSH_AUTH_SOCK", "SSH_AGENT_PID"];
/// Without these, `npx` and `uvx` wait for a registry that a tool with no network cannot reach.
const OFFLINE_VARIABLES: [&str; 2] = ["npm_config_offline", "UV_OFFLINE"];

/// All that a manifest and the scope say about a process. Tools share a server only if this is
/// equal, so none is served with more than its own reach.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Launch {
    command: Vec<String>,
    variables: Vec<String>,
    pins: Vec<(String, Digest)>,
    paths: Vec<ExtraPath>,
    pub(super) limits: ResourceLimits,
    pub(super) reach: Reach,
}

impl Launch {
    /// The upstream server of an MCP tool.
    pub(crate) fn of_server(clearance: &Clearance) -> Option<Self> {
        Self::new(clearance, &clearance.server_command()?)
    }

    /// The process that a ticket is for.
    pub(super) fn of(ticket: &Ticket) -> Result<Self> {
        let launch = match ticket.permit().job() {
            Job::Start(command) => Self::new(ticket.permit().clearance(), command),
            _ => None,
        };
        launch.context(
            "the manifest has no \"run\", so only a harness can run this tool; `toolstamp check` decides without running",
        )
    }

    fn new(clearance: &Clearance, command: &[String]) -> Option<Self> {
        let run = clearance.manifest().run.as_ref()?;
        let upstream_variables = run.upstream().into_iter().flat_map(|upstream| &upstream.env);
        Some(Self {
            command: command.to_vec(),
            variables: run.setup().env.iter().chain(upstream_variables).cloned().collect(),
            pins: run.all_pins().map(|(file, digest)| (file.clone(), *digest)).collect(),
            paths: run.setup().paths.clone(),
            limits: run.setup().limits,
            reach: clearance.reach().clone(),
        })
    }

    pub(super) fn plan(&self, root: &Path) -> Result<Plan> {
        let (program, arguments) = self.command.split_first().context("the command is empty")?;
        let judged = |paths: &[String]| paths.iter().map(PathBuf::from).collect();
        let extra = |access: Access| {
            let listed = self.paths.iter().filter(|extra| extra.access == access);
            listed.map(|extra| root.join(&extra.path)).collect()
        };
        let mut environment = environment(&self.variables);
        if !self.reach.network && self.reach.hosts.is_none() {
            environment.extend(OFFLINE_VARIABLES.map(|name| (name.into(), "true".into())));
        }
        if let Some(shortfall) = Oversight::shortfall(&self.limits).filter(|_| self.reach.required)
        {
            bail!("the policy requires confinement, but {shortfall}");
        }
        let mut plan = Plan {
            program: Some(find_program(program, root)?),
            arguments: arguments.to_vec(),
            environment,
            root: root.into(),
            temp_parent: env::temp_dir(),
            pins: self.pins.iter().map(|(file, digest)| (root.join(file), *digest)).collect(),
            read: judged(&self.reach.read),
            write: judged(&self.reach.write),
            extra_read: extra(Access::Read),
            extra_write: extra(Access::Write),
            denied: judged(&self.reach.denied),
            protected: judged(&self.reach.protected),
            code: judged(&self.reach.code),
            anchors: judged(&self.reach.anchors),
            patterns: self.reach.patterns.clone(),
            matches: Vec::new(),
            network: self.reach.network,
            proxy: self.reach.hosts.as_ref().map(Entrance::of),
            ceilings: Ceilings::of(&self.limits),
            namespaces: true,
            required: self.reach.required,
        };
        hide_logins(&mut plan);
        Ok(plan)
    }
}

/// The folder is made if the tool could see it, so that a later login is hidden too.
fn hide_logins(plan: &mut Plan) {
    let Some(folder) = logins::folder() else { return };
    let real = |path: &Path| {
        let mut found = path.ancestors().filter_map(|up| Some((up, up.canonicalize().ok()?)));
        found.find_map(|(up, real)| Some(real.join(path.strip_prefix(up).ok()?)))
    };
    let place = real(&folder).unwrap_or(folder);
    let granted = [&plan.read, &plan.write, &plan.extra_read, &plan.extra_write];
    let mut granted = granted.into_iter().flatten().filter_map(|path| real(path));
    if granted.any(|path| place.starts_with(&path) || path.starts_with(&place)) {
        // If it cannot be made, nobody can log in either.
        plan.denied.extend(logins::create_folder().ok());
    }
}

/// The base variables and the named ones, where this process has them.
pub(crate) fn environment(names: &[String]) -> Vec<(OsString, OsString)> {
    let names = BASE_VARIABLES.into_iter().chain(names.iter().map(String::as_str));
    let passed = names.filter(|name| !WITHHELD_VARIABLES.contains(name));
    passed.filter_map(|name| Some((name.into(), env::var_os(name)?))).collect()
}

/// A name with a slash starts at the root. Another is looked for in the absolute folders of `PATH`,
/// since a relative one could hold a program that a tool has just written.
pub(crate) fn find_program(name: &str, root: &Path) -> Result<PathBuf> {
    if name.contains('/') {
        return Ok(root.join(name).components().collect());
    }
    let path = env::var_os("PATH").unwrap_or_default();
    let absolute = env::join_paths(env::split_paths(&path).filter(|dir| dir.is_absolute()))?;
    which::which_in(name, Some(absolute), root).ok().with_context(|| {
        format!("the program {} is not on PATH; install it, or give its full path", quoted(name))
    })
}
