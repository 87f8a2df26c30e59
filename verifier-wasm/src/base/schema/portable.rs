//! A schema as clients and model providers are shown it. They refuse a whole list of tools over
//! one schema that they cannot read, and they read less than a gate does.

use serde_json::{Map, Value, json};

use super::{
    Schema,
    keyword::{Draft, Form, outline, rewrite},
};
use crate::base::{
    Invalid,
    json::child_pointer,
    pattern::{MAX_INSTRUCTIONS, PYTHON, Pattern},
};

/// What Ajv, the validator of the official MCP client, reads in a way of its own or refuses.
const TROUBLE_FOR_AJV: &str = "id $id $anchor $async $dynamicAnchor $dynamicRef $recursiveAnchor \
    $recursiveRef formatMinimum formatMaximum formatExclusiveMinimum formatExclusiveMaximum";
/// Far more references in a row than a generator writes.
const MAX_HOPS: usize = 50;

/// The schema of arguments, with the same meaning for an object, in the spelling that all take.
pub fn shown_input(schema: &Value) -> Map<String, Value> {
    let mut shown = respelt(schema);
    shown.insert("type".into(), json!("object"));
    shown
}

/// The same for the schema of a result, or why a client could not use it.
pub fn shown_output(schema: &Value) -> Result<Map<String, Value>, Invalid> {
    let mut shown = respelt(schema);
    // Clients keep validators by id, so two tools with one id would share one.
    shown.shift_remove("$id");
    if !schema.is_object() || *shown.entry("type").or_insert(json!("object")) != "object" {
        return Err(Invalid::at("", "expected the schema of an object"));
    }
    let whole = Value::Object(shown.clone());
    Schema::compile(&whole)?;
    let mut room = MAX_INSTRUCTIONS;
    let trouble = each_keyword(&whole, |keyword, value, schema| {
        let mut is_loose = |source: &str| {
            !Pattern::compile(source, &mut room).is_ok_and(|pattern| pattern.is_standard())
        };
        let is_trouble = match (keyword, value) {
            ("pattern", Value::String(source)) => is_loose(source),
            ("patternProperties", Value::Object(map)) => map.keys().any(|source| is_loose(source)),
            ("enum", Value::Array(values)) => values.is_empty(),
            ("nullable", _) => *value != true || schema.get("type").is_none(),
            ("$ref", _) => !ends_in_a_schema(&whole, schema),
            _ => TROUBLE_FOR_AJV.split(' ').any(|known| known == keyword),
        };
        is_trouble.then(|| "the official MCP client cannot compile this".into())
    });
    trouble.into_iter().chain(malformed(&whole, Draft::of(&whole))).next().map_or(Ok(shown), Err)
}

/// Each place that the draft's meta-schema refuses, though a gate may not.
pub(crate) fn malformed(schema: &Value, draft: Draft) -> Vec<Invalid> {
    each_keyword(schema, |keyword, value, _| {
        Some(format!("expected {}", Form::of(keyword, draft)?.strict_refusal(value, draft)?))
    })
}

fn each_keyword(
    schema: &Value,
    mut problem: impl FnMut(&str, &Value, &Value) -> Option<String>,
) -> Vec<Invalid> {
    let mut found = Vec::new();
    for (pointer, schema) in outline(schema) {
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            found.extend(
                problem(keyword, value, schema)
                    .map(|problem| Invalid::at(child_pointer(&pointer, keyword), problem)),
            );
        }
    }
    found
}

fn ends_in_a_schema(root: &Value, schema: &Value) -> bool {
    let target = |schema: &&Value| {
        let pointer = schema.get("$ref")?.as_str()?.strip_prefix('#')?;
        root.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8_lossy())
    };
    std::iter::successors(Some(schema), target).take(MAX_HOPS).any(|one| one.get("$ref").is_none())
}

fn respelt(schema: &Value) -> Map<String, Value> {
    let mut schema = schema.clone();
    rewrite(&mut schema, "", &mut |holder, schema| match schema {
        // Under the other keywords, every client takes true and false.
        Value::Bool(fits) if matches!(holder, "" | "properties") => {
            *schema = if *fits { json!({}) } else { json!({"not": {}}) };
        }
        Value::Object(keywords) => {
            // A pattern is shown as its author wrote it.
            let unmarked = |source: &str| source.strip_prefix(PYTHON).unwrap_or(source).to_owned();
            if let Some(Value::String(source)) = keywords.get_mut("pattern") {
                *source = unmarked(source);
            }
            if let Some(Value::Object(named)) = keywords.get_mut("patternProperties") {
                *named = std::mem::take(named)
                    .into_iter()
                    .map(|(source, one)| (unmarked(&source), one))
                    .collect();
            }
            for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")]
            {
                if let Some(is_set) = keywords.get(flag).and_then(Value::as_bool) {
                    keywords.shift_remove(flag);
                    let limit = is_set.then(|| keywords.shift_remove(bound)).flatten();
                    keywords.extend(limit.map(|limit| (flag.into(), limit)));
                }
            }
        }
        _ => {}
    });
    let draft = Draft::of(&schema);
    let Value::Object(mut keywords) = schema else { return Map::new() };
    // With its flags gone, a schema of draft 4 is one of draft 7. Clients know only dated drafts.
    if draft == Draft::V4 {
        keywords.insert("$schema".into(), json!("http://json-schema.org/draft-07/schema#"));
    } else if keywords
        .get("$schema")
        .and_then(Value::as_str)
        .is_some_and(|named| !named.contains("draft"))
    {
        keywords.shift_remove("$schema");
    }
    keywords
}
