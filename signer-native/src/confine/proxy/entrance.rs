//! The socket at which a tool finds the proxy.
//!
//! A socket stays in the network namespace in which it was made. So the warden listens inside the
//! tool's, which has no route out, and hands the socket to its parent, which is outside.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    net::{Ipv4Addr, TcpListener},
    os::{fd::AsFd, unix::net::UnixStream},
};

use anyhow::{Context, Result};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde::{Deserialize, Serialize};

use crate::confine::Plan;

/// The byte that carries the socket. No report starts with it.
const HANDOVER: u8 = 0;

/// Programs differ on the case that they read.
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];

/// How a tool is to find the proxy.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Entrance {
    /// Where the proxy listens, once the warden has opened it.
    pub(crate) port: u16,
}

impl Entrance {
    /// The warden's part, once it is in the tool's namespaces.
    pub(in crate::confine) fn open(plan: &mut Plan, parent: &UnixStream) -> Result<()> {
        let Some(entrance) = &mut plan.proxy else { return Ok(()) };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .context("cannot listen for the tool's connections")?;
        entrance.port = listener.local_addr()?.port();
        let url = format!("http://127.0.0.1:{}", entrance.port);
        plan.environment.extend(PROXY_VARIABLES.map(|name| (name.into(), url.as_str().into())));
        Ok(hand_over(&listener, parent)?)
    }
}

fn hand_over(listener: &TcpListener, parent: &UnixStream) -> io::Result<()> {
    let sockets = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sockets));
    sendmsg(parent, &[IoSlice::new(&[HANDOVER])], &mut control, SendFlags::empty())?;
    Ok(())
}
