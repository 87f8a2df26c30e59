//! Reads an audit log from disk for the verifier, and lays its calls out as text.

mod folder;
mod log;
pub(crate) mod rows;

pub(crate) use log::Log;
