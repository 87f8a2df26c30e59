//! A manifest may have members that no gate reads. One that was meant to be read must not pass for
//! such a member, since what it restricts would then be allowed.

use serde_json::Value;

use crate::base::{Invalid, json::child_pointer};

/// The members that nobody would miss. A required one that is misspelt is reported as absent.
const OPTIONAL: [&str; 8] =
    ["title", "output_schema", "annotations", "targets", "labels", "record", "run", "expires_at"];

/// Other words for those, and members that restrict only where they belong.
const MISTAKEN: [(&str, &str); 8] = [
    ("expires", "expires_at"),
    ("expiry", "expires_at"),
    ("expiration", "expires_at"),
    ("valid_until", "expires_at"),
    ("pins", "run.pins"),
    ("limits", "run.limits"),
    ("timeout_ms", "run.timeout_ms"),
    ("max_output_bytes", "run.max_output_bytes"),
];

/// Each such member, with the fault.
pub(crate) fn misspelt_members(document: &Value) -> impl Iterator<Item = (&String, Invalid)> {
    document.as_object().into_iter().flat_map(|members| members.keys()).filter_map(|name| {
        let problem = format!(
            "no gate reads this member; write \"{}\" if that is meant, or else start its name with \"x-\"",
            meant(name)?
        );
        Some((name, Invalid::at(child_pointer("", name), problem)))
    })
}

fn meant(name: &str) -> Option<&'static str> {
    if name.len() > 32 || OPTIONAL.contains(&name) {
        return None;
    }
    let written = stem(name);
    let is_near = |known: &&str| {
        let known = stem(known);
        let slips = if known.len() > 6 { 2 } else { 1 };
        known.get(..1) == written.get(..1) && strsim::osa_distance(&known, &written) <= slips
    };
    let mistaken = MISTAKEN.into_iter().find(|(word, _)| letters(word) == letters(name));
    mistaken.map(|(_, meant)| meant).or_else(|| OPTIONAL.into_iter().find(is_near))
}

/// Without case, separators or a plural's ending.
fn stem(name: &str) -> String {
    letters(name).trim_end_matches('s').into()
}

fn letters(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', ' '], "")
}
