//! What a gate hands back. Nothing outside this crate can make one.

use super::{Job, Permit, Served, Stored, checks::pins};
use crate::documents::{
    Decision,
    approval::ApprovalRequest,
    record::{DecisionRecord, Record},
};

/// A decision that has yet to be recorded.
#[derive(Debug)]
pub struct Judgement {
    pub(crate) decision: Decision,
    pub(crate) record: DecisionRecord,
    pub(crate) documents: Vec<Stored>,
    pub(crate) request: Option<ApprovalRequest>,
    pub(crate) permit: Option<Permit>,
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

    /// The nonce that must be claimed, so that no other call spends the same approval.
    pub fn approval_nonce(&self) -> Option<&str> {
        self.permit
            .as_ref()
            .and(self.record.approval.as_ref())
            .map(|approval| approval.nonce.as_str())
    }

    /// The permit, if the call is allowed.
    pub fn permit(&self) -> Option<&Permit> {
        self.permit.as_ref()
    }

    /// Completes the check of the pins with a server's answer. If that fails it, the judgement is
    /// void.
    pub(crate) fn confirmed_by(mut self, served: Served) -> Option<Self> {
        let permit = self.permit.as_mut()?;
        let run = permit.clearance.manifest.run.as_ref()?;
        pins::definition(run, served).ok()?;
        if served != Served::NotAsked {
            permit.job = Job::Send(run.upstream()?.tool.clone());
            self.record.checks.pins = self.record.checks.pinned_files.take().or(Some(true));
        }
        Some(self)
    }
}
