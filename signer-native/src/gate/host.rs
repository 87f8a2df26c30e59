//! Answers the verifier's questions about this machine.

use std::{fs, io::ErrorKind, path::Path};

use toolstamp_verifier::{
    Digest,
    gate::{Host, Served},
};

use super::{approvals::Approvals, pins::PinCache};
use crate::confine;

pub(super) struct Machine<'a> {
    pub(super) approvals: &'a Approvals,
    pub(super) pins: &'a PinCache,
    pub(super) served: Served,
    pub(super) approval: Option<&'a [u8]>,
}

impl Host for Machine<'_> {
    fn read_link(&self, path: &str) -> Result<Option<String>, String> {
        use ErrorKind::{InvalidInput, NotADirectory, NotFound};
        match fs::read_link(path) {
            Ok(link) => Ok(Some(link.to_str().ok_or("the link is not UTF-8")?.into())),
            Err(error) if matches!(error.kind(), InvalidInput | NotADirectory | NotFound) => {
                Ok(None)
            }
            Err(error) => Err(error.to_string()),
        }
    }

    fn file_digest(&self, path: &str) -> Result<Digest, String> {
        self.pins.digest(Path::new(path)).map_err(|error| error.to_string())
    }

    fn served(&self) -> Served {
        self.served
    }

    fn approval(&self, id: &str) -> Option<Vec<u8>> {
        self.approval.map(<[u8]>::to_vec).or_else(|| self.approvals.find(id))
    }

    fn approval_used(&self, nonce: &str) -> bool {
        self.approvals.is_spent(nonce)
    }

    fn can_confine(&self) -> bool {
        confine::available()
    }
}
