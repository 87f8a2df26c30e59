//! Tool definitions as MCP, OpenAI and Anthropic spell them, read into a manifest's members.

mod dialect;
mod loosen;
mod names;

use serde_json::{Map, Value, json};

pub(super) use self::names::is_portable;
pub use self::names::tool_names;
use super::diff::{Change, diff};
use crate::{
    base::{
        json::{ReadError, child_pointer, read_any_number},
        text::with_hidden,
    },
    documents::manifest::{Manifest, store_fractions},
};

/// Why a definition, or a list of them, cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DefinitionError {
    /// The list is not JSON.
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    /// It is JSON, but no list of tools.
    #[error("expected an MCP tools/list result, or an OpenAI or Anthropic array of tools")]
    NoList,
    /// The tool has no name.
    #[error("it has no name")]
    NoName,
    /// The tool is built into a provider, which keeps its schema.
    #[error("it has no input schema; write its manifest by hand")]
    NoSchema,
}

/// Each member that a manifest takes from a definition, with the names that definitions give it.
const MEMBERS: [(&str, &[&str]); 5] = [
    ("title", &["title"]),
    ("description", &["description"]),
    ("input_schema", &["inputSchema", "input_schema", "parameters"]),
    ("output_schema", &["outputSchema"]),
    ("annotations", &["annotations"]),
];

/// The tools in a `tools/list` result, its JSON-RPC response, or a plain array.
pub fn read_list(bytes: &[u8]) -> Result<Vec<Value>, DefinitionError> {
    let mut file = read_any_number(bytes)?;
    for place in ["", "/tools", "/result/tools"] {
        if let Some(Value::Array(tools)) = file.pointer_mut(place) {
            return Ok(std::mem::take(tools));
        }
    }
    Err(DefinitionError::NoList)
}

/// One tool in its author's words.
#[derive(Debug)]
pub struct Definition {
    /// Its own name.
    pub name: String,
    /// Those members of a manifest that it has, with numbers as a manifest stores them.
    pub members: Map<String, Value>,
    /// What had to be changed because a schema was not valid, and what may be misread.
    pub adjustments: Vec<String>,
}

impl Definition {
    /// Reads one entry of a list.
    pub fn read(tool: &Value) -> Result<Self, DefinitionError> {
        Self::read_from(tool, false)
    }

    /// The same, for a caller that may know the tool to be written in Python.
    pub fn read_from(tool: &Value, is_python: bool) -> Result<Self, DefinitionError> {
        let tool = tool.get("function").unwrap_or(tool);
        let name = tool.get("name").and_then(Value::as_str).filter(|name| !name.is_empty());
        let name = name.ok_or(DefinitionError::NoName)?.to_owned();
        let (mut members, mut adjustments) = (Map::new(), Vec::new());
        for (member, spellings) in MEMBERS {
            let given = spellings.iter().find_map(|key| tool.get(key).filter(|v| !v.is_null()));
            let mut value = match (given, member) {
                (Some(value), _) => value.clone(),
                (None, "description") => json!(""),
                (None, "input_schema") => {
                    // OpenAI lets a function leave out its parameters. Any other type without a
                    // schema is one of a provider's built-in tools.
                    let is_function = tool.get("type").is_none_or(|kind| kind == "function");
                    if !is_function {
                        return Err(DefinitionError::NoSchema);
                    }
                    json!({"type": "object"})
                }
                (None, _) => continue,
            };
            if member == "input_schema" {
                adjustments.extend(dialect::mark_patterns(&mut value, is_python));
            }
            adjustments.extend(loosen::make_legal(member, &mut value));
            members.insert(member.into(), store_fractions(&value));
        }
        Ok(Self { name, members, adjustments })
    }
}

/// How a served definition differs from what a manifest says.
pub fn drift(manifest: &Manifest, served: &Value) -> Vec<Change> {
    let reviewed = json!(manifest);
    let part = |member: &str| Some((member.to_owned(), store_fractions(reviewed.get(member)?)));
    let reviewed: Value = MEMBERS.iter().filter_map(|(member, _)| part(member)).collect();
    let served = Definition::read(served).map(|definition| definition.members.into());
    diff(Some(&reviewed), served.ok().as_ref())
}

/// The pointer of each text or name that holds a character which a reviewer would not see, with a
/// sentence about it.
pub fn invisible_text(document: &Value) -> Vec<(String, String)> {
    let hidden = |text: &str| {
        with_hidden(text).find(|&(c, is_hidden)| is_hidden && !matches!(c, '\n' | '\r' | '\t'))
    };
    let (mut pending, mut found) = (vec![(String::new(), "", document)], Vec::new());
    while let Some((pointer, name, value)) = pending.pop() {
        match value {
            Value::Object(members) => pending.extend(
                members
                    .iter()
                    .map(|(name, member)| (child_pointer(&pointer, name), &**name, member)),
            ),
            Value::Array(elements) => pending.extend(
                elements
                    .iter()
                    .enumerate()
                    .map(|(at, element)| (format!("{pointer}/{at}"), "", element)),
            ),
            _ => {}
        }
        if let Some((c, _)) = hidden(name).or_else(|| hidden(value.as_str()?)) {
            let detail = format!("holds the invisible character U+{:04X}; remove it", u32::from(c));
            found.push((pointer, detail));
        }
    }
    found
}
