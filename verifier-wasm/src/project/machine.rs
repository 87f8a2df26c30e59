//! Answers a gate's questions from the store.

use std::{cell::RefCell, collections::BTreeMap};

use super::{
    Fault, Layout, Store, approvals, loader::Loader, stamps::Stamps, store::read_document,
    survey::Survey,
};
use crate::{
    base::Digest,
    gate::{Host, Served},
};

/// What is costly to find out, kept for as long as the files' stamps hold.
#[derive(Default)]
pub(super) struct Memory {
    digests: BTreeMap<String, (Stamps, Digest)>,
    survey: Survey,
}

pub(super) struct Machine<'a> {
    pub(super) store: &'a dyn Store,
    pub(super) layout: &'a Layout,
    pub(super) loader: &'a Loader,
    pub(super) memory: &'a RefCell<Memory>,
    pub(super) served: Served,
    /// The approval that came with the call.
    pub(super) approval: Option<&'a [u8]>,
}

impl Memory {
    /// Forgets the digest of each file that may have changed, and says whether there was one.
    pub(super) fn forget_changed(&mut self, store: &dyn Store) -> bool {
        let known = self.digests.len();
        self.digests.retain(|_, (stamps, _)| stamps.hold(store));
        self.digests.len() < known
    }
}

impl Host for Machine<'_> {
    fn read_link(&self, path: &str) -> Result<Option<String>, String> {
        self.store.read_link(path).map_err(|fault| fault.to_string())
    }

    fn file_digest(&self, path: &str) -> Result<Digest, String> {
        let digests = &mut self.memory.borrow_mut().digests;
        if let Some((_, digest)) = digests.get(path).filter(|(stamps, _)| stamps.hold(self.store)) {
            return Ok(*digest);
        }
        let mut stamps = Stamps::default();
        let digest = stamps.take(self.store, path).and_then(|_| self.store.digest(path));
        let digest = digest.map_err(|fault| fault.to_string())?;
        digests.insert(path.into(), (stamps, digest));
        Ok(digest)
    }

    fn code(&self) -> Vec<String> {
        let (names, generation) = (self.loader.names().unwrap_or_default(), self.loader.generation);
        self.memory.borrow_mut().survey.paths(self.store, self.layout, names, generation)
    }

    fn served(&self) -> Served {
        self.served
    }

    fn approval(&self, id: &str) -> Option<Vec<u8>> {
        let filed = || read_document(self.store, &approvals::approval(self.layout, id)).ok();
        self.approval.map(<[u8]>::to_vec).or_else(filed)
    }

    fn approval_used(&self, nonce: &str) -> bool {
        let marker = approvals::marker(self.layout, nonce);
        self.store.stat(&marker) != Err(Fault::Absent) || self.store.read_link(&marker) != Ok(None)
    }

    fn can_confine(&self) -> bool {
        self.store.can_confine()
    }
}
