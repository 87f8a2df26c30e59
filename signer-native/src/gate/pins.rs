//! Spares a gateway from hashing a large program for every call.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use toolstamp_verifier::Digest;

use super::{lock, stamps::Stamps};
use crate::store::files;

#[derive(Default)]
pub(super) struct PinCache(Mutex<HashMap<PathBuf, (Stamps, Digest)>>);

impl PinCache {
    pub(super) fn digest(&self, path: &Path) -> io::Result<Digest> {
        let mut known = lock(&self.0);
        if let Some((_, digest)) = known.get(path).filter(|(stamps, _)| stamps.hold()) {
            return Ok(*digest);
        }
        let (stamps, digest) = (Stamps::take([path.into()]), files::digest(path)?);
        known.insert(path.into(), (stamps, digest));
        Ok(digest)
    }
}
