//! The upstream servers of one gateway: one process for each distinct launch, started on demand.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Result, anyhow};
use tokio::sync::watch;

use super::server::RunningServer;
use crate::{confine::Launch, store::lock};

/// `None` while the server starts. All who wait for it get the same answer.
type Slot = watch::Receiver<Option<Result<Arc<RunningServer>, String>>>;

pub(super) struct Pool {
    root: PathBuf,
    slots: Mutex<HashMap<Launch, Slot>>,
}

impl Pool {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, slots: Mutex::default() }
    }

    /// The running server, or a new one if it has failed. The start goes on if the caller gives up.
    pub(super) async fn get(&self, launch: &Launch) -> Result<Arc<RunningServer>> {
        let mut slot = self.slot(launch);
        let started = slot.wait_for(Option::is_some).await?.clone();
        started.unwrap_or(Err(String::new())).map_err(|cause| anyhow!(cause))
    }

    /// The server, if it is running.
    pub(super) fn running(&self, launch: &Launch) -> Option<Arc<RunningServer>> {
        let started = lock(&self.slots).get(launch)?.borrow().clone();
        started?.ok().filter(|upstream| upstream.is_usable())
    }

    /// Lets go of the servers that have failed, or that no tool needs any more.
    pub(super) fn keep(&self, needed: &HashSet<Launch>) {
        lock(&self.slots).retain(|launch, slot| needed.contains(launch) && is_usable(slot));
    }

    /// Ends every server that no call is using, and waits until they are gone.
    pub(super) async fn close(&self) {
        let slots = std::mem::take(&mut *lock(&self.slots));
        let running: Vec<_> =
            slots.into_values().filter_map(|s| s.borrow().clone()?.ok()).collect();
        let ends = running.into_iter().filter_map(Arc::into_inner).map(|up| up.process.end());
        ends.collect::<tokio::task::JoinSet<_>>().join_all().await;
    }

    fn slot(&self, launch: &Launch) -> Slot {
        let mut slots = lock(&self.slots);
        if let Some(slot) = slots.get(launch).filter(|slot| is_usable(slot)) {
            return slot.clone();
        }
        let (result, slot) = watch::channel(None);
        slots.insert(launch.clone(), slot.clone());
        let (launch, root) = (launch.clone(), self.root.clone());
        tokio::spawn(async move {
            let started = RunningServer::start(&launch, &root).await;
            result.send(Some(started.map(Arc::new).map_err(|error| format!("{error:#}"))))
        });
        slot
    }
}

fn is_usable(slot: &Slot) -> bool {
    slot.borrow().as_ref().is_none_or(|started| started.as_ref().is_ok_and(|up| up.is_usable()))
}
