//! Who signed a document, and whether it has changed since.

use std::str::FromStr;

use base64ct::{Base64, Encoding};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    base::{Digest, Time, json},
    signed::TrustStore,
};

/// The closed set of answers to "is this document authentic?".
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
pub enum Provenance {
    /// It carries no signature.
    Unsigned,
    /// It is unreadable, its signature is malformed, or it changed after signing.
    SignatureInvalid,
    /// Its signer is not in the trust store.
    UnknownSigner,
    /// A trusted key signed exactly this content.
    ProvenanceValid,
}

display_as_serialized!(Provenance);

/// The result of verifying one document.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Verification {
    /// The verdict.
    pub code: Provenance,
    /// The cause, in words. Its wording may change.
    pub detail: String,
    /// The signer that the document names. Only a claim unless the code is `PROVENANCE_VALID`.
    pub signer: Option<Digest>,
    /// When the document says it was signed. Likewise a claim.
    pub signed_at: Option<Time>,
}

/// A document that a trusted key signed. Only [`TrustStore::open`] makes one.
#[derive(Debug, Clone)]
pub struct Verified {
    content: Value,
    signer: Digest,
    signed_at: Time,
}

impl Verified {
    /// The signed object: everything but `signature`.
    pub fn content(&self) -> &Value {
        &self.content
    }

    /// The id of the key that signed it.
    pub fn signer(&self) -> Digest {
        self.signer
    }

    /// When the signer says it was signed.
    pub fn signed_at(&self) -> Time {
        self.signed_at
    }
}

/// What a signature covers: the RFC 8785 text of the object without its `signature` member.
pub fn signed_bytes(document: &Map<String, Value>) -> String {
    let mut content = document.clone();
    content.remove("signature");
    json::canonical(&content.into())
}

impl TrustStore {
    /// Gives a document exactly one code.
    pub fn verify(&self, bytes: &[u8]) -> Verification {
        match self.open(bytes) {
            Ok(document) => Verification {
                code: Provenance::ProvenanceValid,
                detail: "signed by a trusted key and unchanged since".into(),
                signer: Some(document.signer),
                signed_at: Some(document.signed_at),
            },
            Err(refusal) => refusal,
        }
    }

    /// Gives a document's content only if its code is `PROVENANCE_VALID`.
    pub fn open(&self, bytes: &[u8]) -> Result<Verified, Verification> {
        self.open_read(json::read(bytes))
    }

    pub(crate) fn open_read(
        &self,
        read: Result<Value, json::ReadError>,
    ) -> Result<Verified, Verification> {
        let mut content = read.map_err(|error| invalid(error.to_string()))?;
        let signature = take_signature(&mut content)?;
        let signer: Digest = member(&content, "signer")?;
        let signed_at: Time = member(&content, "signed_at")?;
        let refuse = |code, detail| Verification {
            code,
            detail,
            signer: Some(signer),
            signed_at: Some(signed_at),
        };
        let Some(key) = self.get(&signer) else {
            let detail = format!(
                "its signer {signer} is not trusted; trust that key, or review the document and sign it with a trusted one"
            );
            return Err(refuse(Provenance::UnknownSigner, detail));
        };
        if !key.signed(json::canonical(&content).as_bytes(), &signature) {
            let detail = "it changed after it was signed; restore it, or review the change and sign it again";
            return Err(refuse(Provenance::SignatureInvalid, detail.into()));
        }
        Ok(Verified { content, signer, signed_at })
    }
}

fn take_signature(document: &mut Value) -> Result<[u8; 64], Verification> {
    let Some(members) = document.as_object_mut() else {
        return Err(unsigned("it is not a JSON object, and only objects can be signed"));
    };
    let signature =
        members.shift_remove("signature").filter(|value| !value.is_null() && value != "");
    let signature = signature
        .ok_or_else(|| unsigned("it has no signature; review it and run `toolstamp sign`"))?;
    signature.as_str().and_then(|text| Base64::decode_vec(text).ok()?.try_into().ok()).ok_or_else(
        || invalid("/signature: expected 64 bytes in padded base64; sign it again".into()),
    )
}

fn member<T: FromStr<Err = &'static str>>(document: &Value, name: &str) -> Result<T, Verification> {
    let text = document.get(name).and_then(Value::as_str).unwrap_or_default();
    text.parse().map_err(|expected| invalid(format!("/{name}: {expected}; sign it again")))
}

fn unsigned(detail: &str) -> Verification {
    Verification { code: Provenance::Unsigned, ..invalid(detail.into()) }
}

fn invalid(detail: String) -> Verification {
    Verification { code: Provenance::SignatureInvalid, detail, signer: None, signed_at: None }
}
