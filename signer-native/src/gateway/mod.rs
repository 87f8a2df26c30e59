//! The MCP server that clients talk to, on the standard streams or over HTTP.

mod answers;
mod described;
mod flight;
mod handler;
pub(crate) mod http;
mod identity;
mod question;
mod roster;
mod routing;
mod seat;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Result, ensure};
use rmcp::{ServiceExt, service::ServerInitializeError};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use self::{handler::Handler, identity::Identity, roster::Roster, seat::Seat};
use crate::{
    dispatch::{Dispatcher, Servers},
    mcp::ClientWire,
    store::{lock, tokens::random_hex},
};

/// How often the documents are looked at for a list-changed notice. A call never waits for this.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// How many people can have servers of their own at a time.
const MAX_SEATS: usize = 10_000;

/// What all clients share.
pub(crate) struct Gateway {
    dispatcher: Dispatcher,
    /// How long a call waits for an approver.
    wait_ms: u64,
    rosters: Mutex<HashMap<String, Arc<Roster>>>,
    seats: Mutex<HashMap<Identity, Arc<Seat>>>,
    /// Each call holds it for reading, so that the end can wait for their outcomes.
    calls: Arc<RwLock<()>>,
    /// Ends every call and every subscription.
    halt: CancellationToken,
}

/// Serves on the standard streams until the client hangs up or `stop` is cancelled.
pub(crate) async fn serve(
    gateway: Arc<Gateway>,
    agent: String,
    stop: CancellationToken,
) -> Result<()> {
    let roster = gateway.roster(&agent).await?;
    let identity = Identity { agent, person: None };
    let handler = Handler::new(gateway.clone(), roster, identity, Some(random_hex::<16>()?));
    let served: Result<()> = match handler.serve_with_ct(ClientWire::new()?, stop).await {
        Ok(service) => service.waiting().await.map(drop).map_err(Into::into),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
            Ok(())
        }
        Err(error) => Err(error.into()),
    };
    gateway.close().await;
    served
}

impl Gateway {
    pub(crate) fn start(dispatcher: Dispatcher, wait_ms: u64) -> Arc<Self> {
        let gateway = Arc::new(Self {
            dispatcher,
            wait_ms,
            rosters: Mutex::default(),
            seats: Mutex::default(),
            calls: Arc::default(),
            halt: CancellationToken::new(),
        });
        tokio::spawn(gateway.halt.clone().run_until_cancelled_owned(gateway.clone().watch()));
        gateway
    }

    /// The first list says what is withheld, also if no client ever asks for one.
    async fn roster(&self, agent: &str) -> Result<Arc<Roster>> {
        let known = lock(&self.rosters).get(agent).cloned();
        if let Some(roster) = known {
            return Ok(roster);
        }
        let roster = Arc::new(Roster::new(agent, self.dispatcher.apart(None)));
        roster.refresh(Servers::AsTheyAre).await?;
        Ok(lock(&self.rosters).entry(agent.into()).or_insert(roster).clone())
    }

    /// Calls that name nobody go to the servers that the agent's list comes from.
    fn seat(&self, roster: &Roster, identity: Identity) -> Result<Arc<Seat>> {
        let mut seats = lock(&self.seats);
        if let Some(seat) = seats.get(&identity) {
            return Ok(seat.clone());
        }
        ensure!(seats.len() < MAX_SEATS, "the gateway is at its limit of {MAX_SEATS} people");
        let dispatcher = match identity.person.clone() {
            None => roster.dispatcher.clone(),
            person => Arc::new(self.dispatcher.apart(person)),
        };
        Ok(seats.entry(identity).or_insert(Arc::new(Seat::new(dispatcher))).clone())
    }

    async fn watch(self: Arc<Self>) {
        let mut known = None;
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            let generation = self.dispatcher.state().0;
            let rosters: Vec<_> = lock(&self.rosters).values().cloned().collect();
            for roster in rosters {
                roster.keep_up(generation).await;
            }
            lock(&self.seats).retain(|_, seat| {
                seat.expire_questions();
                !seat.is_forsaken()
            });
            if known.replace(generation) != Some(generation) {
                let seats = lock(&self.seats).clone();
                for (identity, seat) in seats.into_iter().filter(|(who, _)| who.person.is_some()) {
                    seat.dispatcher.release_unneeded(&[identity.agent]);
                    tokio::task::yield_now().await;
                }
            }
        }
    }

    /// Ends the calls, waits until their outcomes are recorded, and ends the servers.
    async fn close(&self) {
        self.halt.cancel();
        let _idle = self.calls.write().await;
        let mut all: Vec<_> = lock(&self.seats).values().map(|s| s.dispatcher.clone()).collect();
        all.extend(lock(&self.rosters).values().map(|roster| roster.dispatcher.clone()));
        futures_util::future::join_all(all.iter().map(|dispatcher| dispatcher.close())).await;
    }
}
