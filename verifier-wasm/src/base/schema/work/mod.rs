//! Bounds the work of validation before it starts. The validator has no limit of its own, and a
//! few `$ref`s can make a small schema exponential. Every estimate here errs high.

mod graph;

use serde_json::Value;

use self::graph::Node;
use super::pattern;
use crate::base::Invalid;

/// A step is one subschema applied to one value; the validator takes about a second for this many.
const MAX_STEPS: usize = 1_000_000;
/// Subschemas applied inside one another: five for each level of the deepest arguments.
const MAX_NESTING: usize = 500;
/// The bytes of text that one step scans with a one-state pattern.
const BYTES_PER_STEP: usize = 128;
/// The subschemas of a built-in meta-schema that apply to one value.
const META_SCHEMA_STEPS: usize = 20;

/// A schema reduced to which subschemas apply to which values. The root is the first node.
pub(super) struct Work(Vec<Node>);

impl Work {
    pub(super) fn of(schema: &Value) -> Result<Self, Invalid> {
        graph::build(schema).map(Self)
    }

    pub(super) fn check(&self, arguments: &Value) -> Result<(), String> {
        let mut walk = Walk { nodes: &self.0, steps_left: MAX_STEPS, stack: Vec::new() };
        walk.apply(0, arguments, 0).ok_or_else(|| {
            format!(
                "checking these arguments against the schema is over the limit of {MAX_STEPS} steps or {MAX_NESTING} nested subschemas; send less, or simplify the schema"
            )
        })
    }
}

struct Walk<'a> {
    nodes: &'a [Node],
    steps_left: usize,
    stack: Vec<usize>,
}

impl Walk<'_> {
    /// The stack from `since` on holds the nodes that are being applied to this same value.
    fn apply(&mut self, index: usize, value: &Value, since: usize) -> Option<()> {
        let node = self.nodes.get(index)?;
        self.spend(node.steps + (self.stack.len() - since) / 16)?;
        if self.stack.get(since..)?.contains(&index) {
            // The validator stops at a reference cycle too.
            return Some(());
        }
        if self.stack.len() == MAX_NESTING {
            return None;
        }
        self.stack.push(index);
        self.spend(own_steps(node, value))?;
        node.in_place.iter().try_for_each(|&next| self.apply(next, value, since))?;
        self.apply_to_children(node, value)?;
        self.stack.pop();
        Some(())
    }

    fn apply_to_children(&mut self, node: &Node, value: &Value) -> Option<()> {
        let since = self.stack.len();
        for (name, member) in value.as_object().into_iter().flatten() {
            self.spend(name.len().saturating_mul(node.name_scans) / BYTES_PER_STEP)?;
            let named = node.properties.get(name).or(node.other_members.as_ref());
            for &next in named.into_iter().chain(&node.every_member) {
                self.apply(next, member, since)?;
            }
            if let Some(next) = node.member_names {
                self.apply(next, &name.as_str().into(), since)?;
            }
        }
        for (position, element) in value.as_array().into_iter().flatten().enumerate() {
            let placed = node.positions.iter().filter_map(|list| list.get(position));
            for &next in placed.chain(&node.every_element) {
                self.apply(next, element, since)?;
            }
        }
        Some(())
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }
}

fn own_steps(node: &Node, value: &Value) -> usize {
    match value {
        _ if node.leaves_document => size(value, true).saturating_mul(META_SCHEMA_STEPS),
        Value::String(text) if node.holds_pattern => size(value, true).saturating_add(text.len()),
        Value::String(text) => text.len().saturating_mul(node.text_scans) / BYTES_PER_STEP,
        Value::Array(_) if node.compares_elements => size(value, false),
        Value::Array(elements) => elements.len() / 16,
        Value::Object(members) => members.len() / 16,
        _ => 0,
    }
}

/// The steps to read a whole value once, or also to parse each of its strings as a pattern.
fn size(value: &Value, as_patterns: bool) -> usize {
    let text = |text: &str| {
        let parsing = if as_patterns { pattern::translation(text) } else { 0 };
        parsing.saturating_add(text.len() / BYTES_PER_STEP)
    };
    let member = |(name, value): (&String, _)| text(name).saturating_add(size(value, as_patterns));
    match value {
        Value::String(value) => text(value).saturating_add(1),
        Value::Array(elements) => {
            elements.iter().map(|value| size(value, as_patterns)).fold(1, usize::saturating_add)
        }
        Value::Object(members) => members.iter().map(member).fold(1, usize::saturating_add),
        _ => 1,
    }
}
