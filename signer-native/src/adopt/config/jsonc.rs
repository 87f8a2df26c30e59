//! JSON with comments and trailing commas.

use anyhow::{Context, Result};
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstRootNode},
};
use serde_json::Value;

use super::Edit;

pub(super) fn read(text: &str) -> Result<Value> {
    Ok(parse(text)?.to_serde_value().unwrap_or_default())
}

pub(super) fn edit(text: &str, table: &[String], edits: &[Edit<'_>]) -> Result<String> {
    let root = parse(text)?;
    let top = root.object_value().context("it is no JSON object")?;
    let servers = table.iter().fold(top, |object, step| object.object_value_or_set(step));
    for (name, value) in edits {
        match (servers.get(name), value) {
            (Some(old), Some(value)) => old.set_value(input(value)),
            (None, Some(value)) => drop(servers.append(name, input(value))),
            (Some(old), None) => old.remove(),
            (None, None) => {}
        }
    }
    Ok(root.to_string())
}

fn parse(text: &str) -> Result<CstRootNode> {
    // What no client reads is a slip, and adopting would hide it.
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    Ok(CstRootNode::parse(text, &options)?)
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(truth) => CstInputValue::Bool(*truth),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(elements) => CstInputValue::Array(elements.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(name, member)| (name.clone(), input(member))).collect(),
        ),
    }
}
