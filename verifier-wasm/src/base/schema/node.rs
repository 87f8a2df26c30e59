//! A compiled subschema. Every `usize` that stands for a subschema is an index into the nodes.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::{Number, Value};

use super::keyword::{Draft, Form};
use crate::base::{json::canonical, pattern::Pattern, text::shortened};

#[derive(Default)]
pub(super) struct Node {
    /// The document, or the part of it with an `$id`, that it lies in.
    pub(super) resource: usize,
    /// Those that ask what the others evaluated come last.
    pub(super) checks: Vec<Check>,
    /// OpenAPI's `nullable`: null passes, whatever the checks say.
    pub(super) takes_null: bool,
    /// The member names that it mentions.
    pub(super) names: BTreeSet<String>,
    /// The same, by their folded spelling.
    pub(super) folded_names: BTreeMap<String, String>,
}

pub(super) enum Check {
    Assert(Assertion),
    Reference(usize),
    /// The outermost resource that is being applied and has this anchor takes the target's place.
    DynamicReference(usize, String),
    AllOf(Vec<usize>),
    AnyOf(Vec<usize>),
    OneOf(Vec<usize>),
    Not(usize),
    If {
        test: usize,
        then: Option<usize>,
        otherwise: Option<usize>,
    },
    /// Applies when the object has this member.
    Dependent(String, usize),
    Members(Members),
    MemberNames(usize),
    Elements {
        first: Vec<usize>,
        rest: Option<usize>,
    },
    Contains {
        schema: usize,
        min: usize,
        max: usize,
        evaluates: bool,
    },
    UnevaluatedMembers(usize),
    UnevaluatedElements(usize),
}

pub(super) struct Members {
    pub(super) named: BTreeMap<String, usize>,
    pub(super) patterned: Vec<(Pattern, usize)>,
    pub(super) others: Option<usize>,
}

/// A check that applies no subschema.
pub(super) enum Assertion {
    Never,
    Type(Vec<&'static str>),
    Among(Choices),
    /// The value must not lie on `side` of the limit, nor at it if that is exclusive.
    Bound {
        limit: Number,
        side: Ordering,
        is_exclusive: bool,
    },
    MultipleOf(Number),
    Size {
        of: Measure,
        limit: usize,
        side: Ordering,
    },
    Matches(Pattern),
    Unique,
    /// These members must be there, always or when `given` is.
    Required {
        names: Vec<String>,
        given: Option<String>,
    },
    /// What a reference into a draft's own meta-schema asks for.
    WellFormed(Form, Draft),
}

#[derive(Clone, Copy)]
pub(super) enum Measure {
    Characters,
    Elements,
    Members,
}

/// The values of an `enum` or a `const`.
pub(super) struct Choices {
    /// The canonical text of each.
    pub(super) texts: BTreeSet<String>,
    /// The length of the longest text, which no larger value needs comparing with.
    pub(super) longest: usize,
    /// The first few, for a message.
    pub(super) shown: String,
}

impl Choices {
    pub(super) fn of(values: &[Value]) -> Self {
        let texts: Vec<_> = values.iter().map(canonical).collect();
        let longest = texts.iter().map(String::len).max().unwrap_or(0);
        Self {
            longest,
            shown: shortened(&texts.join(", "), 200),
            texts: texts.into_iter().collect(),
        }
    }
}
