//! What one call may reach beyond the signed scope, because its host says so.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Scope;
use crate::documents::{form, manifest::Access};

/// An allow entry for one call, such as for a coding agent's own folder of plans. It is stored in
/// the call's record, and never beats a deny entry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
pub enum Grant {
    /// A file, or a folder and all below it.
    Path {
        /// Absolute.
        path: String,
        /// What may be done to it.
        access: Access,
    },
    /// A host.
    Host {
        /// Its name or address.
        host: String,
        /// Its ports.
        ports: Vec<u16>,
    },
}

impl Scope {
    /// The scope with these added; `None` if there are none. One that is no valid entry grants
    /// nothing.
    pub(crate) fn granting(&self, grants: &[Grant]) -> Option<Self> {
        let mut wider = (!grants.is_empty()).then(|| self.clone())?;
        wider.allow.extend(grants.iter().filter_map(|grant| form::typed(&json!(grant)).ok()));
        Some(wider)
    }
}
