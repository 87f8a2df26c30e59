//! Weighs a regular expression before anything compiles it.

use regex_syntax::ast::{Ast, RepetitionKind, RepetitionRange, parse::Parser};

/// Longer than any pattern in a public tool definition.
const MAX_BYTES: usize = 2048;
/// A Unicode property compiles to about this many times the states of a plain class.
const PROPERTY_WEIGHT: usize = 50;

/// What a pattern costs, in states of its automaton.
pub(super) struct Weight {
    pub(super) to_compile: usize,
    pub(super) per_byte: usize,
}

pub(super) fn weigh(pattern: &str) -> Result<Weight, String> {
    if pattern.len() > MAX_BYTES {
        return Err(format!("a pattern is over the limit of {MAX_BYTES} bytes; shorten it"));
    }
    // The validator rewrites `\cA`, which this parser lacks; it reports any other fault itself.
    let pattern = pattern.replace("\\c", "\\\\");
    let per_byte = Parser::new().parse(&pattern).map_or(1, |tree| states(&tree, &pattern));
    Ok(Weight { to_compile: per_byte.saturating_add(translation(&pattern)), per_byte })
}

/// The validator parses a pattern again for each escape that it translates from ECMAScript.
pub(super) fn translation(pattern: &str) -> usize {
    pattern.matches('\\').count().saturating_mul(pattern.len()) / 16
}

fn states(tree: &Ast, pattern: &str) -> usize {
    let sum = |trees: &[Ast]| {
        trees.iter().fold(0_usize, |sum, tree| sum.saturating_add(states(tree, pattern)))
    };
    match tree {
        Ast::Concat(concat) => sum(&concat.asts),
        Ast::Alternation(alternation) => sum(&alternation.asts),
        Ast::Group(group) => states(&group.ast, pattern),
        Ast::Repetition(repetition) => {
            let times = match repetition.op.kind {
                RepetitionKind::Range(
                    RepetitionRange::Exactly(times)
                    | RepetitionRange::AtLeast(times)
                    | RepetitionRange::Bounded(_, times),
                ) => times.max(1),
                _ => 1,
            };
            states(&repetition.ast, pattern).saturating_mul(times as usize)
        }
        leaf => {
            let text = pattern.get(leaf.span().start.offset..leaf.span().end.offset);
            let has_property =
                text.is_some_and(|text| text.contains("\\p") || text.contains("\\P"));
            if has_property { PROPERTY_WEIGHT } else { 1 }
        }
    }
}
