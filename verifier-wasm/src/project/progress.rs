//! The states that a call passes through. Only the [`Gatekeeper`](super::Gatekeeper) makes one.

use super::{Chore, chain::Written, log::Hold};
use crate::{
    base::Time,
    documents::{Decision, approval::ApprovalRequest, record::Record},
    gate::{Clearance, Judgement, Permit, Served, Stored},
};

/// A call, as its caller states it.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// The tool's name.
    pub tool: String,
    /// Who calls it.
    pub agent: String,
    /// The arguments, as JSON text.
    pub arguments: Vec<u8>,
    /// An approval that comes with the call, instead of the one that is filed.
    pub approval: Option<Vec<u8>>,
}

/// Where a call stands.
#[derive(Debug)]
pub enum Progress {
    /// It waits for the disk: see [`Gatekeeper::chore`](super::Gatekeeper::chore).
    Disk(Box<Pending>),
    /// It waits for its server: see [`Gatekeeper::listed`](super::Gatekeeper::listed).
    Listing(Box<Inquiry>),
    /// It may not run.
    Refused(Refusal),
    /// It may run.
    Allowed(Box<Ticket>),
}

/// A call that may not run.
#[derive(Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Refusal {
    /// Why.
    #[serde(flatten)]
    pub decision: Decision,
    /// Where the request for a person's approval was left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_request: Option<String>,
}

/// An allowed call, or the start of a server, whose record is on disk. Nothing runs without one.
#[derive(Debug)]
pub struct Ticket {
    pub(super) decision: Decision,
    pub(super) permit: Permit,
    pub(super) hold: Hold,
    pub(super) seq: u64,
    pub(super) issued: Time,
}

/// A call that passes every check, if its server still serves the definition that was reviewed.
#[derive(Debug)]
pub struct Inquiry {
    pub(super) attempt: Attempt,
    pub(super) judgement: Judgement,
    pub(super) clearance: Clearance,
    pub(super) generation: u64,
}

/// A decision on its way to the disk.
#[derive(Debug)]
pub struct Pending {
    /// `None` for the start of a server, which is never decided again.
    pub(super) attempt: Option<Attempt>,
    pub(super) decision: Decision,
    pub(super) permit: Option<Permit>,
    pub(super) request: Option<ApprovalRequest>,
    /// The file that marks the call's approval as spent, and whether this call has created it.
    pub(super) marker: Option<(String, bool)>,
    pub(super) stage: Stage,
}

/// A request, and what has been found out for it.
#[derive(Debug)]
pub(super) struct Attempt {
    pub(super) request: Request,
    /// Whether the host runs the tool's `run`, and so can ask its server.
    pub(super) dispatches: bool,
    /// What a server answered, and the clearance that it was asked under.
    pub(super) served: Option<(Clearance, Served)>,
}

#[derive(Debug)]
pub(super) enum Stage {
    /// The record is not written. Its documents or its claim may have to come first.
    Unwritten { record: Record, documents: Vec<Stored>, doing: Option<Chore> },
    /// It is written, and `covers` is the length that the sync under way will make safe.
    Unsynced { hold: Hold, written: Written, covers: Option<u64> },
    /// It is on disk, and the request for approval is being left at this path.
    Filing(String),
}

impl Ticket {
    /// The decision that was recorded.
    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// What may be done.
    pub fn permit(&self) -> &Permit {
        &self.permit
    }
}

impl Inquiry {
    /// The tool whose server is to be asked, and the reach that the server must have.
    pub fn clearance(&self) -> &Clearance {
        &self.clearance
    }
}
