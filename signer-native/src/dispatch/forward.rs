//! Asks a tool's server what it serves, and then sends it the call.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rmcp::model::CallToolResult;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use toolstamp_verifier::{
    Decision, Digest,
    documents::record::{Outcome, Status},
    gate::{Clearance, Served},
    json::canonical,
    project::Ticket,
    review::definition::drift,
};

use super::{
    Caller,
    limits::Limits,
    pool::Pool,
    server::{Listing, RunningServer},
};
use crate::terminal;

/// A server that was asked what it serves, just before the call was recorded.
pub(super) struct Consulted {
    clearance: Clearance,
    server: Arc<RunningServer>,
    listing: Arc<Listing>,
}

impl Consulted {
    pub(super) async fn ask(
        pool: &Pool,
        clearance: &Clearance,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        let asked = async {
            let server = pool.get(clearance).await?;
            let Ok(listing) = timeout(Limits::of(clearance).time, server.listing()).await else {
                server.retire();
                bail!("the server did not list its tools in time");
            };
            Ok(Self { clearance: clearance.clone(), listing: listing?, server })
        };
        cancel.run_until_cancelled(asked).await.context("the call was cancelled")?
    }

    pub(super) fn served(&self) -> Served {
        self.listing.served(self.clearance.manifest())
    }

    /// The operator is shown the server's new words. The caller may be a model, so it is only told
    /// which parts they are in.
    pub(super) fn show_change(&self, decision: &mut Decision) {
        let manifest = self.clearance.manifest();
        let Some((_, definition)) = self.listing.find(manifest) else { return };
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

    /// Fills in the outcome as far as the call gets.
    pub(super) async fn forward(
        self,
        ticket: &Ticket,
        caller: Caller,
        outcome: &mut Outcome,
    ) -> Result<CallToolResult> {
        let (server, limits) = (self.server, Limits::of(&self.clearance));
        let give_up = async {
            let timed_out = caller.cancel.run_until_cancelled(sleep(limits.time)).await;
            timed_out.map_or(Status::Cancelled, |()| Status::Timeout)
        };
        outcome.status = Status::Failed;
        outcome.confinement.clone_from(&server.process.confinement);
        outcome.status = match server.session.call(ticket, caller.progress, give_up).await? {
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
            server.retire();
        }
        bail!(limits.explain(outcome.status).unwrap_or_default())
    }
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
