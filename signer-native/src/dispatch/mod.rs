//! Takes one call from request to outcome, whichever way its tool runs.

mod checkup;
mod command;
mod forward;
mod gatehouse;
mod limits;
mod listing;
mod pool;
mod server;
mod site;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use rmcp::model::{CallToolResult, ProgressNotificationParam};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use toolstamp_verifier::{
    Decision, Reason,
    documents::record::{Outcome, Status},
    gate::{Job, Served},
    project::{Progress, Refusal, Request, Ticket},
};

pub(crate) use self::{checkup::Health, command::Ran, gatehouse::Gatehouse, listing::Servers};
use self::{forward::Consulted, pool::Pool};

/// A gate, and the servers that it has started.
pub(crate) struct Dispatcher {
    gate: Arc<Gatehouse>,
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

impl Dispatcher {
    pub(crate) fn new(gate: Gatehouse) -> Self {
        let gate = Arc::new(gate);
        Self { pool: Pool::new(gate.clone()), gate }
    }

    pub(crate) async fn call(&self, request: Request, caller: Caller) -> Answer {
        let mut consulted = Err(anyhow!("the tool's server was not asked"));
        let mut progress = self.gate.keeper().dispatch(request);
        loop {
            progress = match progress {
                Progress::Disk(_) => self.gate.settle(progress).await,
                Progress::Listing(inquiry) => {
                    consulted =
                        Consulted::ask(&self.pool, inquiry.clearance(), &caller.cancel).await;
                    let served = consulted.as_ref().map_or(Served::NotAsked, Consulted::served);
                    self.gate.keeper().listed(*inquiry, served)
                }
                Progress::Refused(mut refusal) => {
                    if let (Reason::ToolChanged, Ok(consulted)) =
                        (refusal.decision.reason, consulted)
                    {
                        consulted.show_change(&mut refusal.decision);
                    }
                    return Answer::Refused(refusal);
                }
                Progress::Allowed(ticket) => return self.run(*ticket, consulted, caller).await,
            }
        }
    }

    /// Ends the servers.
    pub(crate) async fn close(&self) {
        self.pool.close().await;
    }

    async fn run(&self, ticket: Ticket, consulted: Result<Consulted>, caller: Caller) -> Answer {
        let decision = ticket.decision().clone();
        if let Job::Start(_) | Job::Harness = ticket.permit().job() {
            let ran = command::run(&ticket, self.gate.root(), &caller.cancel).await;
            return Answer::Command(
                decision,
                ran.map_outcome(|ended| self.gate.finish(ticket, ended)),
            );
        }
        let mut outcome = Outcome::of(Status::NotStarted);
        let result =
            async { consulted?.forward(&self.pool, &ticket, caller, &mut outcome).await }.await;
        let result = result.map_err(|error| format!("{error:#}"));
        Answer::Upstream(decision, self.gate.finish(ticket, outcome), result)
    }
}
