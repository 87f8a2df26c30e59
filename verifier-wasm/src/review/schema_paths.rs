//! Finds what a JSON Schema says about the value at a pointer.

use serde_json::{Value, json};

/// References can make a small schema endless.
const MAX_VISITS: usize = 10_000;

/// The schemas that describe the value at these steps. None means that the schema does not name it.
pub(super) fn schemas_at<'a>(root: &'a Value, steps: &[String]) -> Vec<&'a Value> {
    steps.iter().fold(with_branches(root, vec![root]), |schemas, step| {
        let children = schemas.into_iter().filter_map(|schema| {
            let is_element = step == "*" || step.parse::<usize>().is_ok();
            let named = || schema.get("properties")?.get(step);
            let any_name = || schema.get("additionalProperties").filter(|more| more.is_object());
            schema.get("items").filter(|_| is_element).or_else(named).or_else(any_name)
        });
        with_branches(root, children.collect())
    })
}

/// One value of each type that the schemas declare.
pub(super) fn examples(schemas: &[&Value]) -> Vec<Value> {
    let declared = schemas.iter().filter_map(|schema| schema.get("type"));
    let names =
        declared.flat_map(|one| one.as_array().map_or(std::slice::from_ref(one), Vec::as_slice));
    let example = |name: &Value| match name.as_str() {
        Some("string") => json!(""),
        Some("integer" | "number") => json!(0),
        Some("boolean") => json!(true),
        Some("array") => json!([]),
        Some("object") => json!({}),
        _ => Value::Null,
    };
    names.map(example).collect()
}

fn with_branches<'a>(root: &'a Value, mut pending: Vec<&'a Value>) -> Vec<&'a Value> {
    let mut found = Vec::new();
    while let Some(schema) = pending.pop().filter(|_| found.len() < MAX_VISITS) {
        found.push(schema);
        let reference = schema.get("$ref").and_then(|to| to.as_str()?.strip_prefix('#'));
        pending.extend(reference.and_then(|pointer| root.pointer(pointer)));
        let lists = ["allOf", "anyOf", "oneOf"].map(|keyword| schema.get(keyword)?.as_array());
        pending.extend(lists.into_iter().flatten().flatten());
        pending.truncate(MAX_VISITS);
    }
    found
}
