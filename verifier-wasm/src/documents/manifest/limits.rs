//! `run.limits`: how much of the machine a tool may use.

use serde::{Deserialize, Serialize};

use crate::base::Invalid;

/// How much a tool may use, with all that it starts. A limit that is left out does not apply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS, schemars::JsonSchema), ts(optional_fields))]
pub struct ResourceLimits {
    /// The memory that its processes hold at one time.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "codegen", ts(as = "Option<f64>"))]
    pub memory_bytes: Option<u64>,
    /// Its processes at one time. Threads do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "codegen", ts(as = "Option<f64>"))]
    pub processes: Option<u64>,
    /// The processor time of one call.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "codegen", ts(as = "Option<f64>"))]
    pub cpu_ms: Option<u64>,
    /// The size of each file that it writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "codegen", ts(as = "Option<f64>"))]
    pub file_bytes: Option<u64>,
}

/// A member of `run.limits`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
pub enum Resource {
    /// Memory.
    MemoryBytes,
    /// The number of processes.
    Processes,
    /// Processor time.
    CpuMs,
    /// The size of a file.
    FileBytes,
}

display_as_serialized!(Resource);

impl Resource {
    /// Every one.
    pub const ALL: [Self; 4] = [Self::MemoryBytes, Self::Processes, Self::CpuMs, Self::FileBytes];
}

impl ResourceLimits {
    /// The limit on a resource, if there is one.
    pub fn on(&self, resource: Resource) -> Option<u64> {
        match resource {
            Resource::MemoryBytes => self.memory_bytes,
            Resource::Processes => self.processes,
            Resource::CpuMs => self.cpu_ms,
            Resource::FileBytes => self.file_bytes,
        }
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        match Resource::ALL.into_iter().find(|resource| self.on(*resource) == Some(0)) {
            Some(resource) => Err(Invalid::at(
                format!("/limits/{resource}"),
                "must be above 0; leave it out for no limit",
            )),
            None => Ok(()),
        }
    }
}
