//! The process that confines itself, starts the tool and waits for it.

use std::{
    io,
    os::unix::net::UnixStream,
    path::Path,
    process::{Child, Command},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::{
    io::retry_on_intr,
    process::{Pid, WaitOptions, setsid, wait},
};

use super::{Exit, Plan, SupervisorReport, platform::Sandbox};
use crate::store::files;

/// Returns the last report.
pub(super) fn run(
    plan: &Plan,
    sandbox: &Sandbox,
    temp: &Path,
    socket: &UnixStream,
    supervisor: UnixStream,
) -> Result<SupervisorReport> {
    // With no controlling terminal, a tool can neither read from the user's nor type into it.
    setsid()?;
    let (confinement, shortfall) = sandbox.enter(plan, supervisor)?;
    if let Some(shortfall) = shortfall.as_ref().filter(|_| plan.required) {
        bail!("the policy requires confinement, but {shortfall}");
    }
    check_pins(plan)?;
    let started = SupervisorReport::Started { confinement, shortfall };
    let Some(program) = &plan.program else { return Ok(started) };
    plan.rlimits.apply(plan.namespaces)?;
    let tool = start(program, plan, temp)?;
    #[expect(unsafe_code, reason = "the standard library cannot ignore a signal")]
    // SAFETY: no handler is installed. The SIGTERM that the group gets is for the tool, which was
    // started first so as not to inherit this.
    unsafe {
        libc::signal(libc::SIGTERM, libc::SIG_IGN);
    }
    started.send(socket);
    Ok(SupervisorReport::Ended(reap(Pid::from_child(&tool))?))
}

/// The gate checked the pins before the decision went to disk. This looks again, at the files as
/// the tool will see them.
fn check_pins(plan: &Plan) -> Result<()> {
    for (path, pinned) in &plan.pins {
        let digest = files::digest(path)
            .with_context(|| format!("cannot read the pinned file {}", path.display()))?;
        ensure!(digest == *pinned, "{} changed after its pin was checked", path.display());
    }
    Ok(())
}

fn start(program: &Path, plan: &Plan, temp: &Path) -> Result<Child> {
    let mut command = Command::new(program);
    command.args(&plan.arguments).current_dir(&plan.root).env_clear();
    command.env("HOME", temp).envs(plan.environment.iter().cloned()).env("TMPDIR", temp);
    command.spawn().map_err(|error| {
        let advice = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
                "; check that it is executable, and list in run.paths the folder of an \
                 interpreter that is not part of the system"
            }
            io::ErrorKind::ArgumentListTooLong => {
                "; have the tool read large arguments from standard input"
            }
            _ => "",
        };
        anyhow!("cannot start {}: {error}{advice}", program.display())
    })
}

/// Waits for the tool, and meanwhile for the orphans that fall to a namespace's first process.
fn reap(tool: Pid) -> io::Result<Exit> {
    loop {
        if let Some((pid, status)) = retry_on_intr(|| wait(WaitOptions::empty()))?
            && pid == tool
        {
            return Ok(Exit { code: status.exit_status(), signal: status.terminating_signal() });
        }
    }
}
