//! MCP's stdio framing: one JSON message to a line.

use std::io;

use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::mpsc,
    task::JoinHandle,
};

/// The longest message, either way: four times the largest arguments or default output.
pub(crate) const MAX_MESSAGE: usize = 32 << 20;

/// A line was over the limit. The rest of it is skipped.
pub(super) struct TooLong;

pub(super) struct Reader<R> {
    source: BufReader<R>,
    line: Vec<u8>,
    skipping: bool,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub(super) fn new(source: R) -> Self {
        Self { source: BufReader::new(source), line: Vec::new(), skipping: false }
    }

    /// The next line that is not blank. Nothing is lost if the wait is given up.
    pub(super) async fn next(&mut self) -> Option<Result<Vec<u8>, TooLong>> {
        loop {
            let room = (MAX_MESSAGE + 1).saturating_sub(self.line.len()) as u64;
            (&mut self.source).take(room).read_until(b'\n', &mut self.line).await.ok()?;
            let line = std::mem::take(&mut self.line);
            let is_cut = line.len() > MAX_MESSAGE && !line.ends_with(b"\n");
            match (std::mem::replace(&mut self.skipping, is_cut), is_cut) {
                _ if line.is_empty() => return None,
                (false, true) => return Some(Err(TooLong)),
                (false, false) if !line.trim_ascii().is_empty() => return Some(Ok(line)),
                _ => {}
            }
        }
    }
}

/// One task does the writing, so that a message which is given up leaves no half line behind.
pub(super) struct Writer(Option<(mpsc::UnboundedSender<Vec<u8>>, JoinHandle<()>)>);

impl Writer {
    pub(super) fn new(mut sink: impl AsyncWrite + Send + Unpin + 'static) -> Self {
        let (lines, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        let writing = tokio::spawn(async move {
            while let Some(line) = queue.recv().await
                && sink.write_all(&line).await.is_ok()
                && sink.flush().await.is_ok()
            {}
        });
        Self(Some((lines, writing)))
    }

    pub(super) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        let sent = self.0.as_ref().and_then(|(lines, _)| lines.send(line).ok());
        sent.ok_or_else(|| io::ErrorKind::BrokenPipe.into())
    }

    /// Waits until all that was sent is written.
    pub(super) async fn close(&mut self) -> io::Result<()> {
        let Some(writing) = self.0.take().map(|(_, writing)| writing) else { return Ok(()) };
        Ok(writing.await?)
    }
}
