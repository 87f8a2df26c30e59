//! The tools that a gateway offers, in their manifests' words.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Error, Result};
use tokio::{task::JoinSet, time::timeout};
use toolstamp_disk::coding_agents;
use toolstamp_verifier::{
    Digest, Reason,
    documents::manifest::{Manifest, Method},
    gate::{Clearance, Served},
};

use super::{Dispatcher, Withheld, server_key::ServerKey};
use crate::{store::lock, terminal};

/// How long a list waits for the servers. A slower one's tools are listed, and checked when called.
const PATIENCE: Duration = Duration::from_secs(3);

const NO_RUN: &str = "the manifest has no \"run\", so only a harness can run this tool";
const CHANGED: &str =
    "the server lists another definition than was reviewed, or none; run `toolstamp upgrade`";

/// Whether a list may start the servers that are not running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Servers {
    Start,
    AsTheyAre,
}

/// The server that is asked about a tool.
struct Witness {
    server_key: ServerKey,
    clearance: Clearance,
    /// Whether it lacks some of the reach that it would have for a call.
    is_curtailed: bool,
}

/// Whether a gateway offers this tool, where its documents allow it. A coding agent has its built-in
/// tools itself.
pub(crate) fn is_served(manifest: &Manifest) -> bool {
    manifest.run.is_some() && !coding_agents().is_built_in(manifest)
}

impl Dispatcher {
    /// Every tool that the agent may call and that the binary can run, less those known to have
    /// changed upstream.
    pub(crate) async fn list(
        self: &Arc<Self>,
        agent: &str,
        servers: Servers,
    ) -> Result<Vec<Arc<Manifest>>> {
        let cleared = self.gate.keeper().clearances(agent).map_err(Error::msg)?;
        let (mut tools, mut withheld) = (Vec::new(), Vec::new());
        for (name, offer) in cleared {
            match offer {
                Ok(tool) if is_served(tool.manifest()) => tools.push((self.witness(&tool), tool)),
                Ok(tool) if coding_agents().is_built_in(tool.manifest()) => {}
                Ok(_) => {
                    withheld.push(Withheld { name, reason: "no run".into(), detail: NO_RUN.into() })
                }
                Err(decision) => withheld.push(Withheld::denied(&name, &decision)),
            }
        }
        let witnesses = tools.iter().filter_map(|(witness, _)| witness.as_ref());
        let witnesses: HashMap<_, _> =
            witnesses.map(|witness| (&witness.server_key, witness)).collect();
        let for_calls = tools.iter().filter_map(|(_, tool)| ServerKey::of(tool));
        self.pool.keep(&for_calls.chain(witnesses.keys().copied().cloned()).collect());

        let ask = |witness: &Witness| {
            self.clone().refresh(witness.clearance.clone(), witness.is_curtailed, servers)
        };
        let mut asking: JoinSet<_> = witnesses.into_values().map(ask).collect();
        let _ = timeout(PATIENCE, async { while asking.join_next().await.is_some() {} }).await;
        asking.detach_all();
        let (changed, unchanged): (Vec<_>, Vec<_>) = (tools.iter())
            .partition(|(witness, _)| witness.as_ref().is_some_and(|w| self.has_changed(w)));
        withheld.extend(changed.iter().map(|(_, tool)| Withheld {
            name: tool.manifest().name.clone(),
            reason: Reason::ToolChanged.to_string(),
            detail: CHANGED.into(),
        }));
        let told = lock(&self.withheld).insert(agent.into(), withheld.iter().cloned().collect());
        Withheld::report(withheld.iter().filter(|one| !told.iter().any(|told| told.contains(one))));
        Ok(unchanged.iter().map(|(_, tool)| tool.manifest().clone()).collect())
    }

    /// Lets go of the servers that none of these agents' tools would be sent to any more.
    pub(crate) fn release_unneeded(&self, agents: &[String]) {
        let cleared = agents.iter().flat_map(|agent| self.gate.keeper().clearances(agent));
        let needed = cleared.flatten().filter_map(|(_, offer)| ServerKey::of(&offer.ok()?));
        self.pool.keep(&needed.collect());
    }

    /// Differs from its last value when the list may have changed. It costs far less than a list.
    pub(crate) fn state(&self) -> (u64, Vec<Option<Digest>>) {
        (self.gate.keeper().poll(), self.listings())
    }

    /// The part of that which is this dispatcher's own.
    pub(crate) fn listings(&self) -> Vec<Option<Digest>> {
        self.pool.listings()
    }

    /// The server that takes the tool's calls if it is running, or else one with no reach into the scope.
    fn witness(&self, tool: &Clearance) -> Option<Witness> {
        let for_calls = ServerKey::of(tool).filter(|_| tool.manifest().method() == Method::Tool)?;
        if self.pool.running(&for_calls).is_some() {
            return Some(Witness {
                server_key: for_calls,
                clearance: tool.clone(),
                is_curtailed: false,
            });
        }
        let clearance = tool.for_listing();
        let server_key = ServerKey::of(&clearance)?;
        Some(Witness { is_curtailed: server_key != for_calls, server_key, clearance })
    }

    /// A server may well not start without its reach. Its tools are then checked when called.
    async fn refresh(self: Arc<Self>, clearance: Clearance, is_curtailed: bool, servers: Servers) {
        let running = || self.pool.running(&ServerKey::of(&clearance)?);
        let asked = async {
            let server = match servers {
                Servers::Start => Some(self.pool.get(&clearance).await?),
                Servers::AsTheyAre => running().filter(|server| server.known_listing().is_none()),
            };
            let Some(server) = server else { return Ok(()) };
            server.listing().await.map(drop)
        };
        asked
            .await
            .or_else(|error| if is_curtailed { Ok(()) } else { Err(error) })
            .unwrap_or_else(terminal::warning);
    }

    fn has_changed(&self, witness: &Witness) -> bool {
        let manifest = witness.clearance.manifest();
        let listing =
            self.pool.running(&witness.server_key).and_then(|server| server.known_listing());
        let pinned = manifest.run.as_ref().and_then(|run| run.upstream()).map(|up| up.definition);
        match listing.map(|listing| listing.served(manifest)) {
            Some(Served::Definition(found)) => Some(found) != pinned,
            // A server that fetches its tools has none without the network.
            Some(Served::Missing) => !(witness.is_curtailed && manifest.uses_network()),
            Some(Served::NotAsked) | None => false,
        }
    }
}
