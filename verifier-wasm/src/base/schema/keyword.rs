//! The drafts of JSON Schema, their keywords, and the form of each keyword's value.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::base::json::child_pointer;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Draft {
    V4,
    V6,
    V7,
    V2019,
    V2020,
}

impl Draft {
    /// The draft whose meta-schema has this address.
    pub(crate) fn at(address: &str) -> Option<Self> {
        let rest = address.strip_prefix("https://").or_else(|| address.strip_prefix("http://"))?;
        match rest.strip_prefix("json-schema.org/")?.trim_end_matches('#') {
            "draft-04/schema" => Some(Self::V4),
            "draft-06/schema" => Some(Self::V6),
            "draft-07/schema" => Some(Self::V7),
            "draft/2019-09/schema" => Some(Self::V2019),
            "draft/2020-12/schema" | "schema" => Some(Self::V2020),
            _ => None,
        }
    }

    /// The draft that a whole schema is read by.
    pub(crate) fn of(schema: &Value) -> Self {
        schema.get("$schema").and_then(|named| Self::at(named.as_str()?)).unwrap_or(Self::V2020)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Schema,
    Schemas,
    SchemaOrSchemas,
    NamedSchemas,
    NamedSchemasOrNames,
    NamedNames,
    Names,
    Types,
    Count,
    Number,
    Positive,
    NumberOrFlag,
    Flag,
    Text,
    List,
    Any,
}

pub(super) const TYPES: [&str; 7] =
    ["null", "boolean", "object", "array", "string", "number", "integer"];

/// Keywords that only describe. No verdict rests on them, so a gate takes them in any form.
pub(crate) fn only_describes(keyword: &str) -> bool {
    annotation(keyword).is_some()
}

fn annotation(keyword: &str) -> Option<Form> {
    match keyword {
        "title" | "description" | "$comment" | "format" | "contentEncoding"
        | "contentMediaType" => Some(Form::Text),
        "deprecated" | "readOnly" | "writeOnly" => Some(Form::Flag),
        "examples" => Some(Form::List),
        "contentSchema" => Some(Form::Schema),
        _ => None,
    }
}

impl Form {
    /// `None` if the draft has no such keyword.
    pub(crate) fn of(keyword: &str, draft: Draft) -> Option<Self> {
        use Draft::*;
        let (form, since) = match keyword {
            "additionalItems" | "additionalProperties" | "not" => (Self::Schema, V4),
            "contains" | "propertyNames" => (Self::Schema, V6),
            "if" | "then" | "else" => (Self::Schema, V7),
            "unevaluatedItems" | "unevaluatedProperties" => (Self::Schema, V2019),
            "allOf" | "anyOf" | "oneOf" => (Self::Schemas, V4),
            "prefixItems" => (Self::Schemas, V2020),
            "items" => (Self::SchemaOrSchemas, V4),
            "properties" | "patternProperties" | "definitions" | "$defs" => {
                (Self::NamedSchemas, V4)
            }
            "dependentSchemas" => (Self::NamedSchemas, V2019),
            "dependencies" => (Self::NamedSchemasOrNames, V4),
            "dependentRequired" => (Self::NamedNames, V2019),
            "required" => (Self::Names, V4),
            "type" => (Self::Types, V4),
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" => (Self::Count, V4),
            "minContains" | "maxContains" => (Self::Count, V2019),
            "minimum" | "maximum" => (Self::Number, V4),
            "exclusiveMinimum" | "exclusiveMaximum" => (Self::NumberOrFlag, V4),
            "multipleOf" => (Self::Positive, V4),
            "uniqueItems" => (Self::Flag, V4),
            "pattern" | "$ref" | "$schema" => (Self::Text, V4),
            "$id" => (Self::Text, V6),
            "$anchor" | "$recursiveRef" => (Self::Text, V2019),
            "$dynamicAnchor" | "$dynamicRef" => (Self::Text, V2020),
            "enum" => (Self::List, V4),
            "const" => (Self::Any, V6),
            _ => (annotation(keyword)?, V4),
        };
        (draft >= since).then_some(form)
    }

