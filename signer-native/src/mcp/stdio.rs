//! The gateway's own standard streams. Tokio reaches them through a thread, which costs more than a
//! whole decision; the pipe or socket that a client gives can be polled instead.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::FileTypeExt,
    },
};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::unix::pipe,
};

pub(super) fn input() -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
    Ok(match pollable(io::stdin())? {
        Some(pipe) => Box::new(pipe::Receiver::from_owned_fd_unchecked(pipe)?),
        None => Box::new(tokio::io::stdin()),
    })
}

pub(super) fn output() -> io::Result<Box<dyn AsyncWrite + Send + Unpin>> {
    Ok(match pollable(io::stdout())? {
        Some(pipe) => Box::new(pipe::Sender::from_owned_fd_unchecked(pipe)?),
        None => Box::new(tokio::io::stdout()),
    })
}

fn pollable(stream: impl AsFd) -> io::Result<Option<OwnedFd>> {
    let file = File::from(stream.as_fd().try_clone_to_owned()?);
    let kind = file.metadata()?.file_type();
    if !kind.is_fifo() && !kind.is_socket() {
        return Ok(None);
    }
    rustix::io::ioctl_fionbio(&file, true)?;
    Ok(Some(file.into()))
}
