//! Finds which subschemas a schema can apply, and refuses one that is too large to compile.

use std::collections::{BTreeMap, HashMap};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::size;
use crate::base::{Invalid, schema::pattern};

/// Compiling is quadratic in this. The largest public tool definition has under 200.
const MAX_SUBSCHEMAS: usize = 5000;
/// Each is a place where a reference may lead.
const MAX_RESOURCES: usize = 100;
/// The automaton states of all patterns together: some tens of milliseconds to compile.
const MAX_PATTERN_STATES: usize = 100_000;

/// One subschema. Its numbers in lists and maps are indices of other nodes.
#[derive(Default)]
pub(super) struct Node {
    pub(super) steps: usize,
    pub(super) text_scans: usize,
    pub(super) name_scans: usize,
    pub(super) holds_pattern: bool,
    pub(super) compares_elements: bool,
    pub(super) leaves_document: bool,
    pub(super) in_place: Vec<usize>,
    pub(super) properties: BTreeMap<String, usize>,
    pub(super) other_members: Option<usize>,
    pub(super) every_member: Vec<usize>,
    pub(super) member_names: Option<usize>,
    pub(super) positions: Vec<Vec<usize>>,
    pub(super) every_element: Vec<usize>,
}

pub(super) fn build(schema: &Value) -> Result<Vec<Node>, Invalid> {
    let mut graph = Graph { resources: vec![("", schema)], ..Graph::default() };
    graph.survey(schema).map_err(|problem| Invalid::at("", problem))?;
    graph.index(schema);
    let mut nodes = Vec::new();
    while let Some(subschema) = graph.subschemas.get(nodes.len()) {
        nodes.push(graph.node(subschema));
    }
    Ok(nodes)
}

#[derive(Default)]
struct Graph<'a> {
    /// The root, and each object with an id, by the last segment of that id.
    resources: Vec<(&'a str, &'a Value)>,
    anchors: Vec<(&'a str, &'a Value)>,
    subschemas: Vec<&'a Value>,
    indices: HashMap<*const Value, usize>,
    surveyed: usize,
    pattern_states: usize,
}

impl<'a> Graph<'a> {
    /// Visits every value, since a reference can make a subschema of any object.
    fn survey(&mut self, value: &'a Value) -> Result<(), String> {
        self.surveyed += usize::from(value.is_object() || value.is_boolean());
        for (name, member) in value.as_object().into_iter().flatten() {
            match (name.as_str(), member) {
                ("$id" | "id", Value::String(id)) => {
                    let (segment, anchor) = split_reference(id);
                    self.resources.extend((!id.starts_with('#')).then_some((segment, value)));
                    self.anchors.extend((!anchor.is_empty()).then_some((anchor, value)));
                }
                ("$anchor" | "$dynamicAnchor", Value::String(anchor)) => {
                    self.anchors.push((anchor, value));
                }
                ("pattern", Value::String(pattern)) => self.count(pattern)?,
                ("patternProperties", Value::Object(patterns)) => {
                    patterns.keys().try_for_each(|pattern| self.count(pattern))?;
                }
                _ => {}
            }
            self.survey(member)?;
        }
        value.as_array().into_iter().flatten().try_for_each(|element| self.survey(element))?;
        if self.surveyed > MAX_SUBSCHEMAS {
            return Err(format!("is over the limit of {MAX_SUBSCHEMAS} subschemas; simplify it"));
        }
        if self.resources.len() + self.anchors.len() > MAX_RESOURCES {
            return Err(format!("is over the limit of {MAX_RESOURCES} ids and anchors; use fewer"));
        }
        Ok(())
    }

    fn count(&mut self, pattern: &str) -> Result<(), String> {
        let states = pattern::weigh(pattern)?.to_compile;
        self.pattern_states = self.pattern_states.saturating_add(states);
        if self.pattern_states > MAX_PATTERN_STATES {
            return Err(format!(
                "its patterns are over the limit of {MAX_PATTERN_STATES} states; use maxLength in place of large repeat counts"
            ));
        }
        Ok(())
    }

