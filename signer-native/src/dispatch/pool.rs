//! The upstream servers of one person: one for each distinct key, started on demand.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, anyhow};
use tokio::sync::watch;

use toolstamp_verifier::{Digest, gate::Clearance};

use super::{Driver, server::RunningServer, server_key::ServerKey};
use crate::store::lock;

/// `None` while the server starts. All who wait for it get the same answer.
type Slot = watch::Receiver<Option<Result<Arc<RunningServer>, String>>>;

pub(super) struct Pool {
    gate: Arc<Driver>,
    pub(super) person: Option<String>,
    slots: Mutex<HashMap<ServerKey, Slot>>,
}

impl Pool {
    pub(super) fn new(gate: Arc<Driver>, person: Option<String>) -> Self {
        Self { gate, person, slots: Mutex::default() }
    }

    /// The running server, or a new one if it has failed. The start goes on if the caller gives up.
    pub(super) async fn get(&self, clearance: &Clearance) -> Result<Arc<RunningServer>> {
        let server_key = ServerKey::of(clearance).context("the tool has no server")?;
        let mut slot = self.slot(server_key, clearance);
        let started = slot.wait_for(Option::is_some).await?.clone();
        started.unwrap_or(Err(String::new())).map_err(|cause| anyhow!(cause))
    }

    /// The server, if it is running.
    pub(super) fn running(&self, server_key: &ServerKey) -> Option<Arc<RunningServer>> {
        let started = lock(&self.slots).get(server_key)?.borrow().clone();
        started?.ok().filter(|upstream| upstream.is_usable())
    }

    /// What each running server is known to list, in a form that is quick to compare.
    pub(super) fn listings(&self) -> Vec<Option<Digest>> {
        let slots = lock(&self.slots);
        let running = slots.values().filter_map(|slot| slot.borrow().clone()?.ok());
        let usable = running.filter(|server| server.is_usable());
        let mut digests: Vec<_> =
            usable.map(|server| Some(server.known_listing()?.digest)).collect();
        digests.sort();
        digests
    }

    /// Lets go of the servers that have failed, or that no tool needs any more.
    pub(super) fn keep(&self, needed: &HashSet<ServerKey>) {
        lock(&self.slots).retain(|server_key, slot| needed.contains(server_key) && is_usable(slot));
    }

    /// Ends every server that no call is using, and waits until they are gone.
    pub(super) async fn close(&self) {
        let slots = std::mem::take(&mut *lock(&self.slots));
        let running: Vec<_> =
            slots.into_values().filter_map(|s| s.borrow().clone()?.ok()).collect();
        let ends = running.into_iter().filter_map(Arc::into_inner).map(|mut up| up.end());
        ends.collect::<tokio::task::JoinSet<_>>().join_all().await;
    }

    fn slot(&self, server_key: ServerKey, clearance: &Clearance) -> Slot {
        let mut slots = lock(&self.slots);
        if let Some(slot) = slots.get(&server_key).filter(|slot| is_usable(slot)) {
            return slot.clone();
        }
        let (result, slot) = watch::channel(None);
        slots.insert(server_key, slot.clone());
        let (gate, clearance) = (self.gate.clone(), clearance.clone());
        let person = self.person.clone();
        tokio::spawn(async move {
            let started = RunningServer::start(&gate, &clearance, person.as_deref()).await;
            result.send(Some(started.map(Arc::new).map_err(|error| format!("{error:#}"))))
        });
        slot
    }
}

fn is_usable(slot: &Slot) -> bool {
    slot.borrow().as_ref().is_none_or(|started| started.as_ref().is_ok_and(|up| up.is_usable()))
}
