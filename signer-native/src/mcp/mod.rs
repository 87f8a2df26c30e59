//! The Model Context Protocol alone: the wire to a client, and a session with a server.

mod client_wire;
mod incoming;
mod lines;
mod server_wire;
mod session;
mod stdio;

pub(crate) use client_wire::{ClientWire, RawArguments};
use rmcp::model::Implementation;
pub(crate) use session::Session;

pub(crate) fn implementation() -> Implementation {
    Implementation::new("toolstamp", env!("CARGO_PKG_VERSION"))
}
