//! A verified manifest as an MCP client is shown it.

use std::sync::Arc;

use rmcp::model::Tool;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use toolstamp_verifier::documents::manifest::Manifest;

pub(super) fn described(manifest: &Manifest) -> Tool {
    // Clients refuse the whole list over one schema that does not say it is of an object.
    let mut schema = manifest.input_schema.as_object().cloned().unwrap_or_default();
    schema.insert("type".into(), json!("object"));
    let mut tool = Tool::new(manifest.name.clone(), manifest.description.clone(), schema);
    tool.title.clone_from(&manifest.title);
    tool.output_schema =
        manifest.output_schema.as_ref().and_then(Value::as_object).cloned().map(Arc::new);
    let annotations = |members: &Map<_, _>| Deserialize::deserialize(members).ok();
    tool.annotations = manifest.annotations.as_ref().and_then(annotations);
    tool
}
