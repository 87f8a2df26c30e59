//! The tools that a gateway offers, in their manifests' words.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Error, Result};
use tokio::{task::JoinSet, time::timeout};
use toolstamp_verifier::{
    Digest,
    documents::manifest::Manifest,
    gate::{Clearance, Served},
};

use super::{Dispatcher, site::Site};
use crate::terminal;

/// How long a list waits for the servers. A slower one's tools are listed, and checked when called.
const PATIENCE: Duration = Duration::from_secs(3);

/// Whether a list may start the servers that are not running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Servers {
    Start,
    AsTheyAre,
}

/// The server that is asked about a tool.
struct Witness {
    site: Site,
    clearance: Clearance,
    /// Whether it lacks some of the reach that it would have for a call.
    is_curtailed: bool,
}

impl Dispatcher {
    /// Every tool that the agent may call and that the binary can run, less those known to have
    /// changed upstream.
    pub(crate) async fn list(
        self: &Arc<Self>,
        agent: &str,
        servers: Servers,
    ) -> Result<Vec<Arc<Manifest>>> {
        let cleared = self.gate.keeper().clearances(agent).map_err(Error::msg)?.into_iter();
        let runnable =
            cleared.filter_map(|(_, offer)| offer.ok()).filter(|c| c.manifest().run.is_some());
        let tools: Vec<_> = runnable.map(|tool| (self.witness(&tool), tool)).collect();
        let witnesses = tools.iter().filter_map(|(witness, _)| witness.as_ref());
        let witnesses: HashMap<_, _> = witnesses.map(|witness| (&witness.site, witness)).collect();
        let for_calls = tools.iter().filter_map(|(_, tool)| Site::of(tool));
        self.pool.keep(&for_calls.chain(witnesses.keys().copied().cloned()).collect());

        let ask = |witness: &Witness| {
            self.clone().refresh(witness.clearance.clone(), witness.is_curtailed, servers)
        };
        let mut asking: JoinSet<_> = witnesses.into_values().map(ask).collect();
        let _ = timeout(PATIENCE, async { while asking.join_next().await.is_some() {} }).await;
        asking.detach_all();
        let unchanged = tools
            .iter()
            .filter(|(witness, _)| !witness.as_ref().is_some_and(|w| self.has_changed(w)));
        Ok(unchanged.map(|(_, tool)| tool.manifest().clone()).collect())
    }

    /// Differs from its last value when the list may have changed. It costs far less than a list.
    pub(crate) fn state(&self) -> (u64, Vec<Option<Digest>>) {
        (self.gate.keeper().poll(), self.pool.listings())
    }

    /// The server that takes the tool's calls if it is running, or else one with no reach into the scope.
    fn witness(&self, tool: &Clearance) -> Option<Witness> {
        let for_calls = Site::of(tool)?;
        if self.pool.running(&for_calls).is_some() {
            return Some(Witness { site: for_calls, clearance: tool.clone(), is_curtailed: false });
        }
        let clearance = tool.for_listing();
        let site = Site::of(&clearance)?;
        Some(Witness { is_curtailed: site != for_calls, site, clearance })
    }

    /// A server may well not start without its reach. Its tools are then checked when called.
    async fn refresh(self: Arc<Self>, clearance: Clearance, is_curtailed: bool, servers: Servers) {
        let running = || self.pool.running(&Site::of(&clearance)?);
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
        let listing = self.pool.running(&witness.site).and_then(|server| server.known_listing());
        let pinned = manifest.run.as_ref().and_then(|run| run.upstream()).map(|up| up.definition);
        match listing.map(|listing| listing.served(manifest)) {
            Some(Served::Definition(found)) => Some(found) != pinned,
            // A server that fetches its tools has none without the network.
            Some(Served::Missing) => !(witness.is_curtailed && manifest.uses_network()),
            Some(Served::NotAsked) | None => false,
        }
    }
}
