//! Takes one call from decision to outcome, whichever way its tool runs.

mod command;
mod limits;
mod listing;
mod pool;
mod server;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rmcp::model::{CallToolResult, ProgressNotificationParam};
use serde::Deserialize;
use serde_json::Value;
use tokio::{sync::mpsc, time::sleep};
use tokio_util::sync::CancellationToken;
use toolstamp_verifier::{
    Decision, Digest, Reason,
    documents::{
        manifest::{self, Manifest},
        record::{Outcome, Status},
    },
    gate::{Clearance, Served},
    json::canonical,
    review::definition::drift,
};

pub(crate) use self::{command::Ran, listing::Servers};
use self::{
    limits::Limits,
    pool::Pool,
    server::{Listing, RunningServer},
};
use crate::{
    confine::Launch,
    gate::{Gate, Refusal, Request, Ticket},
    terminal,
};

/// A gate, and the servers that it has cleared.
pub(crate) struct Dispatcher {
    gate: Gate,
    pool: Pool,
}

/// How a caller follows a call.
pub(crate) struct Caller {
    pub(crate) cancel: CancellationToken,
    pub(crate) progress: Option<mpsc::Sender<ProgressNotificationParam>>,
}

/// What came of a call. All of it is in the log, bar the output.
pub(crate) enum Answer {
    Refused(Refusal),
    Command(Decision, Ran),
    /// The server's result, or why there is none.
    Upstream(Decision, Outcome, Result<CallToolResult, String>),
}

/// A server that was asked what it serves, just before the decision.
struct Consulted {
    clearance: Clearance,
    upstream: Arc<RunningServer>,
    listing: Arc<Listing>,
}

impl Dispatcher {
    pub(crate) fn new(gate: Gate) -> Self {
        Self { pool: Pool::new(gate.root().into()), gate }
    }

    pub(crate) async fn call(&self, request: Request<'_>, caller: Caller) -> Result<Answer> {
        let consulted = self.consult(request, &caller.cancel).await;
        let served = consulted.as_ref().map_or(Served::NotAsked, Consulted::served);
        let ticket = match self.gate.authorize(request, served).await? {
            Ok(ticket) => ticket,
            Err(mut refusal) => {
                if let (Reason::ToolChanged, Ok(consulted)) = (refusal.decision.reason, consulted) {
                    consulted.show_change(&mut refusal.decision);
                }
                return Ok(Answer::Refused(refusal));
            }
        };
        let decision = ticket.decision.clone();
        if upstream_of(ticket.permit().clearance().manifest()).is_none() {
            let ran = command::run(ticket, self.gate.root(), &caller.cancel).await;
            return Ok(Answer::Command(decision, ran));
        }
        let mut outcome = limits::outcome(Status::NotStarted);
        let result = forward(&ticket, consulted, caller, &mut outcome).await;
        let result = result.map_err(|error| format!("{error:#}"));
        Ok(Answer::Upstream(decision, ticket.finish(outcome), result))
    }

    /// Ends the servers.
    pub(crate) async fn close(&self) {
        self.pool.close().await;
    }

    /// Fails for a tool that has no server, too.
    async fn consult(&self, request: Request<'_>, cancel: &CancellationToken) -> Result<Consulted> {
        let clearance = self.gate.clear(request.tool, request.agent).context(CHANGED_MEANWHILE)?;
        let launch = Launch::of_server(&clearance).context(CHANGED_MEANWHILE)?;
        let limits = Limits::of(clearance.manifest().run.as_ref().context(CHANGED_MEANWHILE)?);
        let asked = async {
            let upstream = self.pool.get(&launch).await?;
            let Ok(listing) = tokio::time::timeout(limits.time, upstream.listing()).await else {
                upstream.retire();
                bail!("the server did not list its tools in time");
            };
            Ok(Consulted { clearance, listing: listing?, upstream })
        };
        cancel.run_until_cancelled(asked).await.context("the call was cancelled")?
    }
}

const CHANGED_MEANWHILE: &str = "the tool's documents changed during the call; try again";

impl Consulted {
    fn served(&self) -> Served {
        upstream_of(self.clearance.manifest())
            .map_or(Served::NotAsked, |pinned| self.listing.served(&pinned.tool, pinned.definition))
    }

    /// The operator is shown the server's new words. The caller may be a model, so it is only told
    /// which parts they are in.
    fn show_change(&self, decision: &mut Decision) {
        let manifest = self.clearance.manifest();
        let found = upstream_of(manifest).and_then(|up| self.listing.find(&up.tool, up.definition));
        let Some((_, definition)) = found else { return };
        let changes = drift(manifest, definition);
        let mut parts: Vec<_> =
            changes.iter().filter_map(|c| c.pointer.split('/').nth(1)).collect();
        parts.dedup();
        if !parts.is_empty() {
            decision.detail += &format!(" (changed: {})", parts.join(", "));
        }
        terminal::warning(format_args!("the server has changed {}", manifest.name));
        changes.iter().for_each(|change| terminal::message(terminal::change(change)));
    }
}

async fn forward(
    ticket: &Ticket,
    consulted: Result<Consulted>,
    caller: Caller,
    outcome: &mut Outcome,
) -> Result<CallToolResult> {
    let Consulted { clearance, upstream, .. } = consulted?;
    ensure!(clearance == *ticket.permit().clearance(), CHANGED_MEANWHILE);
    let run = clearance.manifest().run.as_ref().context(CHANGED_MEANWHILE)?;
    let (tool, limits) = (&run.mcp.as_ref().context(CHANGED_MEANWHILE)?.tool, Limits::of(run));
    let arguments = ticket.permit().resolved().as_object().cloned().unwrap_or_default();
    let give_up = async {
        let timed_out = caller.cancel.run_until_cancelled(sleep(limits.time)).await;
        timed_out.map_or(Status::Cancelled, |()| Status::Timeout)
    };
    outcome.status = Status::Failed;
    outcome.confinement.clone_from(&upstream.process.confinement);
    outcome.status = match upstream.session.call(tool, arguments, caller.progress, give_up).await? {
        Err(status) => status,
        Ok(raw) => {
            let text = canonical(&raw);
            outcome.output = Some(Digest::of_bytes(text.as_bytes()));
            if text.len() <= limits.output {
                let result = typed(&raw)?;
                outcome.status =
                    if result.is_error == Some(true) { Status::Failed } else { Status::Ok };
                return Ok(result);
            }
            Status::OutputLimit
        }
    };
    if outcome.status == Status::Timeout {
        upstream.retire();
    }
    bail!(limits.explain(outcome.status).unwrap_or_default())
}

/// Only a finished result passes. A request for more input would put unsigned words to the user.
fn typed(raw: &Value) -> Result<CallToolResult> {
    let is_complete = raw.get("resultType").is_none_or(|kind| kind == "complete");
    ensure!(is_complete, "the server asks for more input, which Toolstamp does not relay");
    let mut result =
        CallToolResult::deserialize(raw).ok().context("the server's answer is no tool result")?;
    result.meta = None;
    Ok(result)
}

fn upstream_of(manifest: &Manifest) -> Option<&manifest::Upstream> {
    manifest.run.as_ref()?.mcp.as_ref()
}
