//! Finds a chain again from a later process, for an outcome that must follow its decision.

use serde::{Deserialize, Serialize};

use super::{Chain, Store};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::project) struct Bookmark {
    path: String,
    identity: (u64, u64),
}

impl Chain {
    pub(in crate::project) fn bookmark(&self) -> Bookmark {
        Bookmark { path: self.path.clone(), identity: self.identity }
    }
}

impl Bookmark {
    /// `None` while another writer has the chain.
    pub(in crate::project) fn take(
        &self,
        store: &dyn Store,
        folder: &str,
    ) -> Result<Option<Chain>, String> {
        let lost = || format!("{} is gone, or cannot be extended", self.path);
        let number = self.path.strip_suffix(".jsonl").and_then(|stem| stem.rsplit_once('-'));
        let number = number.and_then(|(_, number)| number.parse().ok());
        let is_there = store.stat(&self.path).is_ok_and(|stat| stat.identity == self.identity);
        let taken = store.take_chain(folder, number.filter(|_| is_there).ok_or_else(lost)?);
        let Some((file, path)) = taken.map_err(|fault| fault.at("open", &self.path))? else {
            return Ok(None);
        };
        match Chain::resume(store, file, &path, folder) {
            Ok(Some(chain)) if chain.identity == self.identity => Ok(Some(chain)),
            _ => {
                store.close(file);
                Err(lost())
            }
        }
    }
}
