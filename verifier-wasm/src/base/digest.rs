//! SHA-256 digests, which name documents, keys, records and pinned files.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use crate::base::json::canonical;

/// Written `sha256:` and 64 lower-case hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS, schemars::JsonSchema), ts(type = "string"))]
#[cfg_attr(feature = "codegen", schemars(extend("pattern" = "^sha256:[0-9a-f]{64}$")))]
pub struct Digest([u8; 32]);

impl Digest {
    /// The digest of raw bytes.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest of a value's RFC 8785 bytes.
    pub fn of_value(value: &Value) -> Self {
        Self::of_bytes(canonical(value).as_bytes())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The hex digits alone, as file names use them.
    pub fn hex(&self) -> String {
        base16ct::lower::encode_string(&self.0)
    }
}

/// For a host that hashes a stream.
impl From<[u8; 32]> for Digest {
    fn from(hash: [u8; 32]) -> Self {
        Self(hash)
    }
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut hash = [0; 32];
        text.strip_prefix("sha256:")
            .filter(|hex| hex.len() == 64 && base16ct::lower::decode(hex, &mut hash).is_ok())
            .ok_or("expected \"sha256:\" and 64 lower-case hex digits")?;
        Ok(Self(hash))
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ABC: &str = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn a_digest_has_exactly_one_spelling() {
        assert_eq!(Digest::of_bytes(b"abc").to_string(), ABC);
        assert_eq!(ABC.parse(), Ok(Digest::of_bytes(b"abc")));
        for other in
            [ABC.replace("ba", "BA"), ABC.replace("15ad", "15"), ABC.replace("sha256:", "")]
        {
            assert!(other.parse::<Digest>().is_err(), "{other}");
        }
    }
}
