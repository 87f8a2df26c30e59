//! Says why a private key cannot be used, without repeating any of it.

use anyhow::{Result, bail};
use base64ct::{Base64, Encoding};
use pkcs8::{
    EncryptedPrivateKeyInfoRef, ObjectIdentifier, PrivateKeyInfoRef, pkcs5::pbes2::Pbkdf2Prf,
};

const DAMAGED: &str = "the key is damaged or cut short, or has lost its line breaks; copy it again";

/// 3DES as PBES2 names it, and as PKCS#12 does.
const TRIPLE_DES: [ObjectIdentifier; 2] = [
    ObjectIdentifier::new_unwrap("1.2.840.113549.3.7"),
    ObjectIdentifier::new_unwrap("1.2.840.113549.1.12.1.3"),
];
const KINDS: [(&str, ObjectIdentifier); 4] = [
    ("RSA", ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1")),
    ("EC", ObjectIdentifier::new_unwrap("1.2.840.10045.2.1")),
    ("X25519", ObjectIdentifier::new_unwrap("1.3.101.110")),
    ("Ed448", ObjectIdentifier::new_unwrap("1.3.101.113")),
];

/// For text that is not one PEM block.
pub(super) fn text(text: &str) -> String {
    let after = text.split_once("-----END ").and_then(|(_, end)| end.split_once("-----"));
    if let Some(kind) = kind_in_label(text).or_else(|| kind_in_openssh(text)) {
        other_kind(kind)
    } else if after.is_some_and(|(_, rest)| !rest.is_empty()) {
        "there is more text after the key, as `openssl -text` writes; keep only the lines from BEGIN to END".into()
    } else {
        DAMAGED.into()
    }
}

/// For a block that holds no Ed25519 key.
pub(super) fn content(label: &str, der: &[u8]) -> String {
    let algorithm = PrivateKeyInfoRef::try_from(der).ok().map(|key| key.algorithm.oid);
    let named = KINDS.iter().find(|(_, oid)| Some(*oid) == algorithm).map(|(name, _)| *name);
    match (named.or(kind_in_label(label)), algorithm) {
        (Some(kind), _) => other_kind(kind),
        (None, Some(oid)) if oid != ed25519_dalek::pkcs8::ALGORITHM_OID => {
            other_kind(&oid.to_string())
        }
        _ => DAMAGED.into(),
    }
}

pub(super) fn other_kind(kind: &str) -> String {
    format!("it is not an Ed25519 key: its kind is {kind}; make one with `toolstamp keygen`")
}

/// Refuses a lock that no passphrase would open, before one is asked for.
pub(super) fn check_lock(der: &[u8]) -> Result<EncryptedPrivateKeyInfoRef<'_>> {
    let names = |oid: &ObjectIdentifier| {
        der.windows(oid.as_bytes().len()).any(|part| part == oid.as_bytes())
    };
    let locked = EncryptedPrivateKeyInfoRef::try_from(der).ok();
    let scheme = locked.as_ref().and_then(|locked| locked.encryption_algorithm.pbes2());
    let hash = scheme.map(|scheme| scheme.kdf.pbkdf2().map(|kdf| kdf.prf));
    let lock = match (locked, hash) {
        (_, Some(Some(Pbkdf2Prf::HmacWithSha1))) => "a key derived by SHA-1",
        (Some(locked), Some(_)) => return Ok(locked),
        _ if TRIPLE_DES.iter().any(names) => "3DES",
        _ => "a cipher other than AES",
    };
    bail!(
        "it is encrypted with {lock}, which is not supported; convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc -in OLD.key -out NEW.key`"
    )
}

/// The older forms name their kind in the BEGIN line.
fn kind_in_label(text: &str) -> Option<&'static str> {
    ["RSA", "EC", "DSA"].into_iter().find(|kind| text.contains(&format!("{kind} PRIVATE KEY")))
}

/// OpenSSH's form starts with the public key, which names its kind. Only that much is decoded.
fn kind_in_openssh(text: &str) -> Option<&'static str> {
    let body = text.strip_prefix("-----BEGIN OPENSSH PRIVATE KEY-----")?;
    let start: String = body.chars().filter(|c| !c.is_whitespace()).take(140).collect();
    let start = String::from_utf8_lossy(&Base64::decode_vec(&start).ok()?).into_owned();
    ["sk-ecdsa", "ecdsa", "ssh-dss"].into_iter().find(|kind| start.contains(kind))
}
