//! Tells what a file is, for a host that is handed files of every sort at once.

use serde::Serialize;
use serde_json::Value;

use super::{
    EvidenceReader, document_name, is_chain_name, is_seal, seal,
    sniff::{mentions, opens_object, unmarked},
};
use crate::{
    base::{Digest, is_litter, json},
    documents::Kind,
    signed::{KeyError, PublicKey, TrustStore},
};

/// How gzip, zip, zstd, xz and bzip2 files begin.
const ARCHIVES: [&[u8]; 5] = [b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh"];
const RECORD_KINDS: [&str; 3] = ["decision", "outcome", "start"];

/// What a file is taken for. A damaged file is still of its kind, so that it is not passed over.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
pub enum FileKind {
    /// A whole log.
    Evidence {
        /// The digest of its first record, which stays the same as the log grows.
        origin: Option<Digest>,
    },
    /// One chain of a log.
    Chain {
        /// Likewise.
        origin: Option<Digest>,
    },
    /// Named as a chain is, but with no record. Within an audit folder, it is a broken chain.
    NoChain,
    /// A document that a log keeps under its digest.
    Stored,
    /// A seal.
    Seal {
        /// Why it cannot be read, if it cannot.
        problem: Option<String>,
    },
    /// A public key.
    Key {
        /// Its signer id.
        id: Digest,
        /// The key as SPKI PEM.
        pem: String,
    },
    /// Meant as a key, but not usable as one.
    BadKey {
        /// Why, as the rest of a sentence that starts with the file's name.
        problem: String,
    },
    /// A policy.
    Policy,
    /// A manifest, a scope or any other JSON that is signed or should be.
    Document,
    /// Compressed files, which may hold anything.
    Archive,
    /// None of these.
    Other,
}

impl FileKind {
    /// Judges by a file's path, with `/` between its steps, and its start.
    pub fn of(path: &str, start: &[u8]) -> Self {
        if path.rsplit('/').next().is_some_and(is_litter) {
            return Self::Other;
        }
        let path = path.to_ascii_lowercase();
        let name = path.rsplit('/').next().unwrap_or_default();
        if document_name(name).is_some() {
            return Self::Stored;
        }
        if EvidenceReader::recognizes(start) {
            return Self::Evidence { origin: origin(start) };
        }
        if is_chain_name(name) && (start.is_empty() || holds_record(start)) {
            return Self::Chain { origin: origin(start) };
        }
        let read = json::read(start).ok();
        let is_named_seal = name.strip_suffix(".json").is_some_and(|stem| {
            stem.split(|c: char| !c.is_ascii_alphabetic()).any(|word| word == "seal")
        });
        if is_seal(start) || (is_named_seal && read.is_none()) {
            return Self::Seal { problem: seal::problem(start) };
        }
        match PublicKey::parse(start) {
            Ok(key) => Self::Key { id: key.id(), pem: key.to_pem() },
            Err(error) if is_meant_as_key(name, start, error) => {
                Self::BadKey { problem: error.to_string() }
            }
            Err(_) if is_chain_name(name) => Self::NoChain,
            Err(_) if ARCHIVES.iter().any(|magic| start.starts_with(magic)) => Self::Archive,
            Err(_) => document(&path, start, read.as_ref()),
        }
    }
}

fn holds_record(start: &[u8]) -> bool {
    RECORD_KINDS.iter().any(|kind| mentions(start, &format!("toolstamp/{kind}/v1")))
}

fn origin(start: &[u8]) -> Option<Digest> {
    let first = unmarked(start).split(|byte| *byte == b'\n').find(|line| line.starts_with(b"{"))?;
    Some(Digest::of_bytes(first.trim_ascii_end()))
}

fn is_meant_as_key(name: &str, start: &[u8], error: KeyError) -> bool {
    let text = unmarked(start).trim_ascii_start();
    let opens_as_key = [&b"-----BEGIN"[..], b"ssh-"].iter().any(|word| text.starts_with(word));
    TrustStore::is_key_file(name) || opens_as_key || error == KeyError::SmallOrder
}

/// A file that lies where a gate reads a document is one, whatever has become of its content.
fn document(path: &str, start: &[u8], read: Option<&Value>) -> FileKind {
    let is_of = |kind: Kind| match read {
        Some(document) => Kind::of(document) == Some(kind),
        None => opens_object(start) && mentions(start, kind.as_str()),
    };
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let in_place = match name {
        "scope.json" | "policy.json" | "catalog.json" | "instructions.json" => {
            folder.ends_with(".toolstamp")
        }
        _ => folder.ends_with(".toolstamp/manifests") && name.ends_with(".json"),
    };
    if is_of(Kind::Policy) {
        FileKind::Policy
    } else if in_place
        || [Kind::Manifest, Kind::Scope, Kind::Catalog, Kind::Instructions].into_iter().any(is_of)
        || read.is_some_and(|document| document.get("signature").is_some())
    {
        FileKind::Document
    } else {
        FileKind::Other
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const RECORD: &str = r#"{"kind":"toolstamp/decision/v1"}"#;
    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINdamAGCsQq31Uv+08lkBzoO4XLz2qYjJa8CGmj3B1Ea";

    #[test]
    fn a_file_is_known_by_its_content_and_then_by_its_name() {
        for (path, content, kind) in [
            ("a.txt", "[\"toolstamp/evidence/v1\"]\n", "evidence"),
            ("A.JSONL", RECORD, "chain"),
            ("a.jsonl", &format!("junk\n{RECORD}"), "chain"),
            ("a.jsonl", "", "chain"),
            ("a.jsonl", "{\"note\": 1}", "no_chain"),
            ("a.txt", r#"{"kind": "toolstamp/seal/v1", "chains": {}}"#, "seal"),
            ("a.json", "\u{feff} {\"kind\": \"toolstamp/seal/v1\", \"cha", "seal"),
            ("june-seal.json", "", "seal"),
            ("sealant.json", "", "other"),
            ("viewer.html", "<script>\"toolstamp/seal/v1\" PRIVATE KEY-----</script>", "other"),
            ("a.txt", KEY, "key"),
            ("a.pub", "", "bad_key"),
            ("a.txt", "-----BEGIN PUBLIC KEY-----", "bad_key"),
            ("a.gz", "PK\x03\x04", "archive"),
            ("a", r#"{"kind": "toolstamp/policy/v1",}"#, "policy"),
            ("a", r#"{"kind": "toolstamp/scope/v1"}"#, "document"),
            ("a", r#"{"signature": ""}"#, "document"),
            ("p/.toolstamp/manifests/a.json", "junk", "document"),
            ("p/.toolstamp/manifests/._a.json", "junk", "other"),
            ("p/package.json", "{}", "other"),
        ] {
            assert_eq!(json!(FileKind::of(path, content.as_bytes()))["kind"], kind, "{content}");
        }
    }

    #[test]
    fn a_log_keeps_its_origin_when_it_grows_or_windows_saves_it() {
        let origin = Some(Digest::of_bytes(RECORD.as_bytes()));
        let grown = format!("\u{feff}{RECORD}\r\n{{}}\r\n");
        assert_eq!(FileKind::of("a.jsonl", grown.as_bytes()), FileKind::Chain { origin });
    }
}
