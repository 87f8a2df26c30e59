//! Drafts manifests from tool definitions.

mod arguments;
mod definition;
mod draft;
mod installation;
mod merge;
mod numbers;
mod proposal;
mod server;
mod targets;

pub(crate) use definition::{drift, invisible_text, read_list};
pub(crate) use draft::{Imported, Importer, State};
pub(crate) use server::Server;
pub(crate) use targets::untargeted;
