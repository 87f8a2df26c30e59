//! A person's consent to one call, and the request for it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    base::{Digest, Invalid, Time, json},
    documents::{Kind, form, manifest::Manifest, scope::Reached},
    signed::{Provenance, TrustStore},
};

/// The first has no [`Situation`].
const REQUEST_KINDS: [&str; 2] = ["toolstamp/approval-request/v1", "toolstamp/approval-request/v2"];

/// The one call that an approval is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Binding {
    pub(crate) agent: String,
    pub(crate) tool: String,
    pub(crate) manifest: Digest,
    pub(crate) arguments: Digest,
}

impl Binding {
    /// Names the call's request and approval files, so that a retry finds its approval.
    pub(crate) fn id(&self) -> String {
        Digest::of_value(&json!(self)).hex().chars().take(20).collect()
    }

    pub(crate) fn fingerprint(&self, here: &Situation) -> Digest {
        Digest::of_value(&json!([self, here]))
    }
}

/// Where a call is made, and what its arguments lead to there.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Situation {
    /// The project's root.
    pub project: String,
    /// The resolved targets.
    pub targets: Vec<Reached>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Approval {
    #[serde(flatten)]
    binding: Binding,
    #[serde(flatten)]
    situation: Option<Situation>,
    nonce: String,
    expires_at: Time,
    #[serde(default)]
    refused: bool,
}

/// An approval that holds for the call at hand, if it has not been used.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Consent {
    pub(crate) approver: Digest,
    pub(crate) nonce: String,
    /// The approver said no. That holds until it expires, however often the call is made.
    pub(crate) refused: bool,
}

impl Approval {
    pub(crate) fn parse(document: &Value) -> Result<Self, Invalid> {
        let approval: Self = form::parse(document, Kind::Approval, &[])?;
        if approval.situation.is_none()
            && document.get("kind").is_some_and(|kind| kind == Kind::BOUND_APPROVAL)
        {
            return Err(Invalid::at("", "expected a \"project\" and its \"targets\""));
        }
        // It becomes the name of a file.
        let is_hex = approval.nonce.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        if approval.nonce.len() != 32 || !is_hex {
            return Err(Invalid::at("/nonce", "expected 32 lower-case hex digits"));
        }
        Ok(approval)
    }

    /// The error completes "the approval does not count: ".
    pub(crate) fn check(
        bytes: &[u8],
        approvers: &TrustStore,
        call: &Binding,
        here: &Situation,
        time: Time,
    ) -> Result<Consent, String> {
        let verified = approvers.open(bytes).map_err(|refusal| match refusal.signer {
            Some(signer) if approvers.get(&signer).is_none() => {
                format!("its signer {signer} is not in .toolstamp/approvers")
            }
            _ => format!("it is {}", refusal.code),
        })?;
        let Self { binding, situation, nonce, expires_at, refused } =
            Self::parse(verified.content()).map_err(|invalid| invalid.to_string())?;
        let then = situation.as_ref().unwrap_or(here);
        let differences = [
            (binding.agent != call.agent, "another agent"),
            (binding.tool != call.tool, "another tool"),
            (binding.manifest != call.manifest, "another version of the manifest"),
            (binding.arguments != call.arguments, "other arguments"),
            (then.project != here.project, "a project in another folder"),
            (then.targets != here.targets, "other targets: a path now leads somewhere else"),
        ];
        if let Some((_, other)) = differences.into_iter().find(|(differs, _)| *differs) {
            return Err(format!("it is for {other}"));
        }
        if time >= expires_at {
            return Err(format!("it expired at {expires_at}"));
        }
        Ok(Consent { approver: verified.signer(), nonce, refused })
    }
}

