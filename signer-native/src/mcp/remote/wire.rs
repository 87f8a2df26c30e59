//! The Streamable HTTP transport, as `rmcp` sees it. Each message is a request of its own, so a
//! failure is that message's alone.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ClientNotification, RequestId, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Credentials, Failure,
    link::{Link, Outgoing},
};
use crate::{mcp::incoming::Notices, store::lock};

/// How long a server may take to accept a cancellation or a farewell.
const COURTESY: Duration = Duration::from_secs(2);
const BACKLOG: usize = 64;

pub(crate) struct HttpWire {
    link: Arc<Link>,
    inbox: mpsc::Receiver<ServerJsonRpcMessage>,
    /// Dropping an entry hangs up on its request.
    under_way: Arc<Mutex<HashMap<RequestId, DropGuard>>>,
    _open: DropGuard,
}

impl HttpWire {
    pub(in crate::mcp) fn new(
        credentials: Arc<Credentials>,
        notices: Arc<Notices>,
    ) -> Result<Self> {
        let (deliver, inbox) = mpsc::channel(BACKLOG);
        let _open = notices.gone.clone().drop_guard();
        let link = Link::new(credentials, notices, deliver)?.into();
        Ok(Self { link, inbox, under_way: Arc::default(), _open })
    }
}

impl Transport<RoleClient> for HttpWire {
    type Error = Failure;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Failure>> + Send + 'static {
        let (link, under_way) = (self.link.clone(), self.under_way.clone());
        let (outgoing, hang_up) = (Outgoing::of(&message), CancellationToken::new());
        let mut is_cancellation = false;
        if let Some(id) = &outgoing.id {
            lock(&under_way).insert(id.clone(), hang_up.clone().drop_guard());
        } else if let ClientJsonRpcMessage::Notification(sent) = &message
            && let ClientNotification::CancelledNotification(notice) = &sent.notification
        {
            notice.params.request_id.as_ref().map(|id| lock(&under_way).remove(id));
            is_cancellation = true;
        }
        async move {
            if is_cancellation {
                // To a stateless server, hanging up is the cancellation.
                if link.is_stateful() {
                    let _ = timeout(COURTESY, link.exchange(&outgoing)).await;
                }
                return Ok(());
            }
            let ended = hang_up.run_until_cancelled(link.exchange(&outgoing)).await;
            outgoing.id.map(|id| lock(&under_way).remove(&id));
            ended.unwrap_or(Ok(()))
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.inbox.recv().await
    }

    async fn close(&mut self) -> Result<(), Failure> {
        lock(&self.under_way).clear();
        let _ = timeout(COURTESY, self.link.end_session()).await;
        Ok(())
    }
}
