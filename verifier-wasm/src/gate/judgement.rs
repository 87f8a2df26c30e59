//! What a gate hands back. Nothing outside this crate can make one of these.

use std::sync::Arc;

use serde_json::Value;

use super::{Reach, Stored};
use crate::{
    base::text::visible,
    documents::{
        Decision, Reason,
        approval::ApprovalRequest,
        manifest::Manifest,
        record::{DecisionRecord, Record},
    },
};

/// A decision that has yet to be recorded.
#[derive(Debug)]
pub struct Judgement {
    pub(super) decision: Decision,
    pub(super) record: DecisionRecord,
    pub(super) documents: Vec<Stored>,
    pub(super) request: Option<ApprovalRequest>,
    pub(super) permit: Option<Permit>,
}

impl Judgement {
    /// The decision.
    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// Its record, which must be on disk before the tool starts.
    pub fn record(&self) -> Record {
        Record::Decision(self.record.clone().into())
    }

    /// The documents that the record names, which must be on disk before it is.
    pub fn documents(&self) -> &[Stored] {
        &self.documents
    }

    /// What a person would have to approve.
    pub fn approval_request(&self) -> Option<&ApprovalRequest> {
        self.request.as_ref()
    }

    /// The nonce that the host must claim, so that no other call spends the same approval.
    pub fn approval_nonce(&self) -> Option<&str> {
        self.record.approval.as_ref().map(|approval| approval.nonce.as_str())
    }

    /// The decision that stands instead when this one cannot be recorded.
    pub fn unrecorded(&self, cause: &str) -> Decision {
        let detail = format!(
            "the call cannot be recorded, so it does not run: {}; make .toolstamp/ writable, or free some space",
            visible(cause)
        );
        Decision::new(Reason::AuditUnavailable, self.decision.provenance, detail)
    }

    /// The permit, if the call is allowed.
    pub fn permit(&self) -> Option<&Permit> {
        self.permit.as_ref()
    }

    /// The same, to keep.
    pub fn into_permit(self) -> Option<Permit> {
        self.permit
    }
}

/// A verified tool whose program may be started.
#[derive(Debug, Clone, PartialEq)]
pub struct Clearance {
    pub(super) manifest: Arc<Manifest>,
    pub(super) reach: Reach,
}

impl Clearance {
    /// The manifest that was verified.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// What its process may do.
    pub fn reach(&self) -> &Reach {
        &self.reach
    }
}

/// An allowed call.
#[derive(Debug)]
pub struct Permit {
    pub(super) clearance: Clearance,
    pub(super) arguments: Value,
    pub(super) resolved: Value,
    pub(super) command: Option<Vec<String>>,
}

impl Permit {
    /// The tool.
    pub fn clearance(&self) -> &Clearance {
        &self.clearance
    }

    /// The arguments that were judged.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    /// The same, with each path target replaced by the absolute path that it was judged as.
    pub fn resolved(&self) -> &Value {
        &self.resolved
    }

    /// `run.command` with the arguments put in.
    pub fn command(&self) -> Option<&[String]> {
        self.command.as_deref()
    }
}
