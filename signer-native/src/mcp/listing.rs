//! The tools that a gateway offers, in their manifests' words.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::Result;
use rmcp::model::Tool;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::{task::JoinSet, time::timeout};
use toolstamp_verifier::{
    gate::{Clearance, Served},
    manifest::Manifest,
};

use super::{Dispatcher, dispatch::upstream_of, upstream::Upstream};
use crate::{exec::Launch, terminal};

/// How long a list waits for the servers. A slower one's tools are listed, and checked when called.
const PATIENCE: Duration = Duration::from_secs(3);

/// Whether a list may start the servers that are not running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Servers {
    Start,
    AsTheyAre,
}

impl Dispatcher {
    /// Every tool that the agent may call and that the binary can run, less those known to have
    /// changed upstream.
    pub(super) async fn list(self: &Arc<Self>, agent: &str, servers: Servers) -> Result<Vec<Tool>> {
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
        Ok(unchanged.map(|clearance| described(clearance.manifest())).collect())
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

fn is_outdated(upstream: &Upstream) -> bool {
    upstream.known_listing().is_none()
}

fn described(manifest: &Manifest) -> Tool {
    // Clients refuse the whole list over one schema that does not say it is of an object.
    let mut schema = manifest.input_schema.as_object().cloned().unwrap_or_default();
    schema.insert("type".into(), json!("object"));
    let mut tool = Tool::new(manifest.name.clone(), manifest.description.clone(), schema);
    tool.title.clone_from(&manifest.title);
    tool.output_schema =
        manifest.output_schema.as_ref().and_then(Value::as_object).cloned().map(Arc::new);
    let annotations = |members: &Map<_, _>| Deserialize::deserialize(members).ok();
    tool.annotations = manifest.annotations.as_ref().and_then(annotations);
    tool
}
