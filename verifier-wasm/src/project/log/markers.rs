//! A chain's lock, for a host that has no file locks.
//!
//! Each such chain has one marker in `.writers/`, named `CHAIN@free` or `CHAIN@PLACE@PID@NONCE`. A
//! gate takes the chain by renaming its marker, which only one can do. A chain that has no marker is
//! never written to again.

use crate::{
    base::Digest,
    project::{FileChange, Handle, Store, StoreError},
};

const PREFIX: &str = "node-";
const FREE: &str = "free";

/// A process that writes chains.
pub trait MarkingWriter: Store {
    /// Its id, and a name for where that id means one process.
    fn process(&self) -> (String, u32);

    /// Whether the process with this id, in the same place, may still be running.
    fn may_run(&self, id: u32) -> bool;

    /// Opens a chain for appending. It is made if it is new, and only then.
    fn open(&self, path: &str, is_new: bool) -> Result<Handle, StoreError>;
}

/// The hold on one chain.
pub struct ChainMarker {
    /// The chain's file.
    pub chain: String,
    path: String,
    /// The chain's size when it was taken.
    size: u64,
}

impl ChainMarker {
    /// Takes a chain that no other writer has, and an old one where it can.
    pub fn take(writer: &impl MarkingWriter, folder: &str) -> Result<(Handle, Self), StoreError> {
        let ((place, id), random) = (writer.process(), Digest::from(writer.random()?).hex());
        let hold = |name: &str, is_new| {
            let chain = format!("{folder}/{name}.jsonl");
            let file = writer.open(&chain, is_new)?;
            let size = writer.stat(&chain).map_or(0, |stat| stat.size);
            Ok((file, chain, size))
        };
        let own = |name: &str| format!("{folder}/.writers/{name}@{place}@{id}@{random:.16}");
        let mut markers = writer.list(&format!("{folder}/.writers")).unwrap_or_default();
        markers.sort();
        for marker in markers {
            let name = match marker.name.split('@').collect::<Vec<_>>()[..] {
                [name, FREE] => name,
                [name, at, id, _]
                    if at == place && id.parse().is_ok_and(|id| !writer.may_run(id)) =>
                {
                    name
                }
                _ => continue,
            };
            let (from, path) = (format!("{folder}/.writers/{}", marker.name), own(name));
            let renamed = writer.change(FileChange::Rename { from: &from, path: &path });
            match renamed.and_then(|()| hold(name, false)) {
                Ok((file, chain, size)) => return Ok((file, Self { chain, path, size })),
                // Another gate came first, or the chain is gone or another user's.
                Err(_) => _ = writer.remove(&path),
            }
        }
        let started: String = writer.now().to_string().chars().take(19).collect();
        let name = format!("{PREFIX}{}-{random:.8}", started.replace(['-', ':'], ""));
        let path = own(&name);
        writer.append_to(&path, b"")?;
        hold(&name, true).map(|(file, chain, size)| (file, Self { chain, path, size }))
    }

    /// A chain that could not be extended, such as a torn one, is not offered again. If this fails,
    /// the next gate starts a new chain.
    pub fn release(self, store: &dyn Store) {
        let free = marker_path(&self.chain, FREE);
        let _ = match store.stat(&self.chain).is_ok_and(|stat| stat.size > self.size) {
            true => store.change(FileChange::Rename { from: &self.path, path: &free }),
            false => store.remove(&self.path),
        };
    }

    /// Makes sure that no such writer takes this chain again. `false` if one has it now, unless that
    /// one `is_abandoned`.
    pub fn retire(store: &dyn Store, chain: &str, is_abandoned: bool) -> bool {
        let any = marker_path(chain, "");
        let (folder, start) = any.rsplit_once('/').unwrap_or_default();
        if !start.starts_with(PREFIX) || store.remove(&marker_path(chain, FREE)).is_ok() {
            return true;
        }
        let markers = store.list(folder).unwrap_or_default();
        let mut held = markers.iter().filter(|marker| marker.name.starts_with(start));
        is_abandoned
            && held.all(|marker| store.remove(&format!("{folder}/{}", marker.name)).is_ok())
    }
}

fn marker_path(chain: &str, holder: &str) -> String {
    let (folder, name) = chain.rsplit_once('/').unwrap_or((".", chain));
    format!("{folder}/.writers/{}@{holder}", name.trim_end_matches(".jsonl"))
}
