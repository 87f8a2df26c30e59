//! An entry of `run.hosts`.

use serde::{Deserialize, Serialize};

use crate::documents::network::Network;

/// Hosts that a confined program needs, whatever it is asked to do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
#[cfg_attr(feature = "codegen", derive(schemars::JsonSchema), schemars(with = "Written"))]
pub struct HostEntry {
    written: Written,
    pub(crate) network: Network,
}

/// One of `host` and `cidr`, as in the scope.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an entry as in the scope, such as {\"host\": \"example.com\"}"
)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS, schemars::JsonSchema), schemars(inline))]
#[cfg_attr(feature = "codegen", ts(rename = "HostEntry", optional_fields))]
pub struct Written {
    /// A host name or IP address. `*.example.com` covers subdomains, not the bare domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<String>,
    /// A range of IP addresses, such as 192.0.2.0/24.
    #[serde(skip_serializing_if = "Option::is_none")]
    cidr: Option<String>,
    /// The URL schemes covered. Without them, http and https are.
    #[serde(skip_serializing_if = "Option::is_none")]
    schemes: Option<Vec<String>>,
    /// The ports covered. Without them, all are.
    #[serde(skip_serializing_if = "Option::is_none")]
    ports: Option<Vec<u16>>,
}

impl TryFrom<Written> for HostEntry {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let Written { host, cidr, schemes, ports } = written.clone();
        let network = match (host, cidr) {
            (Some(host), None) => Network::of_host(&host, schemes, ports)?,
            (None, Some(cidr)) => Network::of_cidr(&cidr, schemes, ports)?,
            _ => return Err("give exactly one of \"host\" and \"cidr\""),
        };
        Ok(Self { written, network })
    }
}

impl From<HostEntry> for Written {
    fn from(entry: HostEntry) -> Self {
        entry.written
    }
}
