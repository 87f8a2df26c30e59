//! What tells one upstream server from another.

use toolstamp_verifier::{documents::manifest::Endpoint, gate::Clearance};

use crate::confine::Launch;

/// Tools share a process or a connection only if this is equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct ServerKey {
    place: Place,
    /// A server is told at its start whether it may ask the user.
    elicits: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Place {
    Local(Box<Launch>),
    Remote(Box<Endpoint>),
}

impl ServerKey {
    /// `None` for a tool that has no server.
    pub(super) fn of(clearance: &Clearance) -> Option<Self> {
        let place = match clearance.manifest().endpoint() {
            Some(endpoint) => Place::Remote(endpoint.into()),
            None => Place::Local(Launch::of_server(clearance)?.into()),
        };
        Some(Self { place, elicits: clearance.manifest().elicits() })
    }
}
