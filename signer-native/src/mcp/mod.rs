//! MCP on both sides: the gateway that a client talks to, and the servers behind it.

mod dispatch;
mod gateway;
mod listing;
mod pool;
mod session;
mod stdio;
mod upstream;
mod wire;

pub(crate) use dispatch::{Answer, Caller, Dispatcher};
pub(crate) use gateway::serve;
use rmcp::model::Implementation;
pub(crate) use session::Session;

/// The longest message, either way. It has room for the largest arguments in a JSON string.
const MAX_MESSAGE: usize = 32 << 20;

fn implementation() -> Implementation {
    Implementation::new("toolstamp", env!("CARGO_PKG_VERSION"))
}
