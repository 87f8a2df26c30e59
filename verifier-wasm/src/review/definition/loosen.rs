//! Makes a served schema fit for a manifest, which holds only valid schemas.
//! Whatever fitted the schema before still fits it afterwards.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::base::{
    json::child_pointer,
    schema::{
        Schema,
        keyword::{Draft, Form, is_schema, only_describes},
    },
};
use crate::documents::manifest::stored_number;

/// A change can break a reference or loosen its target, which the next round sees to.
const MAX_ROUNDS: usize = 10;
const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// Keywords that go when another does, because they would grow stricter without it.
const FOLLOWERS: [(&str, &str); 5] = [
    ("properties", "additionalProperties"),
    ("patternProperties", "additionalProperties"),
    ("prefixItems", "items"),
    ("if", "then"),
    ("if", "else"),
];

/// Changes a manifest's member until it is legal, and returns a sentence for each change.
pub(super) fn make_legal(member: &str, value: &mut Value) -> Vec<String> {
    let root = child_pointer("", member);
    let mut walk =
        Walk { ignores_beside_reference: Draft::of(value) < Draft::V2019, ..Walk::default() };
    for _ in 0..MAX_ROUNDS {
        let mistakes = if member == "input_schema" { Schema::mistakes(value) } else { Vec::new() };
        // Without a type for the arguments as a whole, there is nothing to go by.
        let mendable = mistakes.into_iter().filter(|one| !matches!(&*one.pointer, "" | "/type"));
        walk.mistakes =
            mendable.map(|one| (format!("{root}{}", one.pointer), one.problem)).collect();
        let before = walk.changes.len();
        walk.has_loosened |= walk.schema(&root, value);
        if walk.changes.len() == before {
            break;
        }
    }
    walk.changes
}

/// Each method says whether its subschema now lets more through.
#[derive(Default)]
struct Walk {
    ignores_beside_reference: bool,
    /// What is wrong, by pointer.
    mistakes: BTreeMap<String, String>,
    /// Once anything is looser, any reference is taken to lead there.
    has_loosened: bool,
    /// Whether a keyword is gone that could mark members or elements as evaluated.
    has_lost_applicator: bool,
    changes: Vec<String>,
}

type Keywords = Map<String, Value>;

impl Walk {
    fn schema(&mut self, at: &str, value: &mut Value) -> bool {
        if let Some(problem) = self.mistakes.get(at).filter(|_| !is_schema(value)) {
            self.changes.push(format!("emptied {at}: {problem}"));
            *value = json!({});
            return true;
        }
        let Value::Object(schema) = value else { return false };
        let keywords = Vec::from_iter(schema.keys().cloned());
        keywords.iter().filter(|keyword| self.keyword(at, keyword, schema)).count() > 0
    }

    fn keyword(&mut self, at: &str, keyword: &str, schema: &mut Keywords) -> bool {
        let here = child_pointer(at, keyword);
        if let Some(problem) = self.mistakes.get(&here).cloned() {
            return self.drop(at, keyword, schema, &problem);
        }
        if self.has_lost_applicator && keyword.starts_with("unevaluated") {
            return self.drop(at, keyword, schema, "it would refuse more without what was dropped");
        }
        let Some(value) = schema.get_mut(keyword) else { return false };
        let inner = Form::of(keyword, Draft::V2020).map(|form| form.subschemas(value));
        let places: Vec<_> = inner.into_iter().flatten().map(|(step, _)| step.from("")).collect();
        if !places.is_empty() {
            let is_looser = |place: &&String| {
                value
                    .pointer_mut(place)
                    .is_some_and(|one| self.schema(&format!("{here}{place}"), one))
            };
            return places.iter().filter(is_looser).count() > 0
                && self.undo_reversal(at, keyword, schema);
        }
        if is_legal(value) {
            return self.has_loosened && REFERENCES.contains(&keyword);
        }
        self.drop(at, keyword, schema, "a manifest would read an object in it as a number")
    }

    /// Under some keywords, a subschema that lets more through makes the whole let less through.
    fn undo_reversal(&mut self, at: &str, keyword: &str, schema: &mut Keywords) -> bool {
        let cause = "with a looser subschema it would refuse more";
        match keyword {
            "not" | "if" => _ = self.drop(at, keyword, schema, cause),
            "contains" => _ = self.drop(at, "maxContains", schema, cause),
            "oneOf" if !schema.contains_key("anyOf") => {
                self.changes.push(format!("changed {at}/oneOf to anyOf: {cause}"));
                let choices = schema.shift_remove(keyword);
                schema.extend(choices.map(|choices| ("anyOf".into(), choices)));
            }
            "oneOf" => _ = self.drop(at, keyword, schema, cause),
            _ => {}
        }
        true
    }

    fn drop(&mut self, at: &str, keyword: &str, schema: &mut Keywords, cause: &str) -> bool {
        let Some(value) = schema.shift_remove(keyword) else { return false };
        self.changes.push(format!("dropped {}: {cause}", child_pointer(at, keyword)));
        let Some(form) = Form::of(keyword, Draft::V2020).filter(|_| !only_describes(keyword))
        else {
            return false;
        };
        self.has_lost_applicator |= REFERENCES.contains(&keyword)
            || keyword != "not" && !form.subschemas(&value).is_empty();
        let is_ignored = |other: &str| {
            let asserts = Form::of(other, Draft::V7).is_some() && !only_describes(other);
            keyword == "$ref"
                && self.ignores_beside_reference
                && asserts
                && !other.starts_with('$')
                && other != "definitions"
        };
        let follows = |other: &&String| FOLLOWERS.contains(&(keyword, other)) || is_ignored(other);
        for follower in Vec::from_iter(schema.keys().filter(follows).cloned()) {
            self.drop(at, &follower, schema, &format!("it goes with {keyword}"));
        }
        true
    }
}

fn is_legal(value: &Value) -> bool {
    match value {
        _ if stored_number(value).is_some() => false,
        Value::Array(elements) => elements.iter().all(is_legal),
        Value::Object(members) => members.values().all(is_legal),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_goes_and_the_rest_stays() {
        let mut schema = json!({"required": ["a"], "additionalProperties": false, "properties": {
            "a": {"type": "string", "required": true, "pattern": "("},
            "b": {"$ref": "#/$defs/Missing"}, "c": "string", "d": {"type": "any"},
        }});
        assert_eq!(make_legal("input_schema", &mut schema).len(), 5);
        let properties = json!({"a": {"type": "string"}, "b": {}, "c": {}, "d": {}});
        assert_eq!(
            schema,
            json!({"required": ["a"], "additionalProperties": false, "properties": properties})
        );
    }

    #[test]
    fn a_dropped_default_leaves_one_of_alone() {
        let mut schema =
            json!({"oneOf": [{"default": {"$units": 5, "$places": 1}}, {"type": "string"}]});
        make_legal("input_schema", &mut schema);
        assert_eq!(schema, json!({"oneOf": [{}, {"type": "string"}]}));
    }
}
