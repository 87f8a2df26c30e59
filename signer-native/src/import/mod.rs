//! Drafts manifests from tool definitions.

mod arguments;
mod draft;
mod installation;
mod merge;
mod names;
mod proposal;
mod remote;
mod request;
mod server;
mod sharing;
mod targets;

pub(crate) use draft::{Imported, State};
pub(crate) use remote::endpoint;
pub(crate) use request::{Report, Request, Source, import};
pub(crate) use server::Program;
pub(crate) use targets::untargeted;
