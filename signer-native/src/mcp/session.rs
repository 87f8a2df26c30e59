//! A conversation with an upstream server, in whichever generation of the protocol it speaks.

use std::{
    mem::take,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rmcp::{
    RoleClient, ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, ClientCapabilities, ClientRequest,
        InitializeRequestParams, ListToolsRequest, PaginatedRequestParams,
        ProgressNotificationParam, ProtocolVersion, ServerResult, SubscriptionFilter,
    },
    service::{
        ClientInitializeError, ClientLifecycleMode, ClientServiceExt, PeerRequestOptions,
        RunningService,
    },
};
use serde_json::Value;
use tokio::{sync::mpsc, time::timeout};
use toolstamp_verifier::{gate::Job, project::Ticket};

use super::{
    implementation,
    incoming::Notices,
    server_wire::{ServerWire, relay_log},
};
use crate::{confine::Pipes, store::lock};

/// Enough for a launcher to download a server.
const PATIENCE: Duration = Duration::from_secs(60);
/// These end a listing that never would. The largest public server has about 100 tools.
const MAX_TOOLS: usize = 10_000;
const MAX_PAGES: usize = 1000;

pub(crate) struct Session {
    service: RunningService<RoleClient, InitializeRequestParams>,
    notices: Arc<Notices>,
    /// Whether the server has promised to say when its tools change.
    announces_changes: bool,
}

impl Session {
    /// Opens with `initialize`, which every server of the older generation answers at once. One that
    /// refuses it is started again and asked in the stateless way.
    pub(crate) async fn open<P, F>(start: impl Fn() -> F) -> Result<(Self, P)>
    where
        F: Future<Output = Result<(P, Pipes)>>,
    {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let mut refusals = Vec::new();
        for mode in
            [ClientLifecycleMode::Initialize, ClientLifecycleMode::Discover { preferred_versions }]
        {
            let (process, pipes) = start().await?;
            let greeting = timeout(PATIENCE, Self::greet(pipes, mode)).await.ok();
            match greeting.context("the server did not answer within 60 seconds")? {
                Ok(session) => return Ok((session, process)),
                Err(ClientInitializeError::JsonRpcError(error)) => refusals.push(error.message),
                Err(ClientInitializeError::NoCompatibleProtocolVersion {
                    server_supported,
                    ..
                }) => {
                    let known: Vec<_> = server_supported.iter().map(ToString::to_string).collect();
                    refusals.push(format!("it speaks only MCP {}", known.join(", ")).into());
                }
                Err(_) if !refusals.is_empty() => {}
                Err(_) => bail!("the server ended, or does not speak MCP on its standard output"),
            }
        }
        refusals.dedup();
        bail!(
            "the server refused to start a session: {}",
            refusals.join("; and asked statelessly: ")
        )
    }

    /// Every page of `tools/list`, as it was served.
    pub(crate) async fn tools(&self) -> Result<Vec<Value>> {
        let (mut tools, mut cursor) = (Vec::new(), None);
        for _ in 0..MAX_PAGES {
            let page = PaginatedRequestParams::default().with_cursor(cursor.clone());
            let asked = self.service.send_request(ListToolsRequest::with_param(page).into());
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
        let call = CallToolRequestParams::new(tool.clone()).with_arguments(arguments);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(call));
        let sent = self.service.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut handle = sent.await.map_err(|error| self.failure(error))?;
        let token = handle.progress_token.clone();
        lock(&self.notices.progress).extend(progress.map(|listener| (token.clone(), listener)));
        let ended = tokio::select! {
            answer = &mut handle.rx => Ok(answer.unwrap_or(Err(ServiceError::TransportClosed))),
            cause = give_up => Err(cause),
        };
        lock(&self.notices.progress).remove(&token);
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
        self.announces_changes.then(|| self.notices.list_changes.load(Ordering::Relaxed))
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.service.is_transport_closed() || lock(&self.notices.fault).is_some()
    }

    async fn greet(pipes: Pipes, mode: ClientLifecycleMode) -> Result<Self, ClientInitializeError> {
        tokio::spawn(relay_log(pipes.errors));
        let notices = Arc::new(Notices::default());
        let wire = ServerWire::new(pipes.input, pipes.output, notices.clone());
        // With no capabilities, a server cannot ask for the model, the user or the client's roots.
        let client = InitializeRequestParams::new(ClientCapabilities::default(), implementation())
            .with_protocol_version(ProtocolVersion::V_2025_11_25);
        let is_stateless = mode != ClientLifecycleMode::Initialize;
        let service = client.serve_with_lifecycle(wire, mode).await?;
        let tools = service.peer_info().and_then(|server| server.capabilities.tools.clone());
        let mut announces_changes = tools.is_some_and(|tools| tools.list_changed == Some(true));
        if is_stateless && announces_changes {
            let filter = SubscriptionFilter::builder().tools_list_changed().build();
            match service.listen(filter).await {
                Ok(mut subscription) => drop(tokio::spawn(async move {
                    while let Ok(Some(_)) = subscription.next().await {}
                })),
                Err(_) => announces_changes = false,
            }
        }
        Ok(Self { service, notices, announces_changes })
    }

    fn raw(&self, answer: Result<ServerResult, ServiceError>) -> Result<Value> {
        match answer.map_err(|error| self.failure(error))? {
            ServerResult::CustomResult(result) => Ok(result.0),
            _ => bail!("the server gave an answer of another kind"),
        }
    }

    fn failure(&self, error: ServiceError) -> anyhow::Error {
        match (error, *lock(&self.notices.fault)) {
            (ServiceError::McpError(error), _) => {
                anyhow!("the server answered with an error: {}", error.message)
            }
            (_, fault) => anyhow!("the server {}", fault.unwrap_or("ended before it answered")),
        }
    }
}
