//! A condition on a call's arguments.

use std::{
    cmp::Ordering,
    collections::{BTreeSet, HashSet},
    fmt,
    mem::{Discriminant, discriminant},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Effect;
use crate::base::{
    glob,
    json::canonical,
    pointer::{Found, Pointer},
    text::{shortened, visible},
};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
#[cfg_attr(feature = "codegen", derive(schemars::JsonSchema), schemars(with = "Written"))]
pub(crate) struct Condition {
    pub(crate) argument: Pointer,
    op: Operator,
    value: Value,
    /// For the equality and membership operators: the canonical text of each value, and its type.
    members: BTreeSet<String>,
    types: HashSet<Discriminant<Value>>,
}

/// An absent or wrongly typed argument meets it for deny and approve rules, never for allow rules.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "codegen", derive(schemars::JsonSchema), schemars(inline))]
struct Written {
    /// A JSON pointer into the arguments, in which `*` stands for every element.
    argument: Pointer,
    op: Operator,
    /// What the argument is compared with.
    value: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "codegen", derive(schemars::JsonSchema))]
enum Operator {
    Eq,
    Ne,
    In,
    NotIn,
    Lt,
    Le,
    Gt,
    Ge,
    Glob,
    NotGlob,
    Exists,
}

display_as_serialized!(Operator);

impl Condition {
    pub(crate) fn holds(&self, arguments: &Value, effect: Effect) -> bool {
        effect.is_met_by(self.argument.select(arguments).into_iter().map(|one| self.answer(one)))
    }

    /// Whether a value of this type could give a clear answer.
    pub(crate) fn can_compare(&self, example: &Value) -> bool {
        self.answer(Found::Value(example)).is_some()
    }

    /// `None` is doubt.
    fn answer(&self, found: Found<'_>) -> Option<bool> {
        if self.op == Operator::Exists {
            return Some(self.value == matches!(found, Found::Value(_)));
        }
        let given = match found {
            Found::Value(given) => given,
            Found::Empty => return Some(false),
            Found::Absent | Found::Mistyped => return None,
        };
        let is_member = || {
            let comparable = self.types.contains(&discriminant(given));
            comparable.then(|| self.members.contains(&canonical(given)))
        };
        let order = || given.as_f64()?.partial_cmp(&self.value.as_f64()?);
        let fits = || Some(glob::matches(self.value.as_str()?, given.as_str()?));
        match self.op {
            Operator::Eq | Operator::In => is_member(),
            Operator::Ne | Operator::NotIn => is_member().map(|yes| !yes),
            Operator::Lt => order().map(Ordering::is_lt),
            Operator::Le => order().map(Ordering::is_le),
            Operator::Gt => order().map(Ordering::is_gt),
            Operator::Ge => order().map(Ordering::is_ge),
            Operator::Glob => fits(),
            Operator::NotGlob => fits().map(|yes| !yes),
            Operator::Exists => None,
        }
    }
}

impl TryFrom<Written> for Condition {
    type Error = String;

    fn try_from(Written { argument, op, value }: Written) -> Result<Self, String> {
        use Operator::*;
        let needs = |what| Err(format!("the operator \"{op}\" needs {what} as its \"value\""));
        let listed = match (op, &value) {
            (Eq | Ne, _) => std::slice::from_ref(&value),
            (In | NotIn, Value::Array(values)) if !values.is_empty() => values,
            (Lt | Le | Gt | Ge, Value::Number(_))
            | (Glob | NotGlob, Value::String(_))
            | (Exists, Value::Bool(_)) => &[],
            (In | NotIn, _) => return needs("a list that is not empty"),
            (Lt | Le | Gt | Ge, _) => return needs("a number"),
            (Glob | NotGlob, _) => return needs("a string"),
            (Exists, _) => return needs("true or false"),
        };
        let members = listed.iter().map(canonical).collect();
        let types = listed.iter().map(discriminant).collect();
        Ok(Self { argument, op, value, members, types })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{} {} {}", self.argument, self.op, self.value);
        f.write_str(&visible(&shortened(&text, 200)))
    }
}
