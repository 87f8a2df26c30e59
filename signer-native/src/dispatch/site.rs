//! What tells one upstream server from another.

use toolstamp_verifier::{documents::manifest::Endpoint, gate::Clearance};

use crate::confine::Launch;

/// Tools share a process or a connection only if this is equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Site {
    Local(Box<Launch>),
    Remote(Box<Endpoint>),
}

impl Site {
    /// `None` for a tool that has no server.
    pub(super) fn of(clearance: &Clearance) -> Option<Self> {
        match clearance.manifest().endpoint() {
            Some(endpoint) => Some(Self::Remote(endpoint.into())),
            None => Some(Self::Local(Launch::of_server(clearance)?.into())),
        }
    }
}
