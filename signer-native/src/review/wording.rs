//! Gathers the words in a manifest that a model will read, wherever in a schema they are.

use serde_json::Value;

use super::page::plain;

/// Keywords whose values are types, references or other names, and not prose.
const STRUCTURE: [&str; 6] = ["type", "format", "$schema", "$ref", "$id", "required"];
const NAMED_SCHEMAS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

/// Each argument with its words, and then whatever else holds text, bar the tool's description.
pub(super) fn parts(manifest: &Value) -> Vec<(String, String)> {
    let mut input = manifest.get("input_schema").cloned().unwrap_or_default();
    let arguments = input.as_object_mut().and_then(|schema| schema.shift_remove("properties"));
    let arguments = arguments.iter().filter_map(Value::as_object).flatten();
    let mut parts: Vec<_> =
        arguments.map(|(name, schema)| (name.clone(), words(name, schema))).collect();
    let name = manifest.get("name").map(plain).unwrap_or_default();
    let titles = serde_json::json!([manifest.get("title"), manifest.get("annotations")]);
    let others = [
        ("(title)", Some(&titles)),
        ("(schema)", Some(&input)),
        ("(result)", manifest.get("output_schema")),
    ];
    for (label, value) in others {
        let found = value.map(|value| words(&name, value)).filter(|found| !found.is_empty());
        parts.extend(found.map(|found| (label.into(), found)));
    }
    parts
}

fn words(name: &str, schema: &Value) -> String {
    let mut found = Vec::new();
    gather(name, schema, &mut found);
    found.dedup();
    found.join("; ").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn gather(name: &str, value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) if !repeats(name, text) => found.push(text.clone()),
        Value::Array(elements) => elements.iter().for_each(|one| gather(name, one, found)),
        Value::Object(members) => {
            for (keyword, member) in members {
                let keyword = keyword.as_str();
                match member {
                    Value::Object(named) if NAMED_SCHEMAS.contains(&keyword) => {
                        for (name, schema) in named {
                            let inner = words(name, schema);
                            found.push(if inner.is_empty() {
                                name.clone()
                            } else {
                                format!("{name} ({inner})")
                            });
                        }
                    }
                    _ if STRUCTURE.contains(&keyword) && !is_prose(member) => {}
                    Value::Null if keyword == "default" => {}
                    _ if matches!(
                        keyword,
                        "enum" | "const" | "default" | "examples" | "pattern"
                    ) =>
                    {
                        found.push(format!("{keyword} {}", plain(member)));
                    }
                    _ => {
                        found.extend(
                            (keyword.len() > 24 || keyword.contains(' ')).then(|| keyword.into()),
                        );
                        gather(name, member, found);
                    }
                }
            }
        }
        _ => {}
    }
}

fn is_prose(value: &Value) -> bool {
    match value {
        Value::String(text) => text.len() > 64 || text.contains(' '),
        Value::Array(elements) => elements.iter().any(is_prose),
        _ => value.is_object(),
    }
}

/// Generated schemas title everything with its own name.
fn repeats(name: &str, text: &str) -> bool {
    let letters = |text: &str| text.replace([' ', '_', '-'], "").to_ascii_lowercase();
    letters(name).contains(&letters(text))
}
