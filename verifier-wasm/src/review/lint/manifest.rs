//! Findings in one manifest.

use serde_json::Value;

use super::{FindingCode, Findings, providers};
use crate::{
    base::{Digest, Time, text::quoted},
    documents::{
        manifest::{Manifest, misspelt_members},
        policy::Candidate,
    },
    review::schema_paths::schemas_at,
};

/// A valid manifest, as rules see it.
pub(super) struct Tool {
    pub(super) manifest: Manifest,
    digest: Digest,
    signed_at: Time,
}

impl Tool {
    pub(super) fn subject(&self) -> Candidate<'_> {
        Candidate { manifest: &self.manifest, digest: self.digest, signed_at: self.signed_at }
    }
}

pub(super) fn lint(stem: &str, document: &Value, findings: &mut Findings) -> Option<Tool> {
    let mut rest = document.clone();
    for (name, fault) in misspelt_members(document) {
        findings.add(FindingCode::MisspeltMember, fault.pointer, fault.problem);
        rest.as_object_mut().map(|members| members.remove(name));
    }
    let manifest = findings.valid(Manifest::parse(&rest))?;
    findings.valid(manifest.check_stem(stem));
    if findings.valid(manifest.compile_schema()).is_some() {
        providers::lint(&manifest, findings);
    }
    findings.expiry(manifest.expires_at);
    for (index, target) in manifest.targets.iter().enumerate() {
        let arguments = match &target.argument {
            Some(pointer) => vec![pointer.steps().to_vec()],
            None => target.argument_names().into_iter().map(|name| vec![name]).collect(),
        };
        if arguments.iter().any(|steps| schemas_at(&manifest.input_schema, steps).is_empty()) {
            let detail = format!(
                "input_schema has no argument for the target {}; correct one of them",
                quoted(&target.source())
            );
            findings.add(FindingCode::UnknownArgument, format!("/targets/{index}"), detail);
        }
    }
    let signed_at = document.get("signed_at").and_then(|time| time.as_str()?.parse().ok());
    let signed_at = signed_at.unwrap_or(findings.time);
    Some(Tool { manifest, digest: Digest::of_value(document), signed_at })
}
