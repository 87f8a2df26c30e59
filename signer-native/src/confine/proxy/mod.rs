//! The only way out for a tool that is held to its hosts.

mod entrance;

pub(super) use entrance::Entrance;
