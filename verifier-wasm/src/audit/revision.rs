//! How the documents of a call differ from the versions that other calls used.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{LoggedCall, documents::StoredDocuments};
use crate::{
    base::{Digest, Time},
    documents::{ChecksRevision, Correction, record::DecisionRecord, was_signed},
    review::{self, Change},
    signed::Provenance,
};

/// A document of a call that does not verify, or that replaced another.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Revision {
    /// Which one.
    pub document: DocumentRole,
    /// Whether the gate accepted its signature, or needed none.
    pub valid: bool,
    /// When the valid version that it is compared with was used: the nearest time before the call,
    /// or else after it. Null if the log holds no such version.
    pub compared_with: Option<Time>,
    /// The differences from that version. Null if there is none, or if this one is not JSON.
    pub changes: Option<Vec<Change>>,
}

/// The part that a document plays in a decision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS))]
pub enum DocumentRole {
    /// The tool's manifest.
    Manifest,
    /// The scope.
    Scope,
    /// The policy.
    Policy,
}

impl DocumentRole {
    fn in_record(self, record: &DecisionRecord) -> Option<Digest> {
        match self {
            Self::Manifest => record.manifest,
            Self::Scope => record.scope,
            Self::Policy => record.policy,
        }
    }
}

/// The revisions of the call at `index` among all calls, oldest first.
pub(super) fn revisions(
    stored: &StoredDocuments,
    calls: &[LoggedCall],
    index: usize,
) -> Vec<Revision> {
    let mut history = History { stored, calls, codes: BTreeMap::new() };
    let roles = [DocumentRole::Manifest, DocumentRole::Scope, DocumentRole::Policy];
    roles.into_iter().filter_map(|role| history.revision(role, index)).collect()
}

struct History<'a> {
    stored: &'a StoredDocuments,
    calls: &'a [LoggedCall],
    /// By trust store and document, so that each signature is checked once.
    codes: BTreeMap<(Digest, Digest), Option<Provenance>>,
}

impl History<'_> {
    fn revision(&mut self, role: DocumentRole, index: usize) -> Option<Revision> {
        let (earlier, later) = self.calls.split_at_checked(index)?;
        let record = &later.first()?.record;
        let (name, valid) = (role.in_record(record)?, self.is_valid(role, record)?);
        // A version that came later says nothing about a valid one.
        let others = earlier.iter().rev().chain(later.iter().filter(|_| !valid));
        let other = others.map(|call| &call.record).find(|other| {
            (role != DocumentRole::Manifest || other.tool == record.tool)
                && (!valid || role.in_record(other) != Some(name))
                && self.is_valid(role, other) == Some(true)
        });
        let old = other.and_then(|other| self.stored.value(&role.in_record(other)?));
        let both = old.zip(self.stored.value(&name));
        (!valid || other.is_some()).then(|| Revision {
            document: role,
            valid,
            compared_with: other.map(|other| other.time),
            changes: both.map(|(old, new)| review::diff(Some(&old), Some(&new))),
        })
    }

    /// `None` if the log lacks the document, or the keys to judge it by.
    fn is_valid(&mut self, role: DocumentRole, record: &DecisionRecord) -> Option<bool> {
        let (trust, name, stored) = (record.trust?, role.in_record(record)?, self.stored);
        let verify = || Some(stored.key_set(&trust)?.verify(stored.bytes(&name)?).code);
        Some(match (*self.codes.entry((trust, name)).or_insert_with(verify))? {
            Provenance::Unsigned => {
                let is_stripped = ChecksRevision::recorded(record.revision)
                    .has(Correction::RemovedSignature)
                    && stored.value(&name).is_some_and(|policy| was_signed(&policy));
                role == DocumentRole::Policy && !record.require_signed_policy && !is_stripped
            }
            code => code == Provenance::ProvenanceValid,
        })
    }
}
