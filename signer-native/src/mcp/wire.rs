//! The stdio transport to an upstream server.
//!
//! It differs from `rmcp`'s own in three ways. The answers to `tools/list` and `tools/call` stay
//! raw JSON, because a digest must cover what was served and not what a type keeps of it. Notices
//! take effect in their order among the answers. And junk ends the connection, so that no call
//! waits for an answer that has been garbled.

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use rmcp::{
    RoleClient,
    model::{
        ClientJsonRpcMessage, ClientRequest, CustomResult, ProgressNotificationParam,
        ProgressToken, RequestId, ServerJsonRpcMessage, ServerResult,
    },
    transport::Transport,
};
use serde::Deserialize;
use serde_json::Value;
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
    sync::mpsc,
};
use tokio_stream::StreamExt;
use tokio_util::codec::{FramedRead, LinesCodec};

use super::MAX_MESSAGE;
use crate::gate::lock;

/// How many lines a server may print before it first speaks MCP. Many print a banner.
const MAX_BANNER_LINES: usize = 100;

/// What a server has announced.
#[derive(Default)]
pub(super) struct Notices {
    /// How often it has said that its tools changed.
    pub(super) list_changes: AtomicU64,
    /// Who awaits the progress of which request.
    pub(super) progress: Mutex<HashMap<ProgressToken, mpsc::Sender<ProgressNotificationParam>>>,
    /// Why the connection was given up.
    pub(super) fault: Mutex<Option<&'static str>>,
}

pub(super) struct Wire {
    lines: FramedRead<ChildStdout, LinesCodec>,
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    raw_answers: HashSet<RequestId>,
    banner_lines_left: usize,
    notices: Arc<Notices>,
}

impl Wire {
    pub(super) fn new(mut input: ChildStdin, output: ChildStdout, notices: Arc<Notices>) -> Self {
        // One writer, so that a request which is given up leaves no half line behind.
        let (outgoing, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            while let Some(line) = queue.recv().await
                && input.write_all(&line).await.is_ok()
            {}
        });
        Self {
            lines: FramedRead::new(output, LinesCodec::new_with_max_length(MAX_MESSAGE)),
            outgoing,
            raw_answers: HashSet::new(),
            banner_lines_left: MAX_BANNER_LINES,
            notices,
        }
    }

    /// `Ok(None)` for a notice that has been dealt with.
    fn read(&mut self, line: &str) -> serde_json::Result<Option<ServerJsonRpcMessage>> {
        let mut message: Value = serde_json::from_str(line)?;
        let id = message.get("id").and_then(|id| RequestId::deserialize(id).ok());
        match (message.get("method").and_then(Value::as_str), id) {
            (Some("notifications/tools/list_changed"), None) => {
                self.notices.list_changes.fetch_add(1, Ordering::Relaxed);
                return Ok(None);
            }
            (Some("notifications/progress"), None) => {
                let report = message.get("params").map(ProgressNotificationParam::deserialize);
                if let Some(Ok(report)) = report
                    && let Some(listener) = lock(&self.notices.progress).get(&report.progress_token)
                {
                    // A client that lags misses a report; the next one supersedes it.
                    let _ = listener.try_send(report);
                }
                return Ok(None);
            }
            (None, Some(id)) if self.raw_answers.remove(&id) => {
                if let Some(result) = message.get_mut("result") {
                    let result = ServerResult::CustomResult(CustomResult(result.take()));
                    return Ok(Some(ServerJsonRpcMessage::response(result, id)));
                }
            }
            _ => {}
        }
        serde_json::from_value(message).map(Some)
    }
}

impl Transport<RoleClient> for Wire {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        if let ClientJsonRpcMessage::Request(sent) = &message
            && let ClientRequest::ListToolsRequest(_) | ClientRequest::CallToolRequest(_) =
                sent.request
        {
            self.raw_answers.insert(sent.id.clone());
        }
        let queued = serde_json::to_vec(&message).map_err(io::Error::from).and_then(|mut line| {
            line.push(b'\n');
            self.outgoing.send(line).map_err(|_| io::ErrorKind::BrokenPipe.into())
        });
        std::future::ready(queued)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let fault = loop {
            let Ok(line) = self.lines.next().await? else {
                break "printed a line that is over the limit of 32 MiB, or not UTF-8";
            };
            match self.read(&line) {
                Ok(None) => {}
                Ok(message) => {
                    self.banner_lines_left = 0;
                    return message;
                }
                Err(_) if line.trim().is_empty() => {}
                Err(_) if self.banner_lines_left > 0 => self.banner_lines_left -= 1,
                Err(_) => break "printed something other than MCP on its standard output",
            }
        };
        *lock(&self.notices.fault) = Some(fault);
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
