//! Puts the built-in tools of coding agents behind the gate.
//!
//! A client runs `toolstamp hook` before and after each tool, and for each prompt. Most tools are
//! then run by the client. A shell command is rewritten to `toolstamp shell`, which confines it.

mod arguments;
mod client;
mod drafts;
mod event;
mod search;
mod session;
pub(crate) mod shell;

pub(crate) use client::Client;
pub(crate) use drafts::draft;
pub(crate) use event::Event;
pub(crate) use session::Hook;
