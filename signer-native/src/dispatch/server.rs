//! A running, confined upstream server, and the definitions that it serves.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::Value;
use tokio::sync::Mutex;
use toolstamp_verifier::{
    Digest,
    documents::manifest::{Manifest, definition_digest},
    gate::{Clearance, Served},
};

use super::Gatehouse;
use crate::{confine::Process, mcp::Session};

/// How long a server is taken at its word that it would have announced a change.
const LISTING_LIFE: Duration = Duration::from_secs(1);

/// Its process ends when the last call lets go of it.
pub(super) struct RunningServer {
    pub(super) session: Session,
    pub(super) process: Process,
    listing: Mutex<Option<Arc<Listing>>>,
    retired: AtomicBool,
}

/// What a server listed at one moment.
pub(super) struct Listing {
    tools: HashMap<String, Vec<(Digest, Value)>>,
    /// Stands for all of the definitions.
    pub(super) digest: Digest,
    asked: Instant,
    list_changes: Option<u64>,
}

impl RunningServer {
    pub(super) async fn start(gate: &Gatehouse, clearance: &Clearance) -> Result<Self> {
        let start = || async { Process::start(&*gate.start(clearance).await?, gate.root()).await };
        let (session, process) = Session::open(start).await?;
        Ok(Self { session, process, listing: Mutex::new(None), retired: AtomicBool::new(false) })
    }

    /// A server that does not announce changes is asked every time, though calls that wait
    /// together share an answer.
    pub(super) async fn listing(&self) -> Result<Arc<Listing>> {
        let wanted = Instant::now();
        let mut known = self.listing.lock().await;
        let list_changes = self.session.list_changes();
        let is_current = |listing: &&Arc<Listing>| {
            let unannounced = list_changes.is_some() && list_changes == listing.list_changes;
            listing.asked >= wanted || (unannounced && listing.asked.elapsed() < LISTING_LIFE)
        };
        if let Some(listing) = known.as_ref().filter(is_current) {
            return Ok(listing.clone());
        }
        let (asked, mut tools) = (Instant::now(), HashMap::<_, Vec<_>>::new());
        let mut all = String::new();
        for tool in self.session.tools().await.inspect_err(|_| self.retire())? {
            if let Some(name) = tool.get("name").and_then(Value::as_str) {
                let digest = definition_digest(&tool);
                all += &digest.hex();
                tools.entry(name.to_owned()).or_default().push((digest, tool));
            }
        }
        let digest = Digest::of_bytes(all.as_bytes());
        Ok(known.insert(Arc::new(Listing { tools, digest, asked, list_changes })).clone())
    }

    /// The latest listing, unless the server has announced a change since.
    pub(super) fn known_listing(&self) -> Option<Arc<Listing>> {
        let known = self.listing.try_lock().ok()?.clone();
        known.filter(|listing| listing.list_changes == self.session.list_changes())
    }

    /// Has the next call start another process.
    pub(super) fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.retired.load(Ordering::Relaxed) && !self.session.is_closed()
    }
}

impl Listing {
    pub(super) fn served(&self, manifest: &Manifest) -> Served {
        self.find(manifest).map_or(Served::Missing, |(digest, _)| Served::Definition(*digest))
    }

    /// Of several definitions under one name, one that differs from the pin comes first.
    pub(super) fn find(&self, manifest: &Manifest) -> Option<&(Digest, Value)> {
        let pinned = manifest.run.as_ref()?.upstream()?;
        self.tools.get(&pinned.tool)?.iter().max_by_key(|(digest, _)| *digest != pinned.definition)
    }
}
