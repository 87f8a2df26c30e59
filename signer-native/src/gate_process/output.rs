//! Carries a command's output to the client's streams, with secrets masked.
//!
//! The command writes to a pipe, which it can also open by name, as `/dev/stderr`. A job that it
//! leaves running keeps that pipe, and its output goes on arriving.

use std::{
    fs::File,
    io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    sync::mpsc,
    thread,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{Errno, ioctl_fionread, retry_on_intr},
};

use crate::secrets;

pub(super) struct Output {
    /// Closing it tells each thread that the command has ended.
    running: PipeWriter,
    /// Each thread drops its sender once it has passed on what the command wrote.
    drained: mpsc::Receiver<()>,
}

impl Output {
    /// Gives the two streams for the command.
    pub(super) fn relay(output: OwnedFd, errors: OwnedFd) -> io::Result<(Self, [OwnedFd; 2])> {
        let ((ended, running), (sender, drained)) = (io::pipe()?, mpsc::channel());
        let start = |to: File| {
            if to.is_terminal() && secrets::masker().is_empty() {
                return Ok(to.into());
            }
            let ((from, pipe), ended, sender) = (io::pipe()?, ended.try_clone()?, sender.clone());
            thread::Builder::new().spawn(move || carry(from, &to, &ended, sender))?;
            io::Result::Ok(OwnedFd::from(pipe))
        };
        let (output, errors) = (File::from(output), File::from(errors));
        let identity = |file: &File| file.metadata().map(|found| (found.dev(), found.ino()));
        // One pipe keeps the order of what goes to one place.
        let is_one = identity(&output)? == identity(&errors)?;
        let output = start(output)?;
        let errors = if is_one { output.try_clone()? } else { start(errors)? };
        Ok((Self { running, drained }, [output, errors]))
    }

    /// Waits until all that the command wrote has arrived.
    pub(super) fn drain(self) {
        drop(self.running);
        let _ = self.drained.recv();
    }
}

/// If the client closes its end, the command finds its own closed too.
fn carry(
    from: PipeReader,
    to: &File,
    ended: &PipeReader,
    draining: mpsc::Sender<()>,
) -> io::Result<()> {
    let (mut masked, mut buffer) = (secrets::masker().stream(), vec![0; 64 << 10]);
    let mut pass = |masked: &mut secrets::MaskedStream, most: u64| {
        let length = (&from).take(most).read(&mut buffer)?;
        write(to, &masked.push(buffer.get(..length).unwrap_or_default())).map(|()| length as u64)
    };
    loop {
        let mut polled = [PollFd::new(ended, PollFlags::IN), PollFd::new(&from, PollFlags::IN)];
        retry_on_intr(|| poll(&mut polled, None))?;
        let [has_ended, _] = polled.map(|one| !one.revents().is_empty());
        if has_ended || pass(&mut masked, u64::MAX)? == 0 {
            break;
        }
    }
    let mut waiting = ioctl_fionread(&from)?;
    while let length @ 1.. = if waiting > 0 { pass(&mut masked, waiting)? } else { 0 } {
        waiting -= length;
    }
    write(to, &masked.finish())?;
    drop(draining);
    let mut masked = secrets::masker().stream();
    while pass(&mut masked, u64::MAX)? > 0 {}
    write(to, &masked.finish())
}

/// The client may have made its stream one that never waits.
fn write(mut to: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match to.write(bytes) {
            Ok(length) => bytes = bytes.get(length..).unwrap_or_default(),
            Err(error)
                if matches!(Errno::from_io_error(&error), Some(Errno::AGAIN | Errno::INTR)) =>
            {
                retry_on_intr(|| poll(&mut [PollFd::new(to, PollFlags::OUT)], None))?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
