//! JSON Schemas of the documents that people write, for their editors.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::documents::{Kind, manifest::Manifest, policy::Policy, scope::Scope};

/// Each schema, with the stem of its file.
pub fn json_schemas() -> [(&'static str, Value); 3] {
    [
        ("manifest", schema::<Manifest>(Kind::Manifest)),
        ("policy", schema::<Policy>(Kind::Policy)),
        ("scope", schema::<Scope>(Kind::Scope)),
    ]
}

/// Draft 7 is the newest that every editor knows.
fn schema<T: JsonSchema>(kind: Kind) -> Value {
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<T>();
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.insert("kind".into(), json!({"const": kind.as_str()}));
        if kind == Kind::Manifest {
            properties.insert("kind".into(), json!({"enum": [kind.as_str(), Kind::MANIFEST_V2]}));
        }
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| name != "kind");
        required.insert(0, "kind".into());
    }
    schema.into()
}
