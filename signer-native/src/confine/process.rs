//! A confined process, seen through its warden.

use std::{path::Path, process::Stdio, sync::Once};

use anyhow::{Context, Result, bail};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::UnixStream,
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
};
use toolstamp_verifier::project::Ticket;

use super::Launch;
use crate::{
    confine::{self, Exit, Plan, WardenReport},
    terminal,
};

/// Dropping it ends the tool and all that the tool started.
pub(crate) struct Process {
    warden: Child,
    reports: Lines<BufReader<UnixStream>>,
    /// What the operating system enforces.
    pub(crate) confinement: Vec<String>,
}

/// The tool's standard streams.
pub(crate) struct Pipes {
    pub(crate) input: ChildStdin,
    pub(crate) output: ChildStdout,
    pub(crate) errors: ChildStderr,
}

impl Process {
    pub(crate) async fn start(ticket: &Ticket, root: &Path) -> Result<(Self, Pipes)> {
        static SHORTFALL: Once = Once::new();
        let mut plan = Launch::of(ticket)?.plan(root)?;
        loop {
            let (mut process, pipes) = Self::spawn(&plan).await?;
            match process.report().await {
                Some(WardenReport::Started { confinement, shortfall }) => {
                    shortfall.inspect(|text| SHORTFALL.call_once(|| terminal::warning(text)));
                    return Ok((Self { confinement, ..process }, pipes));
                }
                Some(WardenReport::NoNamespaces) if plan.namespaces => plan.namespaces = false,
                Some(WardenReport::Failed(cause)) => {
                    process.end().await;
                    bail!(cause)
                }
                _ => bail!("the process that confines the tool ended before the tool started"),
            }
        }
    }

    /// Waits for the tool itself to exit. Nothing is lost if the wait is given up.
    pub(crate) async fn exit(&mut self) -> Exit {
        match self.report().await {
            Some(WardenReport::Ended(exit)) => exit,
            _ => Exit::default(),
        }
    }

    /// Ends whatever still runs, and waits until it is gone.
    pub(crate) async fn end(mut self) {
        drop(self.reports);
        let _ = self.warden.wait().await;
    }

    async fn spawn(plan: &Plan) -> Result<(Self, Pipes)> {
        let (command, socket) = confine::command()?;
        let mut warden = (Command::from(command).stdin(Stdio::piped()))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot start a process")?;
        let pipes = Pipes::of(&mut warden)?;
        socket.set_nonblocking(true)?;
        let mut socket = UnixStream::from_std(socket)?;
        socket.write_all(&plan.to_line()?).await?;
        let reports = BufReader::new(socket).lines();
        Ok((Self { warden, reports, confinement: Vec::new() }, pipes))
    }

    async fn report(&mut self) -> Option<WardenReport> {
        serde_json::from_str(&self.reports.next_line().await.ok()??).ok()
    }
}

impl Pipes {
    /// Takes the streams of a child whose three streams are piped.
    pub(crate) fn of(child: &mut Child) -> Result<Self> {
        let streams = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), errors) = streams.context("the process has no pipes")?;
        Ok(Self { input, output, errors })
    }
}
