//! JSON pointers into a call's arguments, in which `*` stands for every element of an array.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::json::{MAX_DEPTH, child_pointer};

/// A JSON pointer such as `/path`, in which a step `*` stands for every element.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[cfg_attr(feature = "codegen", derive(ts_rs::TS, schemars::JsonSchema), ts(type = "string"))]
#[cfg_attr(feature = "codegen", schemars(extend("pattern" = "^/")))]
pub struct Pointer(Vec<String>);

/// What a pointer leads to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Found<'a> {
    Value(&'a Value),
    /// A member or element on the way is missing or null.
    Absent,
    /// A `*` met an array with no elements.
    Empty,
    /// A value on the way is of a type that has no such child.
    Mistyped,
}

impl Pointer {
    /// The unescaped steps. There is at least one.
    pub fn steps(&self) -> &[String] {
        &self.0
    }

    /// One result for each element under each `*`, so never none.
    pub(crate) fn select<'a>(&self, arguments: &'a Value) -> Vec<Found<'a>> {
        let mut found = Vec::new();
        select(&self.0, arguments, &mut found);
        found
    }

    /// Offers each selected value for replacement. An absent member is offered as null.
    pub(crate) fn replace(&self, arguments: &mut Value, new: &dyn Fn(&Value) -> Option<Value>) {
        replace(&self.0, arguments, new);
    }
}

fn select<'a>(steps: &[String], value: &'a Value, found: &mut Vec<Found<'a>>) {
    let Some((step, rest)) = steps.split_first() else {
        return found.push(Found::Value(value));
    };
    let child = match (value, step.as_str()) {
        (Value::Null, _) => None,
        (Value::Array(elements), "*") if elements.is_empty() => return found.push(Found::Empty),
        (Value::Array(elements), "*") => {
            return elements.iter().for_each(|element| select(rest, element, found));
        }
        (Value::Array(elements), _) => match step.parse::<usize>() {
            Ok(index) => elements.get(index),
            Err(_) => return found.push(Found::Mistyped),
        },
        (Value::Object(members), _) if step != "*" => members.get(step),
        _ => return found.push(Found::Mistyped),
    };
    match child {
        Some(child) => select(rest, child, found),
        None => found.push(Found::Absent),
    }
}

fn replace(steps: &[String], value: &mut Value, new: &dyn Fn(&Value) -> Option<Value>) {
    let Some((step, rest)) = steps.split_first() else {
        if let Some(replacement) = new(value) {
            *value = replacement;
        }
        return;
    };
    match value {
        Value::Array(elements) => {
            let chosen = |index: &usize| step == "*" || step.parse() == Ok(*index);
            for (_, element) in elements.iter_mut().enumerate().filter(|(index, _)| chosen(index)) {
                replace(rest, element, new);
            }
        }
        Value::Object(members) if step != "*" => match members.get_mut(step) {
            Some(member) => replace(rest, member, new),
            None if rest.is_empty() => {
                members.extend(new(&Value::Null).map(|member| (step.clone(), member)));
            }
            None => {}
        },
        _ => {}
    }
}

impl TryFrom<String> for Pointer {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let steps = text
            .strip_prefix('/')
            .ok_or("expected a JSON pointer, which starts with a slash, such as \"/path\"")?;
        let pointer =
            Self(steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect());
        if pointer.0.len() > MAX_DEPTH {
            return Err("the pointer is deeper than any arguments can be");
        }
        if pointer.to_string() != text {
            return Err("in a JSON pointer, write \"~\" as \"~0\"");
        }
        Ok(pointer)
    }
}

impl From<Pointer> for String {
    fn from(pointer: Pointer) -> Self {
        pointer.to_string()
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| f.write_str(&child_pointer("", step)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pointer(text: &str) -> Pointer {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_null_on_the_way_is_absence_and_another_type_is_not() {
        assert_eq!(pointer("/a/b").select(&json!({"a": null})), [Found::Absent]);
        assert_eq!(pointer("/a/b").select(&json!({"a": 1})), [Found::Mistyped]);
    }

    #[test]
    fn only_what_is_selected_is_replaced() {
        for (text, before, after) in [
            ("/a/1", json!({"a": [0, 0, 0]}), json!({"a": [0, 1, 0]})),
            ("/a/*", json!({"a": {"*": 0}}), json!({"a": {"*": 0}})),
            ("/a/b", json!({}), json!({})),
        ] {
            let mut value = before;
            pointer(text).replace(&mut value, &|_| Some(json!(1)));
            assert_eq!(value, after);
        }
    }

    #[test]
    fn a_pointer_is_written_as_it_was_read_and_ends_at_the_deepest_arguments() {
        assert_eq!(String::from(pointer("/a~1b/~0")), "/a~1b/~0");
        assert_eq!(pointer(&"/a".repeat(MAX_DEPTH)).steps().len(), MAX_DEPTH);
        assert!(Pointer::try_from("/a".repeat(MAX_DEPTH + 1)).is_err());
    }
}
