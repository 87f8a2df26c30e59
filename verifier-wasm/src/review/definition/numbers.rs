//! Manifests hold integers only, and real schemas sometimes do not.

use serde_json::{Map, Value};

use crate::base::json::{MAX_INTEGER, child_pointer};

const LIMIT: f64 = MAX_INTEGER as f64;

/// Keywords whose members are schemas under names that are not keywords.
const NAMED_SCHEMAS: &[&str] = &[
    "properties",
    "patternProperties",
    "$defs",
    "definitions",
    "dependentSchemas",
    "dependencies",
];
/// Keywords that hold a schema or a list of them.
const SCHEMAS: &[&str] = &[
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Moves each illegal bound in a manifest's member outward to a legal integer, and drops whatever
/// else holds an illegal number. Returns a sentence for each change.
pub(super) fn make_legal(member: &str, value: &mut Value) -> Vec<String> {
    // Arguments end at the limit anyway. Results do not, and clients check them against the schema.
    let mut walk = Walk { may_clamp: member == "input_schema", changes: Vec::new() };
    walk.schemas(&child_pointer("", member), value);
    walk.changes
}

struct Walk {
    may_clamp: bool,
    changes: Vec<String>,
}

impl Walk {
    fn schemas(&mut self, at: &str, value: &mut Value) {
        match value {
            Value::Object(schema) => self.schema(at, schema),
            Value::Array(list) => {
                for (index, schema) in list.iter_mut().enumerate() {
                    self.schemas(&format!("{at}/{index}"), schema);
                }
            }
            _ => {}
        }
    }

    fn schema(&mut self, at: &str, schema: &mut Map<String, Value>) {
        schema.retain(|keyword, value| {
            let at = child_pointer(at, keyword);
            match value {
                Value::Object(named) if NAMED_SCHEMAS.contains(&keyword.as_str()) => named
                    .iter_mut()
                    .for_each(|(name, schema)| self.schemas(&child_pointer(&at, name), schema)),
                _ if SCHEMAS.contains(&keyword.as_str()) => self.schemas(&at, value),
                _ if is_legal(value) => {}
                _ => return self.widen(&at, keyword, value),
            }
            true
        });
    }

    /// Whether the keyword stays.
    fn widen(&mut self, at: &str, keyword: &str, value: &mut Value) -> bool {
        let outward = value.as_f64().and_then(|bound| match keyword {
            "minimum" | "exclusiveMinimum" => Some(bound.floor()),
            "maximum" | "exclusiveMaximum" | "maxLength" | "maxItems" | "maxProperties" => {
                Some(bound.ceil())
            }
            _ => None,
        });
        let Some(bound) = outward.filter(|bound| self.may_clamp || bound.abs() <= LIMIT) else {
            self.changes.push(format!("dropped {at}: a manifest cannot hold a number in it"));
            return false;
        };
        let bound = bound.clamp(-LIMIT, LIMIT) as i64;
        self.changes.push(format!("changed {at} from {value} to {bound}"));
        *value = bound.into();
        true
    }
}

fn is_legal(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            number.as_f64().is_some_and(|number| number.fract() == 0.0 && number.abs() <= LIMIT)
        }
        Value::Array(elements) => elements.iter().all(is_legal),
        Value::Object(members) => members.values().all(is_legal),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn bounds_move_outward_and_other_illegal_numbers_go() {
        let mut schema = json!({"properties": {
            "default": {"minimum": -0.5, "exclusiveMaximum": 0.25, "default": 0.1, "multipleOf": 0.05},
            "minimum": {"anyOf": [{"maximum": 1u64 << 62, "examples": [1, 2.5], "default": 2}]},
        }});
        let changes = make_legal("input_schema", &mut schema);
        assert_eq!(
            schema["properties"],
            json!({
                "default": {"minimum": -1, "exclusiveMaximum": 1},
                "minimum": {"anyOf": [{"maximum": MAX_INTEGER, "default": 2}]},
            })
        );
        assert_eq!(changes.len(), 6);
        assert_eq!(changes[0], "changed /input_schema/properties/default/minimum from -0.5 to -1");
    }

    #[test]
    fn a_huge_bound_on_a_result_is_dropped_so_that_no_valid_result_fails() {
        let mut schema = json!({"maximum": i64::MAX, "minimum": 0.5});
        make_legal("output_schema", &mut schema);
        assert_eq!(schema, json!({"minimum": 0}));
    }
}
