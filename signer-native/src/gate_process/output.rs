//! Carries a command's output to the client's streams, with secrets masked.
//!
//! The command writes to a pipe, which it can also open by name, as `/dev/stderr`. A job that it
//! leaves running keeps that pipe, and its output goes on arriving.

use std::{
    fs::File,
    io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    sync::{Arc, Mutex, mpsc},
    thread,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{Errno, ioctl_fionread, retry_on_intr},
};

use crate::{secrets, store::lock};

/// A program says at the end why it stops.
const TAIL_BYTES: usize = 8 << 10;

pub(super) struct Output {
    /// Closing it tells each thread that the command has ended.
    running: PipeWriter,
    /// Each thread drops its sender once it has passed on what the command wrote.
    drained: mpsc::Receiver<()>,
    /// The end of what has been passed on.
    tail: Arc<Mutex<Vec<u8>>>,
}

impl Output {
    /// Gives the two streams for the command.
    pub(super) fn relay(output: OwnedFd, errors: OwnedFd) -> io::Result<(Self, [OwnedFd; 2])> {
        let ((ended, running), (sender, drained)) = (io::pipe()?, mpsc::channel());
        let tail = Arc::<Mutex<_>>::default();
        let start = |to: File| {
            if to.is_terminal() && secrets::masker().is_empty() {
                return Ok(to.into());
            }
            let ((from, pipe), ended, sender) = (io::pipe()?, ended.try_clone()?, sender.clone());
            let tail = tail.clone();
            thread::Builder::new().spawn(move || carry(from, &to, &ended, &tail, sender))?;
            io::Result::Ok(OwnedFd::from(pipe))
        };
        let (output, errors) = (File::from(output), File::from(errors));
        let identity = |file: &File| file.metadata().map(|found| (found.dev(), found.ino()));
        // One pipe keeps the order of what goes to one place.
        let is_one = identity(&output)? == identity(&errors)?;
        let output = start(output)?;
        let errors = if is_one { output.try_clone()? } else { start(errors)? };
        Ok((Self { running, drained, tail }, [output, errors]))
    }

    /// Waits until all that the command wrote has arrived, and gives the end of it.
    pub(super) fn drain(self) -> String {
        drop(self.running);
        let _ = self.drained.recv();
        String::from_utf8_lossy(&lock(&self.tail)).into()
    }
}

/// If the client closes its end, the command finds its own closed too.
fn carry(
    from: PipeReader,
    to: &File,
    ended: &PipeReader,
    tail: &Mutex<Vec<u8>>,
    draining: mpsc::Sender<()>,
) -> io::Result<()> {
    let (mut masked, mut buffer) = (secrets::masker().stream(), vec![0; 64 << 10]);
    let mut pass = |masked: &mut secrets::MaskedStream, most: u64| {
        let length = (&from).take(most).read(&mut buffer)?;
        let piece = masked.push(buffer.get(..length).unwrap_or_default());
        keep(&mut lock(tail), &piece);
        write(to, &piece).map(|()| length as u64)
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
    let rest = masked.finish();
    keep(&mut lock(tail), &rest);
    write(to, &rest)?;
    drop(draining);
    let mut masked = secrets::masker().stream();
    while pass(&mut masked, u64::MAX)? > 0 {}
    write(to, &masked.finish())
}

fn keep(tail: &mut Vec<u8>, piece: &[u8]) {
    tail.extend(piece);
    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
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
