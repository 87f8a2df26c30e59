//! Passes a hook's event to the gate process.

use std::{
    env,
    io::{self, BufReader, Read},
    net::Shutdown,
    path::Path,
};

use anyhow::{Error, Result};
use toolstamp_verifier::Digest;

use crate::{
    adopt::GATEWAY,
    agents::{Client, Event, Reply, script::PREFIX_VARIABLE},
    gate_process::{
        address,
        protocol::{self, HookRequest, Request},
    },
    store::project::Project,
};

/// Gives the answer to the event on standard input.
pub(crate) fn ask(project: &Project, client: Client, agent: String) -> Result<Reply> {
    let project = project.absolute()?;
    let mut socket = address::connect_or_start(&project.real_root()?)?;
    let prefix = env::var_os(PREFIX_VARIABLE).filter(|_| client == Client::Claude);
    let is_its_shell = prefix.is_some_and(|prefix| Path::new(&prefix).ends_with(GATEWAY));
    let words: Vec<_> = env::args_os().map(std::ffi::OsString::into_encoded_bytes).collect();
    let command_line = Digest::of_bytes(&words.join(&0));
    let request = HookRequest { project, client, agent, command_line, is_its_shell };
    // If the gate process has gone, reading its answer says so.
    let _ = protocol::ask(&socket, &Request::Hook(request), &[]).and_then(|()| {
        io::copy(&mut io::stdin().take(Event::MAX_BYTES), &mut socket)?;
        Ok(socket.shutdown(Shutdown::Write)?)
    });
    let answer: Result<Reply, String> = protocol::read(BufReader::new(socket))?;
    answer.map_err(Error::msg)
}
