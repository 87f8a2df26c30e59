//! A seal: a signed statement of each chain's length and head.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    ProblemCode::{SealInvalid, SealMismatch},
    Report, SealReport,
    chain::Chain,
    report::Problems,
    sniff::{mentions, opens_object},
};
use crate::{
    base::{Digest, json},
    documents::Kind,
    signed::{Provenance, TrustStore},
};

const KIND: &str = Kind::Seal.as_str();

/// Whether a file says that it is a seal. A damaged one counts, so that it is not passed over.
pub fn is_seal(bytes: &[u8]) -> bool {
    match json::read(bytes) {
        Ok(document) => Kind::of(&document) == Some(Kind::Seal),
        Err(_) => opens_object(bytes) && mentions(bytes, KIND),
    }
}

/// Why a seal cannot be read, if it cannot.
pub(super) fn problem(bytes: &[u8]) -> Option<String> {
    claims(bytes).err()
}

impl Report {
    /// The unsigned seal of this log. A log that is not intact, or has no record, has none.
    pub fn seal(&self) -> Option<Map<String, Value>> {
        let entries = self.chains.iter().filter_map(|chain| {
            Some((chain.name.clone(), json!({"records": chain.records, "head": chain.head?})))
        });
        let members = [("kind".into(), KIND.into()), ("chains".into(), entries.collect())];
        (self.intact && self.records > 0).then(|| members.into_iter().collect())
    }
}

/// A seal whose signature is yet to be checked.
#[derive(Debug)]
pub(super) struct Seal {
    bytes: Vec<u8>,
    claims: Result<BTreeMap<String, Claim>, String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Claim {
    records: u64,
    head: Digest,
}

impl Seal {
    pub(super) fn read(bytes: &[u8]) -> Self {
        Self { bytes: bytes.to_vec(), claims: claims(bytes) }
    }

    /// The line of this chain whose digest the seal fixes.
    pub(super) fn last_line(&self, chain: &str) -> Option<u64> {
        Some(self.claims.as_ref().ok()?.get(chain)?.records)
    }

    /// Whether some chain has the very line that the seal fixes. Chains have the same names on every
    /// machine, so nothing less shows that a seal was made for this log.
    pub(super) fn fits(&self, chains: &BTreeMap<String, Chain>) -> bool {
        let mut claims = self.claims.iter().flatten();
        claims.any(|(name, claim)| claim.unmet_by(chains.get(name)).is_none())
    }

    /// Compares the log with the seal if one of `keys` signed it, and raises `sealed` for each
    /// chain that extends what the seal fixed. The caller knows which keys are confirmed.
    pub(super) fn check<'a>(
        &'a self,
        keys: &TrustStore,
        chains: &BTreeMap<String, Chain>,
        sealed: &mut BTreeMap<&'a str, u64>,
        problems: &mut Problems,
    ) -> SealReport {
        let found = keys.verify(&self.bytes);
        let (code, signer, signed_at) = (found.code, found.signer, found.signed_at);
        let mut report = SealReport { code, confirmed: false, signer, signed_at, records: 0 };
        let cause = match (&self.claims, code) {
            (Err(cause), _) => cause,
            (_, Provenance::Unsigned) => "it has no signature",
            (_, Provenance::SignatureInvalid) => "it changed after it was signed",
            (_, Provenance::UnknownSigner) => return report,
            (Ok(claims), Provenance::ProvenanceValid) => {
                for (name, claim) in claims {
                    report.records = report.records.saturating_add(claim.records);
                    match claim.unmet_by(chains.get(name)) {
                        Some(detail) => problems.add(SealMismatch, Some(name), None, detail),
                        None => {
                            let most = sealed.entry(name).or_default();
                            *most = claim.records.max(*most);
                        }
                    }
                }
                return report;
            }
        };
        let detail = format!("the seal cannot be used: {cause}; get the original from its maker");
        problems.add(SealInvalid, None, None, detail);
        report
    }
}

fn claims(bytes: &[u8]) -> Result<BTreeMap<String, Claim>, String> {
    if bytes.trim_ascii().is_empty() {
        return Err("the file is empty".into());
    }
    let seal = json::read(bytes).map_err(|error| error.to_string())?;
    let chains = seal.get("chains").filter(|_| seal.get("kind").is_some_and(|kind| kind == KIND));
    let chains = chains.ok_or(format!("it is not a {KIND} document with \"chains\""))?;
    BTreeMap::deserialize(chains).map_err(|error| format!("/chains: {error}"))
}

impl Claim {
    fn unmet_by(&self, chain: Option<&Chain>) -> Option<String> {
        let sealed = self.records;
        let Some(chain) = chain else {
            return Some(format!("the chain is gone; it was sealed up to line {sealed}"));
        };
        match chain.marked(sealed) {
            Some(head) if head == self.head => None,
            Some(_) => Some(format!(
                "line {sealed} is not the one that was sealed: the chain was edited or rewritten at or before it"
            )),
            None => Some(format!(
                "the chain was cut: it ends at line {}, but was sealed up to line {sealed}",
                chain.lines()
            )),
        }
    }
}
