//! The pins of a tool that a harness runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::{
    Digest,
    text::{quoted, visible},
};

/// What a harness's own tool was when it was reviewed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(
    feature = "codegen",
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "HandlerPins")
)]
pub struct Handler {
    /// The digest of the tool's definition, as its SDK's adapter computes it.
    pub definition: Digest,
    /// The digest of each file of its code, by the path from the project's root.
    pub pins: BTreeMap<String, Digest>,
}

const REMEDY: &str =
    "undo that, or run `toolstamp import --tools` again and then `toolstamp review`";

impl Handler {
    /// Says which file is not as it was pinned. `digest` is given a path from the project's root.
    pub fn check_files(
        &self,
        digest: impl Fn(&str) -> Result<Digest, String>,
    ) -> Result<(), String> {
        self.pins.iter().try_for_each(|(file, pinned)| match digest(file) {
            Ok(found) if found == *pinned => Ok(()),
            Ok(_) => Err(format!("its code in {} has changed since it was reviewed; {REMEDY}", quoted(file))),
            Err(cause) => Err(format!(
                "cannot check its code in {}: {}; deploy that file, or pin what you deploy with `toolstamp import --tools FILE --bundle FILE`",
                quoted(file),
                visible(&cause)
            )),
        })
    }

    /// Says so if the harness has another definition than the one that was reviewed.
    pub(crate) fn check_definition(&self, found: Option<Digest>) -> Result<(), String> {
        match found.is_none_or(|found| found == self.definition) {
            true => Ok(()),
            false => Err(format!(
                "its description, parameters or function have changed since it was reviewed; {REMEDY}"
            )),
        }
    }
}