/// A call that awaits approval. It holds the arguments, so it never enters the audit log. Nobody
/// signs it: an approval is bound to what the request shows, so an edited one approves nothing else.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalRequest {
    kind: String,
    /// Who asks.
    pub agent: String,
    /// The call's arguments.
    pub arguments: Value,
    /// The rules that ask for approval.
    pub rules: Vec<String>,
    /// When the call was made.
    pub requested_at: Time,
    /// Where it was made. A request of the first release does not say.
    #[serde(flatten)]
    pub situation: Option<Situation>,
    /// The conversation that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// The person that it acts for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// The whole signed manifest.
    manifest: Value,
}

impl ApprovalRequest {
    pub(crate) fn new(
        agent: &str,
        manifest: Value,
        arguments: Value,
        rules: Vec<String>,
        requested_at: Time,
        situation: Situation,
    ) -> Self {
        Self {
            kind: REQUEST_KINDS[1].into(),
            agent: agent.into(),
            arguments,
            rules,
            requested_at,
            situation: Some(situation),
            conversation: None,
            principal: None,
            manifest,
        }
    }

    /// Reads a request file.
    pub fn parse(bytes: &[u8]) -> Result<Self, Invalid> {
        let document =
            json::read_arguments(bytes).map_err(|error| Invalid::at("", error.to_string()))?;
        let request: Self = match document.get("kind").and_then(Value::as_str) {
            Some(kind) if REQUEST_KINDS.contains(&kind) => form::typed(&document)?,
            _ => return Err(Invalid::at("/kind", format!("expected \"{}\"", REQUEST_KINDS[1]))),
        };
        if request.situation.is_none() && request.kind == REQUEST_KINDS[1] {
            return Err(Invalid::at("", "expected a \"project\" and its \"targets\""));
        }
        Ok(request)
    }

    /// The tool that would be called.
    pub fn tool(&self) -> Result<Manifest, Invalid> {
        Manifest::parse(&self.manifest).map_err(|invalid| invalid.under("/manifest"))
    }

    /// The code of the manifest that the request carries.
    pub fn provenance(&self, trust: &TrustStore) -> Provenance {
        trust.verify(json::canonical(&self.manifest).as_bytes()).code
    }

    /// The stem of the call's files in `.toolstamp/approvals/`.
    pub fn id(&self) -> String {
        self.binding().id()
    }

    /// The approval of exactly this call, ready to be signed.
    pub fn approval(&self, nonce: [u8; 16], expires_at: Time) -> Value {
        let Binding { agent, tool, manifest, arguments } = self.binding();
        let mut approval = json!({
            "kind": Kind::Approval.as_str(), "agent": agent, "tool": tool, "manifest": manifest,
            "arguments": arguments, "nonce": base16ct::lower::encode_string(&nonce),
            "expires_at": expires_at,
        });
        if let Some((members, situation)) = approval.as_object_mut().zip(self.situation.as_ref()) {
            members.insert("kind".into(), Kind::BOUND_APPROVAL.into());
            members.insert("project".into(), json!(situation.project));
            members.insert("targets".into(), json!(situation.targets));
        }
        approval
    }

    /// The refusal of exactly this call, ready to be signed. `None` for a request of the first
    /// release, whose verifier would take it for an approval.
    pub fn refusal(&self, nonce: [u8; 16], expires_at: Time) -> Option<Value> {
        let mut refusal = self.situation.as_ref().map(|_| self.approval(nonce, expires_at))?;
        refusal.as_object_mut()?.insert("refused".into(), true.into());
        Some(refusal)
    }

    /// Stands for all that a person is shown, so that their answer counts for nothing else.
    pub(crate) fn fingerprint(&self) -> Option<Digest> {
        Some(self.binding().fingerprint(self.situation.as_ref()?))
    }

    fn binding(&self) -> Binding {
        Binding {
            agent: self.agent.clone(),
            tool: self.manifest.get("name").and_then(Value::as_str).unwrap_or_default().into(),
            manifest: Digest::of_value(&self.manifest),
            arguments: Digest::of_value(&self.arguments),
        }
    }
}
