//! The headers that repeat parts of a message, so that a proxy can route it without reading it.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use base64ct::{Base64, Encoding};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};
use toolstamp_verifier::text::quoted;

const KEYWORD: &str = "x-mcp-header";
pub(super) const SESSION_ID: &str = "mcp-session-id";
pub(super) const PROTOCOL_VERSION: &str = "mcp-protocol-version";

/// The arguments that a tool's schema marks with `x-mcp-header`, each by its path of names.
pub(crate) struct Mirrors<'a>(Vec<(Vec<&'a str>, HeaderName)>);

impl<'a> Mirrors<'a> {
    /// The protocol forbids calling a tool for which this fails.
    pub(crate) fn of(schema: &'a Value) -> Result<Self> {
        let mut mirrors = Self(Vec::new());
        mirrors.collect(schema, Some(&[]))?;
        let mut names = HashSet::new();
        for (_, name) in &mirrors.0 {
            ensure!(names.insert(name), "two arguments have {name} as their {KEYWORD}");
        }
        Ok(mirrors)
    }

    /// An argument that is missing or null has no header.
    pub(crate) fn headers(&self, arguments: &Map<String, Value>) -> HeaderMap {
        let header = |(path, name): &(Vec<&str>, HeaderName)| {
            let (first, rest) = path.split_first()?;
            let text = match rest.iter().try_fold(arguments.get(*first)?, |at, key| at.get(key))? {
                Value::String(text) => text.clone(),
                Value::Number(number) if number.is_f64() => number.as_f64()?.to_string(),
                value @ (Value::Bool(_) | Value::Number(_)) => value.to_string(),
                _ => return None,
            };
            Some((name.clone(), encoded(&text)?))
        };
        self.0.iter().filter_map(header).collect()
    }

    /// `path` is `None` once the way from the root has led through anything but `properties`.
    fn collect(&mut self, schema: &'a Value, path: Option<&[&'a str]>) -> Result<()> {
        for item in schema.as_array().into_iter().flatten() {
            self.collect(item, None)?;
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match keyword.as_str() {
                KEYWORD => self.0.push(mirror(schema, value, path)?),
                "const" | "default" | "dependentRequired" | "enum" | "examples" => {}
                "$defs" | "definitions" | "dependencies" | "dependentSchemas"
                | "patternProperties" | "properties" => {
                    let path = path.filter(|_| keyword == "properties");
                    for (name, inner) in value.as_object().into_iter().flatten() {
                        self.collect(inner, path.map(|path| [path, &[name]].concat()).as_deref())?;
                    }
                }
                _ => self.collect(value, None)?,
            }
        }
        Ok(())
    }
}

fn mirror<'a>(
    schema: &Value,
    mark: &Value,
    path: Option<&[&'a str]>,
) -> Result<(Vec<&'a str>, HeaderName)> {
    let path = path
        .filter(|path| !path.is_empty())
        .with_context(|| format!("{KEYWORD} may only mark what \"properties\" alone lead to"))?;
    let argument = quoted(&path.join("."));
    let kinds = match schema.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().filter(|kind| *kind != "null").collect(),
        kind => Vec::from_iter(kind),
    };
    ensure!(
        matches!(kinds[..], [kind] if kind == "string" || kind == "integer" || kind == "boolean"),
        "{argument} has {KEYWORD}, so it must be a string, an integer or a boolean"
    );
    let name = mark.as_str().filter(|name| !name.is_empty());
    let name = name.and_then(|name| format!("mcp-param-{name}").parse().ok());
    Ok((path.into(), name.with_context(|| format!("{argument} has an invalid {KEYWORD}"))?))
}

/// `Mcp-Method` and `Mcp-Name`, and the version if the message is a stateless one.
pub(super) fn standard(message: &Value) -> HeaderMap {
    let text = |pointer| message.pointer(pointer).and_then(Value::as_str);
    let name = match text("/method") {
        Some("tools/call" | "prompts/get") => text("/params/name"),
        Some("resources/read") => text("/params/uri"),
        _ => None,
    };
    let version = text("/params/_meta/io.modelcontextprotocol~1protocolVersion");
    let all = [("mcp-method", text("/method")), ("mcp-name", name), (PROTOCOL_VERSION, version)];
    let header =
        |(name, text): (_, Option<&str>)| Some((HeaderName::from_static(name), encoded(text?)?));
    all.into_iter().filter_map(header).collect()
}

/// Text that a header could not carry unchanged goes as Base64.
fn encoded(text: &str) -> Option<HeaderValue> {
    let looks_encoded = text.starts_with("=?base64?") && text.ends_with("?=");
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    if is_plain && !looks_encoded {
        return text.parse().ok();
    }
    format!("=?base64?{}?=", Base64::encode_string(text.as_bytes())).parse().ok()
}
