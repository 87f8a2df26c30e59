//! A verified manifest as an MCP client is shown it.

use std::sync::Arc;

use rmcp::model::Tool;
use serde::Deserialize;
use serde_json::Map;
use toolstamp_verifier::documents::manifest::{Manifest, shown_input, shown_output};

pub(super) fn described(manifest: &Manifest) -> Tool {
    let schema = shown_input(&manifest.input_schema);
    let mut tool = Tool::new(manifest.name.clone(), manifest.description.clone(), schema);
    tool.title.clone_from(&manifest.title);
    tool.output_schema =
        manifest.output_schema.as_ref().and_then(|schema| shown_output(schema).ok()).map(Arc::new);
    let annotations = |members: &Map<_, _>| Deserialize::deserialize(members).ok();
    tool.annotations = manifest.annotations.as_ref().and_then(annotations);
    tool
}
