//! Keyed digests, from which nobody without the key can confirm a guess.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::Digest;

/// A secret of 32 bytes, written as hex digits.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DigestKey([u8; 32]);

impl DigestKey {
    /// Names the key in a record, and tells nothing of it.
    pub fn id(&self) -> String {
        base16ct::lower::encode_string(&self.mac(b"id")).chars().take(16).collect()
    }

    /// What a record holds in place of a plain digest.
    pub fn conceal(&self, plain: Digest) -> Digest {
        self.salt(plain).digest(plain)
    }

    /// The key for one value. Whoever is shown the value can be given this too, and learns nothing
    /// about any other.
    pub(crate) fn salt(&self, plain: Digest) -> Self {
        Self(self.mac(plain.to_string().as_bytes()))
    }

    /// The keyed digest of the value that this is the salt of.
    pub(crate) fn digest(&self, plain: Digest) -> Digest {
        self.mac(plain.to_string().as_bytes()).into()
    }

    pub(crate) fn from_hex(text: &str) -> Option<Self> {
        base16ct::lower::decode_vec(text).ok()?.try_into().ok().map(Self)
    }

    pub(crate) fn to_hex(&self) -> String {
        base16ct::lower::encode_string(&self.0)
    }

    /// HMAC pads a short key with zeros to one block. Doing that here leaves no length to refuse.
    fn mac(&self, message: &[u8]) -> [u8; 32] {
        let mut block = [0; 64];
        block.iter_mut().zip(self.0).for_each(|(padded, byte)| *padded = byte);
        Hmac::<Sha256>::new(&block.into()).chain_update(message).finalize().into_bytes().into()
    }
}

impl From<[u8; 32]> for DigestKey {
    fn from(random: [u8; 32]) -> Self {
        Self(random)
    }
}

impl From<DigestKey> for String {
    fn from(key: DigestKey) -> Self {
        key.to_hex()
    }
}

impl TryFrom<String> for DigestKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::from_hex(&text).ok_or("expected 64 lower-case hex digits")
    }
}

impl fmt::Debug for DigestKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DigestKey({})", self.id())
    }
}
