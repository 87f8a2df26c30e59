//! The checks that look at one value and apply no subschema.

use std::{cmp::Ordering, collections::BTreeSet};

use serde_json::{Number, Value};

use super::{
    keyword::{Draft, Form, is_schema},
    node::{Assertion, Measure},
};
use crate::base::{
    budget::{Budget, Exhausted},
    decimal::Decimal,
    json::canonical,
    text::quoted,
};

impl Assertion {
    pub(super) fn holds(&self, value: &Value, budget: &mut Budget) -> Result<bool, Exhausted> {
        Ok(match (self, value) {
            (Self::Never, _) => false,
            (Self::Type(types), _) => types.iter().any(|&name| {
                name == type_of(value)
                    || name == "integer" && value.as_f64().is_some_and(|n| n.fract() == 0.0)
            }),
            (Self::Among(choices), _) => {
                let mut room = choices.longest;
                let is_short = is_within(value, &mut room);
                budget.ticks(8 * (choices.longest - room))?;
                is_short && choices.texts.contains(&canonical(value))
            }
            (Self::Bound { limit, side, is_exclusive }, Value::Number(number)) => {
                compare(number, limit)
                    .is_some_and(|order| order != *side && !(order.is_eq() && *is_exclusive))
            }
            (Self::MultipleOf(unit), Value::Number(number)) => is_multiple(number, unit),
            (Self::Size { of, limit, side }, _) => {
                budget.ticks(value.as_str().map_or(0, str::len) / 8)?;
                of.size(value).is_none_or(|size| size.cmp(limit) != *side)
            }
            (Self::Matches(pattern), Value::String(text)) => pattern.finds(text, budget)?,
            (Self::Unique, Value::Array(elements)) => {
                let texts: BTreeSet<_> = elements.iter().map(canonical).collect();
                let mut room = usize::MAX;
                is_within(value, &mut room);
                budget.ticks(64 * elements.len() + 8 * (usize::MAX - room))?;
                texts.len() == elements.len()
            }
            (Self::Required { names, given }, Value::Object(members)) => {
                names.iter().chain(given).try_for_each(|name| budget.lookup(name))?;
                given.as_ref().is_some_and(|given| !members.contains_key(given))
                    || names.iter().all(|name| members.contains_key(name))
            }
            (Self::WellFormed(form, draft), _) => is_well_formed(*form, *draft, value, budget)?,
            _ => true,
        })
    }

    /// Why it does not hold for this value.
    pub(super) fn complaint(&self, value: &Value) -> String {
        let extreme = |side: &Ordering| if side.is_lt() { "at least" } else { "at most" };
        match self {
            Self::Never => "is not allowed here".into(),
            Self::Type(types) => format!("want {}, but got {}", types.join(" or "), type_of(value)),
            Self::Among(choices) if choices.texts.len() == 1 => {
                format!("must be {}", choices.shown)
            }
            Self::Among(choices) => format!("must be one of {}", choices.shown),
            Self::Bound { limit, side, is_exclusive: true } => {
                format!(
                    "must be {} {limit}, but is {value}",
                    if side.is_lt() { "above" } else { "below" }
                )
            }
            Self::Bound { limit, side, .. } => {
                format!("must be {} {limit}, but is {value}", extreme(side))
            }
            Self::MultipleOf(unit) => format!("must be a multiple of {unit}, but is {value}"),
            Self::Size { of, limit, side } => {
                let size = of.size(value).unwrap_or_default();
                format!("must have {} {limit} {}, but has {size}", extreme(side), of.unit())
            }
            Self::Matches(pattern) => {
                format!("must match the pattern {}", quoted(pattern.source()))
            }
            Self::Unique => "must not hold the same item twice".into(),
            Self::Required { names, given } => {
                let missing = names.iter().filter(|name| value.get(name).is_none()).take(10);
                let missing = missing.map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
                let cause = given.as_ref().map(|given| format!(", which {} needs", quoted(given)));
                format!("missing properties {missing}{}", cause.unwrap_or_default())
            }
            Self::WellFormed(..) => "must be valid JSON Schema".into(),
        }
    }
}

impl Measure {
    fn size(self, value: &Value) -> Option<usize> {
        match self {
            Self::Characters => value.as_str().map(|text| text.chars().count()),
            Self::Elements => value.as_array().map(Vec::len),
            Self::Members => value.as_object().map(|members| members.len()),
        }
    }

    fn unit(self) -> &'static str {
        match self {
            Self::Characters => "characters",
            Self::Elements => "items",
            Self::Members => "properties",
        }
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Takes no more than the length of the value's text out of `room`, and stops when that is gone.
fn is_within(value: &Value, room: &mut usize) -> bool {
    let take = |room: &mut usize, bytes| room.checked_sub(bytes).map(|left| *room = left).is_some();
    take(room, 1)
        && match value {
            Value::String(text) => take(room, text.len()),
            Value::Array(elements) => elements.iter().all(|one| is_within(one, room)),
            Value::Object(members) => {
                members.iter().all(|(name, one)| take(room, name.len()) && is_within(one, room))
            }
            _ => true,
        }
}

/// Integers are compared as integers, since a double cannot tell the largest apart.
fn compare(one: &Number, other: &Number) -> Option<Ordering> {
    match one.as_i128().zip(other.as_i128()) {
        Some((one, other)) => Some(one.cmp(&other)),
        None => one.as_f64()?.partial_cmp(&other.as_f64()?),
    }
}

fn is_multiple(number: &Number, unit: &Number) -> bool {
    Decimal::of(number).zip(Decimal::of(unit)).is_some_and(|(one, unit)| one.is_multiple_of(unit))
}

fn is_well_formed(
    form: Form,
    draft: Draft,
    value: &Value,
    budget: &mut Budget,
) -> Result<bool, Exhausted> {
    let mut pending = vec![(form, value)];
    while let Some((form, value)) = pending.pop() {
        budget.step()?;
        budget.ticks(64 * value.as_array().map_or(0, Vec::len))?;
        if form.strict_refusal(value, draft).is_some() {
            return Ok(false);
        }
        for (_, schema) in form.subschemas(value) {
            budget.step()?;
            if !is_schema(schema) {
                return Ok(false);
            }
            for (keyword, value) in schema.as_object().into_iter().flatten() {
                budget.lookup(keyword)?;
                pending.extend(Form::of(keyword, draft).map(|form| (form, value)));
            }
        }
    }
    Ok(true)
}
