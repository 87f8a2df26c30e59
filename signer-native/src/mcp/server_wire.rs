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
    ErrorData, RoleClient,
    model::{
        ClientJsonRpcMessage, ClientRequest, CustomResult, ProgressNotificationParam,
        ProgressToken, RequestId, ServerJsonRpcMessage, ServerResult,
    },
    transport::Transport,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    process::{ChildStdin, ChildStdout},
    sync::mpsc,
};

use super::lines::{Reader, Writer};
use crate::store::lock;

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

pub(super) struct ServerWire {
    reader: Reader<ChildStdout>,
    writer: Writer,
    raw_answers: HashSet<RequestId>,
    banner_lines_left: usize,
    notices: Arc<Notices>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<RequestId>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
}

impl ServerWire {
    pub(super) fn new(input: ChildStdin, output: ChildStdout, notices: Arc<Notices>) -> Self {
        Self {
            reader: Reader::new(output),
            writer: Writer::new(input),
            raw_answers: HashSet::new(),
            banner_lines_left: MAX_BANNER_LINES,
            notices,
        }
    }

    /// `Ok(None)` for a notice that has been dealt with.
    fn read(&mut self, line: &[u8]) -> serde_json::Result<Option<ServerJsonRpcMessage>> {
        let Envelope { id, method, params, result } = serde_json::from_slice(line)?;
        let is_raw = method.is_none() && id.as_ref().is_some_and(|id| self.raw_answers.remove(id));
        match (method.as_deref(), id, result) {
            (Some("notifications/tools/list_changed"), None, _) => {
                self.notices.list_changes.fetch_add(1, Ordering::Relaxed);
                Ok(None)
            }
            (Some("notifications/progress"), None, _) => {
                self.relay_progress(params);
                Ok(None)
            }
            (_, Some(id), Some(result)) if is_raw => Ok(Some(raw_answer(id, result))),
            _ => serde_json::from_slice(line).map(Some),
        }
    }

    fn relay_progress(&self, params: Option<&RawValue>) {
        let report =
            params.map(|text| serde_json::from_str::<ProgressNotificationParam>(text.get()));
        if let Some(Ok(report)) = report
            && let Some(listener) = lock(&self.notices.progress).get(&report.progress_token)
        {
            // A client that lags misses a report; the next one supersedes it.
            let _ = listener.try_send(report);
        }
    }
}

/// A result that is framed well and unreadable inside, as by half a surrogate pair, fails alone.
fn raw_answer(id: RequestId, result: &RawValue) -> ServerJsonRpcMessage {
    match serde_json::from_str(result.get()) {
        Ok(value) => {
            ServerJsonRpcMessage::response(ServerResult::CustomResult(CustomResult(value)), id)
        }
        Err(error) => {
            let error = ErrorData::parse_error(format!("its result is unreadable: {error}"), None);
            ServerJsonRpcMessage::error(error, Some(id))
        }
    }
}

impl Transport<RoleClient> for ServerWire {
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
        std::future::ready(self.writer.send(&message))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let fault = loop {
            let Ok(line) = self.reader.next().await? else {
                break "printed a line that is over the limit of 32 MiB";
            };
            match self.read(&line) {
                Ok(None) => {}
                Ok(message) => {
                    self.banner_lines_left = 0;
                    return message;
                }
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