    fn index(&mut self, subschema: &'a Value) -> usize {
        *self.indices.entry(subschema).or_insert_with(|| {
            self.subschemas.push(subschema);
            self.subschemas.len() - 1
        })
    }

    fn indices(&mut self, values: impl IntoIterator<Item = &'a Value>) -> Vec<usize> {
        let subschemas = values.into_iter().filter(|value| value.is_object() || value.is_boolean());
        subschemas.map(|subschema| self.index(subschema)).collect()
    }

    fn node(&mut self, subschema: &'a Value) -> Node {
        let scans = |pattern: &str| pattern::weigh(pattern).map_or(0, |weight| weight.per_byte);
        let mut node = Node { steps: 1, ..Node::default() };
        for (keyword, value) in subschema.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(reference)) => {
                    node.in_place.extend(self.indices(self.referents(reference)));
                    node.leaves_document |= reference.contains("json-schema.org");
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(list)) => {
                    node.in_place.extend(self.indices(list));
                }
                ("not" | "if" | "then" | "else", _) => node.in_place.push(self.index(value)),
                ("dependencies" | "dependentSchemas", Value::Object(map)) => {
                    node.steps += size(value, false) / 16;
                    node.in_place.extend(self.indices(map.values()));
                }
                ("properties", Value::Object(map)) => {
                    let indexed = map.iter().map(|(name, value)| (name.clone(), self.index(value)));
                    node.properties = indexed.collect();
                }
                ("patternProperties", Value::Object(map)) => {
                    node.name_scans = map.keys().map(|pattern| scans(pattern)).sum();
                    node.every_member.extend(self.indices(map.values()));
                }
                ("additionalProperties", _) => node.other_members = Some(self.index(value)),
                ("unevaluatedProperties", _) => node.every_member.push(self.index(value)),
                ("propertyNames", _) => node.member_names = Some(self.index(value)),
                ("items" | "prefixItems", Value::Array(list)) => {
                    node.positions.push(self.indices(list));
                }
                ("items" | "additionalItems" | "unevaluatedItems" | "contains", _) => {
                    node.every_element.push(self.index(value));
                }
                ("enum" | "const" | "required" | "dependentRequired", _) => {
                    node.steps += size(value, false) / 16;
                    node.text_scans += 1;
                }
                ("pattern", Value::String(pattern)) => node.text_scans += scans(pattern),
                ("format", _) if value == "regex" => node.holds_pattern = true,
                ("format" | "minLength" | "maxLength", _) => node.text_scans += 1,
                ("uniqueItems", _) => node.compares_elements = true,
                _ => {}
            }
        }
        node
    }

    /// Everything that a reference could mean, under any base URI and any dynamic scope.
    fn referents(&self, reference: &str) -> Vec<&'a Value> {
        let (segment, fragment) = split_reference(reference);
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        if !fragment.is_empty() && !fragment.starts_with('/') {
            let named = self.anchors.iter().filter(|(anchor, _)| *anchor == fragment);
            return named.map(|(_, value)| *value).collect();
        }
        // Only a plain last segment survives the resolution of a URL unchanged.
        let is_plain = |segment: &str| {
            segment.starts_with(|c: char| c.is_ascii_alphanumeric())
                && segment.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
        };
        let mut found: Vec<_> = (self.resources.iter())
            .filter(|(id, _)| *id == segment || !is_plain(id) || !is_plain(segment))
            .filter_map(|(_, resource)| resource.pointer(&fragment))
            .collect();
        found.dedup_by(|a, b| std::ptr::eq(*a, *b));
        found
    }
}

/// The last path segment of a reference, and its fragment.
fn split_reference(reference: &str) -> (&str, &str) {
    let (base, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    // With no path after it, the last segment is a host, whose letter case does not count.
    let has_path = base.split_once("//").is_none_or(|(_, rest)| rest.contains('/'));
    (base.rsplit('/').next().filter(|_| has_path).unwrap_or_default(), fragment)
}
