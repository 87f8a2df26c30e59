//! The tools that a gateway offers, in their manifests' words.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{task::JoinSet, time::timeout};
use toolstamp_verifier::{
    documents::manifest::Manifest,
    gate::{Clearance, Served},
};

use super::{Dispatcher, server::RunningServer, upstream_of};
use crate::{confine::Launch, terminal};

/// How long a list waits for the servers. A slower one's tools are listed, and checked when called.
const PATIENCE: Duration = Duration::from_secs(3);

/// Whether a list may start the servers that are not running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Servers {
    Start,
    AsTheyAre,
}

impl Dispatcher {
    /// Every tool that the agent may call and that the binary can run, less those known to have
    /// changed upstream.
    pub(crate) async fn list(
        self: &Arc<Self>,
        agent: &str,
        servers: Servers,
    ) -> Result<Vec<Manifest>> {
        let offers = self.gate.offers(agent)?.into_iter();
        let runnable = offers.filter(|(_, offer)| offer.as_ref().is_ok_and(|m| m.run.is_some()));
        let cleared: Vec<_> =
            runnable.filter_map(|(name, _)| self.gate.clear(&name, agent)).collect();
        let launches: HashSet<_> = cleared.iter().filter_map(Launch::of_server).collect();
        self.pool.keep(&launches);

        let mut asking: JoinSet<_> =
            launches.into_iter().map(|launch| self.clone().refresh(launch, servers)).collect();
        let _ = timeout(PATIENCE, async { while asking.join_next().await.is_some() {} }).await;
        asking.detach_all();
        let unchanged = cleared.iter().filter(|clearance| !self.has_changed(clearance));
        Ok(unchanged.map(|clearance| clearance.manifest().clone()).collect())
    }

    async fn refresh(self: Arc<Self>, launch: Launch, servers: Servers) {
        let upstream = match servers {
            Servers::Start => self.pool.get(&launch).await.map_err(terminal::warning).ok(),
            Servers::AsTheyAre => self.pool.running(&launch).filter(|up| is_outdated(up)),
        };
        if let Some(upstream) = upstream {
            let _ = upstream.listing().await.map_err(terminal::warning);
        }
    }

    fn has_changed(&self, clearance: &Clearance) -> bool {
        let running = Launch::of_server(clearance).and_then(|launch| self.pool.running(&launch));
        let listing = running.and_then(|upstream| upstream.known_listing());
        listing.zip(upstream_of(clearance.manifest())).is_some_and(|(listing, pinned)| {
            listing.served(&pinned.tool, pinned.definition) != Served::Definition(pinned.definition)
        })
    }
}

fn is_outdated(upstream: &RunningServer) -> bool {
    upstream.known_listing().is_none()
}
