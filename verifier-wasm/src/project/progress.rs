//! The states that a call passes through. Only the [`Gatekeeper`](super::Gatekeeper) makes one.

use super::{Chore, Stat, chain::Written, log::Hold};
use crate::{
    base::{Digest, Time},
    documents::{Decision, approval::ApprovalRequest, record::Record},
    gate::{Clearance, Context, Judgement, Permit, Served, Stored},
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
    /// Its conversation, and the like.
    pub context: Context,
    /// Values that another process has found vouched for, with [`vouched_values`](super::Gatekeeper::vouched_values).
    pub vouched: std::collections::BTreeSet<String>,
    /// Whether the host can put a [`Question`] to the person at the client.
    pub can_ask: bool,
    /// Whether the caller is a coding agent, which the project's instruction files steer.
    pub is_instructed: bool,
    /// How long the caller would wait for an approver.
    pub wait_ms: u64,
}

/// Where a call stands.
#[derive(Debug)]
pub enum Progress {
    /// It waits for the disk: see [`Gatekeeper::chore`](super::Gatekeeper::chore).
    Disk(Box<Pending>),
    /// It waits for its server: see [`Gatekeeper::listed`](super::Gatekeeper::listed).
    Listing(Box<Inquiry>),
    /// It waits for the person at the client: see [`Gatekeeper::answered`](super::Gatekeeper::answered).
    Question(Box<Question>),
    /// It waits for an approver: see [`Gatekeeper::look`](super::Gatekeeper::look).
    Waiting(Box<Waiting>),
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

/// A call that an ask rule puts to the person at the client. Nothing is recorded until it ends.
#[derive(Debug)]
pub struct Question {
    pub(super) attempt: Attempt,
    pub(super) request: ApprovalRequest,
    pub(super) asked: Asked,
}

/// What the person must be shown: all that their answer is for.
#[derive(Debug, Clone, serde::Serialize)]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS), ts(rename = "Question"))]
#[non_exhaustive]
pub struct Asked {
    /// The tool's name.
    pub tool: String,
    /// Who calls it.
    pub agent: String,
    /// The arguments.
    pub arguments: serde_json::Value,
    /// What they lead to.
    pub targets: Vec<crate::documents::record::Reached>,
    /// The rules that ask.
    pub rules: Vec<String>,
    /// Why they do, in words.
    pub detail: String,
    /// All of that as plain text, with hidden characters spelt out and nothing shortened.
    pub text: String,
}

/// A call whose request is filed, and whose caller waits for the answer.
#[derive(Debug)]
pub struct Waiting {
    pub(super) attempt: Attempt,
    pub(super) refusal: Refusal,
    /// Where the answer will be, and what was there when the call was decided.
    pub(super) approval: String,
    pub(super) seen: Option<Stat>,
}

/// A decision on its way to the disk.
#[derive(Debug)]
pub struct Pending {
    /// `None` for the start of a server, which is never decided again.
    pub(super) attempt: Option<Attempt>,
    pub(super) decision: Decision,
    pub(super) permit: Option<Permit>,
    pub(super) request: Option<ApprovalRequest>,
    /// The nonce of the approval that the decision rests on.
    pub(super) nonce: Option<String>,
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
    /// The fingerprint of a question, and its answer.
    pub(super) answer: Option<(Digest, bool)>,
    /// The nonce that this call has claimed, and must use or give back.
    pub(super) claimed: Option<String>,
    /// Until when it waits for an approver, in Unix milliseconds.
    pub(super) deadline: i64,
    /// The filed approval, as it was when the call was last decided.
    pub(super) approval_seen: Option<Stat>,
}

#[derive(Debug)]
pub(super) enum Stage {
    /// The record is not written. Its documents or its claim may have to come first.
    Unwritten { record: Box<Record>, documents: Vec<Stored>, doing: Option<Chore> },
    /// Another process changed the history first, so the call is decided again.
    Overtaken,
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

impl Question {
    /// What to show.
    pub fn asked(&self) -> &Asked {
        &self.asked
    }
}

impl Asked {
    pub(super) fn new(tool: &str, request: &ApprovalRequest, decision: &Decision) -> Self {
        let targets =
            request.situation.as_ref().map(|here| here.targets.clone()).unwrap_or_default();
        let mut lines = vec![format!("Allow {} to call {tool}?", request.agent)];
        lines.extend(format!("{:#}", request.arguments).lines().map(Into::into));
        lines.extend(targets.iter().map(|target| format!("Reaches: {target}")));
        lines.push(format!("Why you are asked: {}.", decision.detail));
        let shown: Vec<_> = lines.iter().map(|line| crate::base::text::visible(line)).collect();
        Self {
            tool: tool.into(),
            agent: request.agent.clone(),
            arguments: request.arguments.clone(),
            targets,
            rules: decision.rules.clone(),
            detail: decision.detail.clone(),
            text: shown.join("\n"),
        }
    }
}

impl Waiting {
    /// How often a host looks for the answer.
    pub const INTERVAL_MS: u64 = 100;

    /// What the caller gets if it gives up.
    pub fn refusal(&self) -> &Refusal {
        &self.refusal
    }

    /// Gives up.
    pub fn into_refusal(self) -> Refusal {
        self.refusal
    }
}
