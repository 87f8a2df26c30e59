//! Findings in one manifest.

use serde_json::Value;

use super::{FindingCode, Findings, providers};
use crate::{
    base::{Digest, Time, json::child_pointer, text::quoted},
    documents::{
        manifest::{MAX_RECORDED, Manifest},
        policy::Candidate,
    },
    review::schema_paths::schemas_at,
};

const MEMBERS: &str = "kind name title description capabilities risk_tier allowed_agents \
    input_schema output_schema annotations targets labels record run expires_at signer signed_at \
    signature";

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
    for name in document.as_object().into_iter().flat_map(|members| members.keys()) {
        if let Some(meant) = meant(name) {
            let detail = format!("gates pass over this member; did you mean \"{meant}\"?");
            findings.add(FindingCode::MisspeltMember, child_pointer("", name), detail);
        }
    }
    let manifest = findings.valid(Manifest::parse(document))?;
    findings.valid(manifest.check_stem(stem));
    if findings.valid(manifest.compile_schema()).is_some() {
        providers::lint(&manifest, findings);
    }
    let lists = [
        ("labels", manifest.labels.len(), "a list of strings"),
        ("record", manifest.record.len().min(MAX_RECORDED), "a list of up to 32 JSON pointers"),
    ];
    for (member, taken, expected) in lists {
        if document.get(member).is_some_and(|given| given.as_array().map_or(1, Vec::len) != taken) {
            let detail = format!("gates pass over some of this member; expected {expected}");
            findings.add(FindingCode::WrongType, format!("/{member}"), detail);
        }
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

/// The known member that an unknown one is a slip of the pen away from.
fn meant(name: &str) -> Option<&'static str> {
    if name.len() > 32 || MEMBERS.split(' ').any(|known| known == name) {
        return None;
    }
    let name = name.to_ascii_lowercase();
    let slips = |known: &str| if known.len() < 6 { 1 } else { 3.min(known.len() / 3) };
    MEMBERS.split(' ').find(|known| strsim::osa_distance(known, &name) <= slips(known))
}
