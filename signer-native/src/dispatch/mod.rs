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
mod withheld;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Result, anyhow};
use rmcp::model::{CallToolResult, ProgressNotificationParam};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use toolstamp_verifier::{
    Decision, Reason,
    documents::record::{Outcome, Status},
    gate::{Job, Served},
    project::{Asked, Progress, Refusal, Request, Ticket, Waiting},
};

pub(crate) use self::{
    checkup::Health, command::Ran, gatehouse::Gatehouse, listing::Servers, withheld::Withheld,
};
use self::{forward::Consulted, pool::Pool};

/// A gate, and the servers that it has started.
pub(crate) struct Dispatcher {
    gate: Arc<Gatehouse>,
    pool: Pool,
    /// What the operator has been told is withheld, for each agent.
    withheld: Mutex<HashMap<String, HashSet<Withheld>>>,
}

/// How a caller follows a call.
pub(crate) struct Caller {
    pub(crate) cancel: CancellationToken,
    pub(crate) progress: Option<mpsc::Sender<ProgressNotificationParam>>,
    /// Where the questions of ask rules go. Dropping the sender of an answer leaves it unanswered.
    pub(crate) ask: Option<mpsc::Sender<(Asked, oneshot::Sender<bool>)>>,
}

impl Caller {
    async fn answer(&self, question: &Asked) -> Option<bool> {
        let (reply, answer) = oneshot::channel();
        self.ask.as_ref()?.send((question.clone(), reply)).await.ok()?;
        self.cancel.run_until_cancelled(answer).await?.ok()
    }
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
        Self { pool: Pool::new(gate.clone()), gate, withheld: Mutex::default() }
    }

    pub(crate) async fn call(&self, request: Request, caller: Caller) -> Answer {
        let mut consulted = Err(anyhow!("the tool's server was not asked"));
        let mut progress =
            self.gate.keeper().dispatch(Request { can_ask: caller.ask.is_some(), ..request });
        loop {
            progress = match progress {
                Progress::Disk(_) => self.gate.settle(progress).await,
                Progress::Listing(inquiry) => {
                    consulted =
                        Consulted::ask(&self.pool, inquiry.clearance(), &caller.cancel).await;
                    let served = consulted.as_ref().map_or(Served::NotAsked, Consulted::served);
                    self.gate.keeper().listed(*inquiry, served)
                }
                Progress::Question(question) => {
                    let answer = caller.answer(question.asked()).await;
                    self.gate.keeper().answered(*question, answer)
                }
                Progress::Waiting(waiting) => {
                    let pause = sleep(Duration::from_millis(Waiting::INTERVAL_MS));
                    match caller.cancel.run_until_cancelled(pause).await {
                        Some(()) => self.gate.keeper().look(waiting),
                        None => Progress::Refused(waiting.into_refusal()),
                    }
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
