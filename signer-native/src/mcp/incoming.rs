//! Reads what a server sends, over either transport.
//!
//! This differs from `rmcp`'s own reading in two ways. Lists and results stay raw JSON, because a
//! digest must cover what was served and not what a type keeps of it. And notices take effect in
//! their order among the answers.

use std::{
    collections::HashMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use rmcp::{
    ErrorData,
    model::{
        ClientRequest, CustomResult, ProgressNotificationParam, ProgressToken, RequestId,
        ServerJsonRpcMessage, ServerResult,
    },
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::store::lock;

/// The parameters of an elicitation, and where its result goes.
pub(super) type Question = (Value, oneshot::Sender<Value>);

/// What a server has announced.
#[derive(Default)]
pub(super) struct Notices {
    /// How often it has said that its tools changed.
    pub(super) list_changes: AtomicU64,
    /// Who awaits the progress of which request.
    pub(super) progress: Mutex<HashMap<ProgressToken, mpsc::Sender<ProgressNotificationParam>>>,
    /// The calls under way, oldest first, each by where it takes the server's questions.
    pub(super) askable: Mutex<Vec<mpsc::Sender<Question>>>,
    /// Why the connection was given up.
    pub(super) fault: Mutex<Option<&'static str>>,
    /// Cancelled once a local server has exited, or a remote session has been ended.
    pub(super) gone: CancellationToken,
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

/// Whether the answer stays raw. `rmcp` itself reads those that set up a connection.
pub(super) fn has_raw_answer(request: &ClientRequest) -> bool {
    !matches!(
        request,
        ClientRequest::InitializeRequest(_)
            | ClientRequest::DiscoverRequest(_)
            | ClientRequest::SubscriptionsListenRequest(_)
    )
}

impl Notices {
    /// `Ok(None)` for a notice that has been dealt with.
    pub(super) fn read(
        &self,
        text: &[u8],
        is_raw: impl FnOnce(&RequestId) -> bool,
    ) -> serde_json::Result<Option<ServerJsonRpcMessage>> {
        let Envelope { id, method, params, result } = serde_json::from_slice(text)?;
        match (method.as_deref(), id, result) {
            (Some("notifications/tools/list_changed"), None, _) => {
                self.list_changes.fetch_add(1, Ordering::Relaxed);
                return Ok(None);
            }
            (Some("notifications/progress"), None, _) => {
                self.relay_progress(params);
                return Ok(None);
            }
            (None, Some(id), Some(result)) if is_raw(&id) => {
                return Ok(Some(raw_answer(id, result)));
            }
            _ => {}
        }
        serde_json::from_slice(text).map(Some)
    }

    fn relay_progress(&self, params: Option<&RawValue>) {
        let report =
            params.map(|text| serde_json::from_str::<ProgressNotificationParam>(text.get()));
        if let Some(Ok(report)) = report
            && let Some(listener) = lock(&self.progress).get(&report.progress_token)
        {
            // A client that lags misses a report; the next one supersedes it.
            let _ = listener.try_send(report);
        }
    }
}

/// A result that is framed well and unreadable inside, as by a number out of range, fails alone.
fn raw_answer(id: RequestId, result: &RawValue) -> ServerJsonRpcMessage {
    match serde_json::from_str(&super::well_formed(result.get())) {
        Ok(value) => {
            ServerJsonRpcMessage::response(ServerResult::CustomResult(CustomResult(value)), id)
        }
        Err(error) => {
            let error = ErrorData::parse_error(format!("its result is unreadable: {error}"), None);
            ServerJsonRpcMessage::error(error, Some(id))
        }
    }
}
