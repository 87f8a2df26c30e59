//! Finds what is legal in a project's documents, yet can hardly be meant.

mod leaks;
mod manifest;
mod providers;
mod rules;
mod writable;

use serde::Serialize;
use serde_json::Value;

use crate::{
    base::{Invalid, Time},
    documents::{policy::Policy, scope::Scope},
};

/// Long enough to review and sign again without haste.
const EXPIRY_NOTICE_DAYS: i64 = 30;

/// A project's documents, signed or not.
#[derive(Debug, Clone, Default)]
pub struct Drafts {
    /// The project's folder, as an absolute path.
    pub root: String,
    /// The policy.
    pub policy: Option<Value>,
    /// The scope.
    pub scope: Option<Value>,
    /// Each manifest, with the stem of its file.
    pub manifests: Vec<(String, Value)>,
    /// Whether it is known that no key may approve.
    pub lacks_approvers: bool,
    /// The files that git or a coding agent obeys, from the root. One that is missing could be made.
    pub run_by_others: &'static [&'static str],
}

/// The document that a finding is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    /// The policy.
    Policy,
    /// The scope.
    Scope,
    /// The manifest with this stem.
    Manifest(String),
}

/// Something to look at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// Which document.
    #[serde(skip)]
    pub subject: Subject,
    /// Where in it.
    pub pointer: String,
    /// What kind of finding it is.
    pub code: FindingCode,
    /// What is wrong, and what to do. Its wording may change.
    pub detail: String,
}

/// The kinds of finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum FindingCode {
    /// A gate would refuse the document.
    Invalid,
    /// A rule decides no call of any tool.
    DeadRule,
    /// A condition or a target names an argument that the schema lacks.
    UnknownArgument,
    /// A condition compares an argument with a value of another type.
    WrongType,
    /// A member that gates do not read is spelt nearly like one that they do.
    MisspeltMember,
    /// An argument looks like a path or an address, and no target covers it.
    UntargetedArgument,
    /// Text holds a character that a reviewer would not see.
    InvisibleText,
    /// A manifest holds only on the machine that it was written on.
    MachineSpecific,
    /// The document has expired, or soon will.
    Expiring,
    /// A model provider or an MCP client would refuse the tool's name or schema.
    Unportable,
    /// Tools may write a git hook or a client's settings, which run outside the gate.
    WritableHook,
    /// Tools can read private data, take in untrusted text and send, with no rule between them.
    LeakPath,
    /// A rule needs an approver's signature, and the project has no approver.
    NoApprover,
}

display_as_serialized!(FindingCode);

/// Everything worth a look, as of this time.
pub fn lint(documents: &Drafts, time: Time) -> Vec<Finding> {
    let mut findings = Findings { list: Vec::new(), subject: Subject::Scope, time };
    let scope = documents.scope.as_ref().and_then(|scope| findings.valid(Scope::parse(scope)));
    findings.expiry(scope.as_ref().and_then(|scope| scope.expires_at));
    let mut tools = Vec::new();
    for (stem, document) in &documents.manifests {
        findings.subject = Subject::Manifest(stem.clone());
        tools.extend(manifest::lint(stem, document, &mut findings));
    }
    findings.subject = Subject::Scope;
    if let Some(scope) = &scope {
        writable::lint(scope, documents, &tools, &mut findings);
    }
    findings.subject = Subject::Policy;
    if let Some(policy) = documents.policy.as_ref().and_then(|p| findings.valid(Policy::parse(p))) {
        rules::lint(&policy, &tools, &mut findings);
        leaks::lint(&policy, scope.as_ref(), &tools, &mut findings);
        if documents.lacks_approvers {
            rules::unanswerable(&policy, &mut findings);
        }
    }
    findings.list
}

struct Findings {
    list: Vec<Finding>,
    subject: Subject,
    time: Time,
}

impl Findings {
    fn add(&mut self, code: FindingCode, pointer: String, detail: String) {
        self.list.push(Finding { subject: self.subject.clone(), pointer, code, detail });
    }

    fn valid<T>(&mut self, parsed: Result<T, Invalid>) -> Option<T> {
        parsed.map_err(|fault| self.add(FindingCode::Invalid, fault.pointer, fault.problem)).ok()
    }

    fn expiry(&mut self, end: Option<Time>) {
        let notice_ms = EXPIRY_NOTICE_DAYS * 24 * 60 * 60 * 1000;
        if let Some(end) = end.filter(|end| end.unix_ms() - self.time.unix_ms() < notice_ms) {
            let verb = if end <= self.time { "expired" } else { "expires" };
            let detail = format!("it {verb} at {end}; review it, move the date and sign it again");
            self.add(FindingCode::Expiring, "/expires_at".into(), detail);
        }
    }
}
