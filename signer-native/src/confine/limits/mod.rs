//! Holds a tool to its manifest's `run.limits`.
//!
//! The kernel keeps the limit on a file's size. Its limits on memory and processor time count each
//! process alone, and control groups need rights that users seldom have. So a [`Meter`] outside the
//! confinement adds up all of the tool's processes many times a second, and ends them together.

#[cfg(target_os = "linux")]
mod meter;
mod rlimits;
#[cfg(target_os = "linux")]
mod tree;

use toolstamp_verifier::documents::{
    manifest::{Resource, ResourceLimits},
    record::Outcome,
};

#[cfg(target_os = "linux")]
pub(super) use self::meter::Meter;
pub(super) use self::rlimits::Rlimits;

/// Whether these limits take a [`Meter`].
pub(super) fn need_meter(limits: &ResourceLimits) -> bool {
    limits.memory_bytes.or(limits.processes).or(limits.cpu_ms).is_some()
}

/// Whether the kernel ended the tool for a file's size, or a shell reports that of its command.
pub(super) fn ended_by_file_size(limits: &ResourceLimits, outcome: &Outcome) -> bool {
    let is_signalled =
        outcome.signal == Some(libc::SIGXFSZ) || outcome.exit_code == Some(128 + libc::SIGXFSZ);
    limits.file_bytes.is_some() && is_signalled
}

pub(super) fn explain(limits: &ResourceLimits, resource: Resource) -> String {
    let limit = limits.on(resource).unwrap_or_default();
    let excess = match resource {
        Resource::MemoryBytes => format!("holding over {limit} bytes of memory"),
        Resource::Processes => format!("running over {limit} processes at once"),
        Resource::CpuMs => format!("using over {limit} ms of processor time"),
        Resource::FileBytes => format!("writing a file of over {limit} bytes"),
    };
    format!("the tool was ended for {excess}; run.limits.{resource} in its manifest sets the limit")
}

/// Processes are measured only on Linux.
#[cfg(not(target_os = "linux"))]
pub(super) enum Meter {}

#[cfg(not(target_os = "linux"))]
impl Meter {
    pub(super) fn is_available() -> bool {
        false
    }

    pub(super) fn start(_: u32, _: ResourceLimits) -> std::io::Result<Self> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub(super) fn begin_call(&self) {}

    pub(super) fn exceeded(&self) -> Option<Resource> {
        None
    }
}
