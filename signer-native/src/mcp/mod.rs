//! MCP on both sides: the gateway that a client talks to, and the servers behind it.

mod client_wire;
mod dispatch;
mod gateway;
mod lines;
mod listing;
mod pool;
mod server_wire;
mod session;
mod stdio;
mod upstream;

pub(crate) use dispatch::{Answer, Caller, Dispatcher};
pub(crate) use gateway::serve;
use rmcp::model::Implementation;
pub(crate) use session::Session;

fn implementation() -> Implementation {
    Implementation::new("toolstamp", env!("CARGO_PKG_VERSION"))
}
