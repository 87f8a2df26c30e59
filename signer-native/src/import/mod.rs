//! Drafts manifests from tool definitions.

mod arguments;
mod draft;
mod installation;
mod merge;
mod proposal;
mod server;
mod targets;

pub(crate) use draft::{Imported, Importer, State};
pub(crate) use server::ServerDraft;
pub(crate) use targets::untargeted;
