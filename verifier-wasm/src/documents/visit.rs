//! What an outcome says of the hosts that a tool asked for.

use serde::{Deserialize, Serialize};

/// A host that a tool reached, tried to reach, or was refused.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS), ts(optional_fields))]
pub struct Visit {
    /// The name or IP address that the tool asked for.
    pub host: String,
    /// Absent where the tool only asked for the name's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// Whether the scope let the connection be made.
    pub allowed: bool,
}

impl std::fmt::Display for Visit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.port {
            Some(port) if self.host.contains(':') => write!(f, "[{}]:{port}", self.host),
            Some(port) => write!(f, "{}:{port}", self.host),
            None => f.write_str(&self.host),
        }
    }
}
