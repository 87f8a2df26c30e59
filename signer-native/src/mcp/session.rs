//! A conversation with an upstream server, local or remote.

use std::{mem::take, sync::atomic::Ordering, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rmcp::{
    ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, ClientRequest, ListToolsRequest,
        PaginatedRequestParams, ProgressNotificationParam, ServerResult,
    },
    service::PeerRequestOptions,
};
use serde_json::Value;
use tokio::{sync::mpsc, time::timeout};
use toolstamp_verifier::{documents::manifest::Endpoint, gate::Job, project::Ticket};

use super::{
    greeting::{self, Connection, PATIENCE},
    remote::{Credentials, Failure, Mirrors},
};
use crate::{confine::Pipes, store::lock};

/// How long a server has to end by itself once the session is closed.
const FAREWELL: Duration = Duration::from_secs(2);
/// These end a listing that never would. The largest public server has about 100 tools.
const MAX_TOOLS: usize = 10_000;
const MAX_PAGES: usize = 1000;

pub(crate) struct Session(Connection);

impl Session {
    /// With a local server, which may have to be started twice.
    pub(crate) async fn open<P, F>(start: impl Fn() -> F) -> Result<(Self, P)>
    where
        F: Future<Output = Result<(P, Pipes)>>,
    {
        let (connection, process) = greeting::local(start).await?;
        Ok((Self(connection), process))
    }

    /// With a remote server.
    pub(crate) async fn connect(endpoint: &Endpoint) -> Result<Self> {
        greeting::remote(Credentials::of(endpoint)?).await.map(Self)
    }

    /// The same, as someone who has not logged in.
    pub(super) async fn connect_as_stranger(endpoint: &Endpoint) -> Result<Self> {
        greeting::remote(Credentials::without_login(endpoint)?).await.map(Self)
    }

    /// Closes a local server's input, or ends a remote session. The future waits a moment for the
    /// server to finish, which should come before any signal.
    pub(crate) fn close(&self) -> impl Future<Output = ()> + use<> {
        self.0.service.cancellation_token().cancel();
        let gone = self.0.notices.gone.clone();
        async move { timeout(FAREWELL, gone.cancelled()).await.unwrap_or_default() }
    }

    /// Every page of `tools/list`, as it was served.
    pub(crate) async fn tools(&self) -> Result<Vec<Value>> {
        let (mut tools, mut cursor) = (Vec::new(), None);
        for _ in 0..MAX_PAGES {
            let page = PaginatedRequestParams::default().with_cursor(cursor.clone());
            let asked = self.0.service.send_request(ListToolsRequest::with_param(page).into());
            let answer = timeout(PATIENCE, asked).await.ok();
            let mut page =
                self.raw(answer.context("the server did not list its tools in time")?)?;
            let listed = page.get_mut("tools").and_then(Value::as_array_mut);
            let mut listed =
                take(listed.context("the server's answer to tools/list has no \"tools\"")?);
            let next = page.get("nextCursor").and_then(Value::as_str).map(String::from);
            // Some servers end a list with an empty cursor, and take that for a request to start over.
            if cursor.as_deref() == Some("") && !listed.is_empty() && tools.starts_with(&listed) {
                return Ok(tools);
            }
            tools.append(&mut listed);
            ensure!(tools.len() <= MAX_TOOLS, "the server lists over {MAX_TOOLS} tools");
            cursor = next;
            if cursor.is_none() {
                return Ok(tools);
            }
        }
        bail!("the server's list of tools is over the limit of {MAX_PAGES} pages")
    }

    /// The raw result; or, if `give_up` ends first, what that gave, once the server has been told.
    pub(crate) async fn call<T>(
        &self,
        ticket: &Ticket,
        progress: Option<mpsc::Sender<ProgressNotificationParam>>,
        give_up: impl Future<Output = T>,
    ) -> Result<Result<Value, T>> {
        let Job::Send(tool) = ticket.permit().job() else {
            bail!("the server has not said that it serves this tool");
        };
        let arguments = ticket.permit().resolved().as_object().cloned().unwrap_or_default();
        let manifest = ticket.permit().clearance().manifest();
        let mirrors = manifest.endpoint().map(|_| Mirrors::of(&manifest.input_schema));
        let headers = mirrors.transpose()?.map(|mirrors| mirrors.headers(&arguments));
        let mut call = CallToolRequest::new(
            CallToolRequestParams::new(tool.clone()).with_arguments(arguments),
        );
        call.extensions.insert(headers.unwrap_or_default());
        let request = ClientRequest::CallToolRequest(call);
        let sent =
            self.0.service.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut handle = sent.await.map_err(|error| self.failure(error))?;
        let token = handle.progress_token.clone();
        lock(&self.0.notices.progress).extend(progress.map(|listener| (token.clone(), listener)));
        let ended = tokio::select! {
            answer = &mut handle.rx => Ok(answer.unwrap_or(Err(ServiceError::TransportClosed))),
            cause = give_up => Err(cause),
        };
        lock(&self.0.notices.progress).remove(&token);
        match ended {
            Ok(answer) => self.raw(answer).map(Ok),
            Err(cause) => {
                // A server that is gone needs no telling.
                let _ = handle.cancel(None).await;
                Ok(Err(cause))
            }
        }
    }

    /// How often the server has said that its tools changed; `None` if it would not say.
    pub(crate) fn list_changes(&self) -> Option<u64> {
        self.0.announces_changes.then(|| self.0.notices.list_changes.load(Ordering::Relaxed))
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.service.is_transport_closed() || lock(&self.0.notices.fault).is_some()
    }

    fn raw(&self, answer: Result<ServerResult, ServiceError>) -> Result<Value> {
        match answer.map_err(|error| self.failure(error))? {
            ServerResult::CustomResult(result) => Ok(result.0),
            _ => bail!("the server gave an answer of another kind"),
        }
    }

    fn failure(&self, error: ServiceError) -> anyhow::Error {
        match (error, *lock(&self.0.notices.fault)) {
            (ServiceError::McpError(error), _) => {
                anyhow!("the server answered with an error: {}", error.message)
            }
            (ServiceError::TransportSend(sent), _) if sent.error.is::<Failure>() => sent
                .error
                .downcast::<Failure>()
                .map_or_else(|other| anyhow!(other), |it| anyhow!(*it)),
            (_, fault) => anyhow!("the server {}", fault.unwrap_or("ended before it answered")),
        }
    }
}