    /// What was expected, if the value has another form. Subschemas are not looked into.
    pub(crate) fn refusal(self, value: &Value) -> Option<&'static str> {
        let is_schemas = || value.as_array().is_some_and(|list| !list.is_empty());
        let each_member =
            |fits: fn(&Value) -> bool| value.as_object().is_some_and(|map| map.values().all(fits));
        let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
        let is_types =
            || value.as_array().is_some_and(|list| !list.is_empty() && list.iter().all(is_type));
        let (fits, expected) = match self {
            Self::Schema => (is_schema(value), "a schema, which is an object, true or false"),
            Self::Schemas => (is_schemas(), "a list of schemas that is not empty"),
            Self::SchemaOrSchemas => (is_schema(value) || is_schemas(), "a schema"),
            Self::NamedSchemas => (value.is_object(), "an object of schemas"),
            Self::NamedSchemasOrNames => (
                each_member(|one| is_schema(one) || is_names(one)),
                "an object of schemas or lists of names",
            ),
            Self::NamedNames => (each_member(is_names), "an object of lists of names"),
            Self::Names => (is_names(value), "a list of names"),
            Self::Types => (
                is_type(value) || is_types(),
                "null, boolean, object, array, string, number or integer, in quotes",
            ),
            Self::Count => (
                value.as_f64().is_some_and(|n| n >= 0.0 && n.fract() == 0.0),
                "a whole number from 0 up",
            ),
            Self::Number => (value.is_number(), "a number"),
            Self::Positive => (value.as_f64().is_some_and(|n| n > 0.0), "a number above 0"),
            Self::NumberOrFlag => (value.is_number() || value.is_boolean(), "a number"),
            Self::Flag => (value.is_boolean(), "true or false"),
            Self::Text => (value.is_string(), "a string"),
            Self::List => (value.is_array(), "a list"),
            Self::Any => (true, ""),
        };
        (!fits).then_some(expected)
    }

    /// Like [`refusal`](Self::refusal), with none of the leeway that a gate gives.
    pub(crate) fn strict_refusal(self, value: &Value, draft: Draft) -> Option<&'static str> {
        self.refusal(value).or_else(|| match (self, value) {
            (Self::NumberOrFlag, Value::Bool(_)) if draft > Draft::V4 => Some("a number"),
            (Self::SchemaOrSchemas, Value::Array(_)) if draft == Draft::V2020 => {
                Some("one schema; a list belongs in \"prefixItems\"")
            }
            (Self::Names | Self::Types, Value::Array(names)) => {
                let distinct: BTreeSet<_> = names.iter().map(Value::as_str).collect();
                (distinct.len() < names.len()).then_some("each name once")
            }
            _ => None,
        })
    }

    /// The values in it that stand where a schema belongs, each with its name or index.
    pub(crate) fn subschemas(self, value: &Value) -> Vec<(Descent<'_>, &Value)> {
        match (self, value) {
            (Self::Schemas | Self::SchemaOrSchemas, Value::Array(list)) => {
                list.iter().enumerate().map(|(index, one)| (Descent::Element(index), one)).collect()
            }
            (Self::NamedSchemas | Self::NamedSchemasOrNames, Value::Object(map)) => (map.iter())
                .filter(|(_, one)| self == Self::NamedSchemas || !one.is_array())
                .map(|(name, one)| (Descent::Member(name), one))
                .collect(),
            (Self::Schema | Self::SchemaOrSchemas, _) => vec![(Descent::Itself, value)],
            _ => Vec::new(),
        }
    }
}

/// The way from a keyword's value to a subschema.
#[derive(Clone, Copy)]
pub(crate) enum Descent<'a> {
    Itself,
    Member(&'a str),
    Element(usize),
}

impl Descent<'_> {
    pub(crate) fn from(self, pointer: &str) -> String {
        match self {
            Self::Itself => pointer.into(),
            Self::Member(name) => child_pointer(pointer, name),
            Self::Element(index) => format!("{pointer}/{index}"),
        }
    }
}

pub(crate) fn is_schema(value: &Value) -> bool {
    value.is_object() || value.is_boolean()
}

fn is_names(value: &Value) -> bool {
    value.as_array().is_some_and(|names| names.iter().all(Value::is_string))
}

/// Visits a schema and then each of its subschemas, under the keywords of any draft. The visitor
/// is given the keyword that holds the subschema, and may change it before it is entered.
pub(crate) fn rewrite(schema: &mut Value, holder: &str, visit: &mut dyn FnMut(&str, &mut Value)) {
    visit(holder, schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (Form::of(keyword, Draft::V2020), value) {
            (Some(Form::Schemas | Form::SchemaOrSchemas), Value::Array(list)) => {
                list.iter_mut().for_each(|one| rewrite(one, keyword, visit));
            }
            (Some(Form::NamedSchemas | Form::NamedSchemasOrNames), Value::Object(map)) => {
                map.values_mut().for_each(|one| rewrite(one, keyword, visit));
            }
            (Some(Form::Schema | Form::SchemaOrSchemas), one) => rewrite(one, keyword, visit),
            _ => {}
        }
    }
}

/// A schema and all its subschemas, under the keywords of any draft, each with its pointer.
pub(crate) fn outline(schema: &Value) -> Vec<(String, &Value)> {
    let (mut found, mut pending) = (Vec::new(), vec![(String::new(), schema)]);
    while let Some((pointer, schema)) = pending.pop() {
        for (keyword, value) in schema.as_object().into_iter().flatten().rev() {
            let inner =
                Form::of(keyword, Draft::V2020).into_iter().flat_map(|form| form.subschemas(value));
            pending.extend(
                inner.rev().map(|(step, one)| (step.from(&child_pointer(&pointer, keyword)), one)),
            );
        }
        found.push((pointer, schema));
    }
    found
}
