//! The MCP server that a client talks to. It offers tools and nothing else.

mod described;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
        PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
        SubscriptionFilter, Tool,
    },
    service::{NotificationContext, RequestContext, ServerInitializeError, SubscriptionContext},
};
use tokio::sync::{RwLock, mpsc, watch};
use tokio_util::sync::CancellationToken;
use toolstamp_verifier::{documents::record::Status, project::Request};

use self::described::described;
use crate::{
    dispatch::{Answer, Caller, Dispatcher, Ran, Servers},
    mcp::{ClientWire, RawArguments, implementation},
};

/// Some clients read only the first page, so only a list that none could use has a second.
const PAGE: usize = 1000;
/// How often the documents are looked at for a list-changed notice. A call never waits for this.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// An expiry shows only in a whole list. Between two, the watcher rests this many times as long.
const REST_PER_LIST: u32 = 400;
const LONGEST_REST: Duration = Duration::from_secs(60);
const PROGRESS_BACKLOG: usize = 256;

struct Gateway {
    dispatcher: Arc<Dispatcher>,
    agent: String,
    /// The list as the client last saw it, or was told to ask for it.
    listed: watch::Sender<Option<Vec<Tool>>>,
    /// Each call holds it for reading, so that the end can wait for their outcomes.
    calls: RwLock<()>,
}

/// Serves on the standard streams until the client hangs up or `stop` is cancelled.
pub(crate) async fn serve(
    dispatcher: Arc<Dispatcher>,
    agent: String,
    stop: CancellationToken,
) -> Result<()> {
    let gateway = Arc::new(Gateway {
        dispatcher,
        agent,
        listed: watch::Sender::new(None),
        calls: RwLock::default(),
    });
    let watching = tokio::spawn(gateway.clone().watch());
    match gateway.clone().serve_with_ct(ClientWire::new()?, stop.clone()).await {
        Ok(service) => drop(service.waiting().await?),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {}
        Err(error) => return Err(error.into()),
    }
    stop.cancel();
    watching.abort();
    let _idle = gateway.calls.write().await;
    gateway.dispatcher.close().await;
    Ok(())
}

impl Gateway {
    async fn tools(&self, servers: Servers) -> Result<Vec<Tool>> {
        Ok(self
            .dispatcher
            .list(&self.agent, servers)
            .await?
            .iter()
            .map(|tool| described(tool))
            .collect())
    }

    async fn watch(self: Arc<Self>) {
        let (mut known, mut due) = (None, Instant::now());
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            let (state, began) = (Some(self.dispatcher.state()), Instant::now());
            if state == known && began < due {
                continue;
            }
            let now = self.tools(Servers::AsTheyAre).await.unwrap_or_default();
            (known, due) = (state, began + (began.elapsed() * REST_PER_LIST).min(LONGEST_REST));
            self.listed.send_if_modified(|seen| {
                seen.as_mut().filter(|seen| **seen != now).map(|seen| *seen = now).is_some()
            });
        }
    }
}

impl ServerHandler for Gateway {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        ServerConfig::new(capabilities.build()).with_server_info(implementation())
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut tools = self.tools(Servers::Start).await.map_err(internal)?;
        self.listed.send_if_modified(|seen| {
            *seen = Some(tools.clone());
            false
        });
        // The cursor is the last name of the page before, which stays right when the list changes.
        if let Some(after) = page.and_then(|page| page.cursor) {
            tools.retain(|tool| *tool.name > *after);
        }
        let last = tools.get(PAGE - 1).filter(|_| tools.len() > PAGE).map(|t| t.name.to_string());
        tools.truncate(PAGE);
        Ok(ListToolsResult { next_cursor: last, ..ListToolsResult::with_all_items(tools) })
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let _running = self.calls.read().await;
        let arguments = context.extensions.get::<RawArguments>().map_or("", |raw| &raw.0);
        let (tool, agent) = (call.name.to_string(), self.agent.clone());
        let request = Request { tool, agent, arguments: arguments.into(), ..Request::default() };

        let token = context.meta.get_progress_token();
        let (progress, mut reports) = mpsc::channel::<ProgressNotificationParam>(PROGRESS_BACKLOG);
        let caller = Caller {
            cancel: context.ct.clone(),
            progress: token.is_some().then_some(progress),
            ask: None,
        };
        let relay = async {
            while let Some(token) = &token
                && let Some(mut report) = reports.recv().await
            {
                (report.progress_token, report.meta) = (token.clone(), None);
                let _ = context.peer.notify_progress(report).await;
            }
        };
        let (answer, ()) = tokio::join!(self.dispatcher.call(request, caller), relay);
        Ok(result(answer).into())
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.listed.subscribe();
        tokio::spawn(async move {
            while changes.changed().await.is_ok()
                && context.peer.notify_tool_list_changed().await.is_ok()
            {}
        });
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.listed.subscribe();
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                // The sink refuses the notice if the client did not ask for it.
                _ = changes.changed() => drop(context.sink().notify_tool_list_changed().await),
            }
        }
    }
}

/// Whatever went wrong is a tool result, because only that reaches the model.
fn result(answer: Answer) -> CallToolResult {
    let error = |text: String| CallToolResult::error(vec![ContentBlock::text(text)]);
    match answer {
        Answer::Refused(refusal) => {
            error(format!("{}: {}", refusal.decision.reason, refusal.decision.detail))
        }
        Answer::Upstream(_, _, result) => result.unwrap_or_else(error),
        Answer::Command(_, ran) if ran.outcome.status == Status::Ok => {
            let text = String::from_utf8_lossy(&ran.stdout);
            let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
            result.structured_content = ran.structured();
            result
        }
        Answer::Command(_, ran) => error(failure(&ran)),
    }
}

fn failure(ran: &Ran) -> String {
    let printed = [&ran.stdout, &ran.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    format!("{}\n{}", ran.problem.as_deref().unwrap_or_default(), printed.concat())
        .trim_end()
        .into()
}

fn internal(error: anyhow::Error) -> ErrorData {
    ErrorData::internal_error(format!("{error:#}"), None)
}
