//! Ed25519 public keys, and the one place where a signature is checked.

use ed25519_dalek::{
    Signature, VerifyingKey,
    pkcs8::{
        EncodePublicKey,
        spki::der::pem::{self, LineEnding},
    },
};

use crate::base::Digest;

/// DER has one spelling of an Ed25519 key: this, from RFC 8410, and then its 32 bytes.
const SPKI_START: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

/// An Ed25519 public key that is safe to trust: on the curve, and not of small order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

/// Why a file is no usable public key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The file holds a private key.
    #[error("holds a private key; move it out of the project and use its public half (NAME.pub)")]
    Private,
    /// The file is not one Ed25519 public key.
    #[error(
        "is not one Ed25519 public key; expected a \"BEGIN PUBLIC KEY\" block or an \"ssh-ed25519\" line"
    )]
    Malformed,
    /// The key's block has other text after it.
    #[error(
        "has more text after its key, as `openssl -text` writes; keep only the lines from BEGIN to END"
    )]
    TextAfter,
    /// The key has small order.
    #[error("is a small-order key, for which anyone can forge signatures; remove it")]
    SmallOrder,
}

impl PublicKey {
    /// Reads a key file: SPKI PEM, or an OpenSSH `ssh-ed25519` line.
    pub fn parse(file: &[u8]) -> Result<Self, KeyError> {
        if holds_private_key(file) {
            return Err(KeyError::Private);
        }
        let text = str::from_utf8(file).map_err(|_| KeyError::Malformed)?;
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.split_once("-----END PUBLIC KEY-----").is_some_and(|(_, rest)| is_prose(rest)) {
            return Err(KeyError::TextAfter);
        }
        let raw = if text.starts_with("ssh-") && text.lines().count() == 1 {
            let key = ssh_key::PublicKey::from_openssh(text).ok();
            key.and_then(|key| key.key_data().ed25519().map(|raw| raw.0))
        } else {
            let block =
                pem::decode_vec(text.as_bytes()).ok().filter(|(label, _)| *label == "PUBLIC KEY");
            block.and_then(|(_, der)| der.strip_prefix(SPKI_START)?.try_into().ok())
        };
        Self::from_bytes(&raw.ok_or(KeyError::Malformed)?)
    }

    /// Takes the raw 32 bytes.
    pub fn from_bytes(raw: &[u8; 32]) -> Result<Self, KeyError> {
        let key = VerifyingKey::from_bytes(raw).map_err(|_| KeyError::Malformed)?;
        if key.is_weak() {
            return Err(KeyError::SmallOrder);
        }
        Ok(Self(key))
    }

    /// The raw 32 bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }

    /// The signer id: SHA-256 over the raw key.
    pub fn id(&self) -> Digest {
        Digest::of_bytes(self.as_bytes())
    }

    /// The key as SPKI PEM.
    pub fn to_pem(&self) -> String {
        #[expect(clippy::expect_used, reason = "32 bytes always fit their fixed DER frame")]
        self.0.to_public_key_pem(LineEnding::LF).expect("every key has a PEM form")
    }

    pub(crate) fn signed(&self, message: &[u8], signature: &[u8; 64]) -> bool {
        self.0.verify_strict(message, &Signature::from_bytes(signature)).is_ok()
    }
}

/// A second key is another fault than a printout of the first.
fn is_prose(text: &str) -> bool {
    !text.is_empty() && !text.contains("-----BEGIN") && !text.contains("ssh-")
}

/// PKCS#8, encrypted PKCS#8, OpenSSH and the older OpenSSL forms all end their label this way.
pub(crate) fn holds_private_key(file: &[u8]) -> bool {
    String::from_utf8_lossy(file).contains("PRIVATE KEY-----")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hex<const N: usize>(digits: &str) -> [u8; N] {
        base16ct::lower::decode_vec(digits).unwrap().try_into().unwrap()
    }

    #[test]
    fn rfc_8032_section_7_1_vectors_verify_and_fail_on_another_message() {
        for (key, message, signature) in [
            (
                "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a",
                &[][..],
                "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e065224901555fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b",
            ),
            (
                "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c",
                &[0x72],
                "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00",
            ),
            (
                "fc51cd8e6218a1a38da47ed00230f0580816ed13ba3303ac5deb911548908025",
                &[0xaf, 0x82],
                "6291d657deec24024827e69c3abe01a30ce548a284743a445e3680d7db5ac3ac18ff9b538d16f290ae67f760984dc6594a7c15e9716ed28dc027beceea1ec40a",
            ),
        ] {
            let key = PublicKey::from_bytes(&hex(key)).unwrap();
            assert!(key.signed(message, &hex(signature)));
            assert!(!key.signed(b"another message", &hex(signature)));
        }
    }

    #[test]
    fn a_key_reads_the_same_in_every_form() {
        let raw = hex("d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a");
        let key = PublicKey::from_bytes(&raw).unwrap();
        let windows = format!("\u{feff}{}\r\n", key.to_pem().replace('\n', "\r\n"));
        let ssh = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINdamAGCsQq31Uv+08lkBzoO4XLz2qYjJa8CGmj3B1Ea laptop\n";
        for file in [&key.to_pem(), &windows, ssh] {
            assert_eq!(PublicKey::parse(file.as_bytes()).as_ref(), Ok(&key));
        }
        assert_eq!(PublicKey::parse(ssh.repeat(2).as_bytes()), Err(KeyError::Malformed));
    }

    #[test]
    fn a_small_order_key_is_refused() {
        let mut identity = [0; 32];
        identity[0] = 1;
        assert_eq!(PublicKey::from_bytes(&identity), Err(KeyError::SmallOrder));
    }
}
