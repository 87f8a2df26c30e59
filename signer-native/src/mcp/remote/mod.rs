//! Remote servers: the Streamable HTTP transport, and the credentials that go with it.
//!
//! `rmcp`'s own transport is not used. It hands over answers that are already typed, where a digest
//! needs them raw, and here it must be certain that no call is sent twice.

mod credentials;
mod failure;
mod headers;
pub(crate) mod http;
mod link;
mod refusal;
mod reply;
mod sender;
mod tokens;
mod wire;

pub(super) use credentials::{Credentials, takes_login};
pub(super) use failure::Failure;
pub(crate) use headers::Mirrors;
pub(super) use tokens::Grant;
pub(super) use wire::HttpWire;
