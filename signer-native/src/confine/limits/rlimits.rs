//! The limits that the kernel keeps by itself.

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use toolstamp_verifier::documents::manifest::ResourceLimits;

/// The kernel counts threads as processes, and a runtime may start one for every processor.
const TASKS_PER_PROCESS: u64 = 256;

/// Resource limits, which every process of the tool inherits and none can raise.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Rlimits {
    file_bytes: Option<u64>,
    /// Processes and threads together.
    tasks: Option<u64>,
}

impl Rlimits {
    /// The ceiling on tasks only stops a flood that would outrun the meter.
    pub(in crate::confine) fn of(limits: &ResourceLimits) -> Self {
        let tasks = limits.processes.map(|processes| processes.saturating_mul(TASKS_PER_PROCESS));
        Self { file_bytes: limits.file_bytes, tasks }
    }

    /// The init's part, just before it starts the tool.
    pub(in crate::confine) fn apply(&self, in_namespaces: bool) -> Result<()> {
        lower(Resource::Fsize, self.file_bytes)?;
        // The signal for a file that is too large would otherwise leave a core file behind.
        lower(Resource::Core, self.file_bytes.map(|_| 0))?;
        // Outside a user namespace, the kernel would count all of the user's other programs too.
        lower(Resource::Nproc, self.tasks.filter(|_| in_namespaces))
    }
}

fn lower(resource: Resource, ceiling: Option<u64>) -> Result<()> {
    let Some(ceiling) = ceiling else { return Ok(()) };
    let Rlimit { current, maximum } = getrlimit(resource);
    let lowered = |old: Option<u64>| Some(old.map_or(ceiling, |old| old.min(ceiling)));
    setrlimit(resource, Rlimit { current: lowered(current), maximum: lowered(maximum) })
        .context("cannot set the tool's limits")
}
