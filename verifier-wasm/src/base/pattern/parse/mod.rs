//! Reads a pattern into a tree.

mod escape;

use std::ops::Range;

use self::escape::Escaped;
use super::class::{Class, Item, LINE_END};

/// It bounds every recursion over a tree.
const MAX_NESTING: usize = 100;

pub(super) enum Tree {
    /// One character of the class with this index.
    One(usize),
    Edge(Edge),
    Sequence(Vec<Tree>),
    Choice(Vec<Tree>),
    Group(usize, Box<Tree>),
    Look {
        behind: bool,
        negated: bool,
        body: Box<Tree>,
    },
    Repeat(Box<Tree>, Repeat),
    /// The text of the group with this number or name.
    Backreference {
        group: String,
        ignores_case: bool,
    },
}

pub(super) struct Repeat {
    pub(super) min: usize,
    pub(super) max: Option<usize>,
    pub(super) is_greedy: bool,
    /// The groups inside, which each round forgets.
    pub(super) groups: Range<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Edge {
    Start,
    End,
    LineStart,
    LineEnd,
    Word,
    NotWord,
}

pub(super) struct Parsed {
    pub(super) tree: Tree,
    pub(super) classes: Vec<Class>,
    /// The name of each capturing group, empty if it has none.
    pub(super) groups: Vec<String>,
    pub(super) has_backreference: bool,
    pub(super) is_standard: bool,
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    multiline: bool,
    dot_all: bool,
    verbose: bool,
    python: bool,
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    is_loose: bool,
    /// Whether it has something that Pydantic's engine refuses, so that it is for Python's `re`.
    needs_re: bool,
    /// The same, once a first reading has found it out.
    is_re: bool,
    /// Whether it has a class that means something else in Pydantic's engine.
    has_set_operation: bool,
    /// How many groups the whole pattern has, once a first reading has counted them.
    group_count: Option<usize>,
    backreferences: Vec<String>,
    classes: Vec<Class>,
    groups: Vec<String>,
}

type Reading<T> = Result<T, &'static str>;

pub(super) fn parse(source: &str) -> Result<Parsed, &'static str> {
    let read = |group_count, is_re| {
        let mut parser = Parser { rest: source, group_count, is_re, ..Parser::default() };
        let tree = parser.choice(0)?;
        if parser.rest.is_empty() { Ok((parser, tree)) } else { Err("a \")\" closes no group") }
    };
    let (mut parser, mut tree) = read(None, false)?;
    if !parser.backreferences.is_empty() || parser.needs_re {
        (parser, tree) = read(Some(parser.groups.len()), true)?;
    } else if parser.has_set_operation {
        return Err(
            "Pydantic reads a nested class or an operation on classes here, which the gate cannot",
        );
    }
    let Parser { classes, groups, backreferences, is_loose, .. } = parser;
    if backreferences.iter().any(|name| name.parse::<usize>().is_err() && !groups.contains(name)) {
        return Err("a back-reference names no group");
    }
    let has_backreference = !backreferences.is_empty();
    Ok(Parsed { tree, classes, groups, has_backreference, is_standard: !is_loose })
}

impl<'a> Parser<'a> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (text, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(text)
    }

    fn choice(&mut self, depth: usize) -> Reading<Tree> {
        if depth > MAX_NESTING {
            return Err("its groups are nested over 100 deep");
        }
        let (mut choices, mut terms) = (Vec::new(), Vec::new());
        while self.has_more() {
            if self.eat("|") {
                choices.push(Tree::Sequence(std::mem::take(&mut terms)));
            } else {
                terms.push(self.term(depth)?);
            }
        }
        choices.push(Tree::Sequence(terms));
        Ok(Tree::Choice(choices))
    }

    fn has_more(&mut self) -> bool {
        while self.flags.verbose && self.rest.starts_with(|c: char| c == '#' || c.is_whitespace()) {
            if self.next() == Some('#') && self.until("\n").is_none() {
                self.rest = "";
            }
        }
        !self.rest.is_empty() && !self.rest.starts_with(')')
    }

    fn term(&mut self, depth: usize) -> Reading<Tree> {
        let first_group = self.groups.len();
        if self.counts().is_some() {
            return Err("a repeat follows nothing that can be repeated");
        }
        let atom = self.atom(depth)?;
        let Some((min, max)) = self.has_more().then(|| self.counts()).flatten() else {
            return Ok(atom);
        };
        if max.is_some_and(|max| max < min) {
            return Err("a repeat's counts are out of order");
        }
        self.is_loose |= matches!(atom, Tree::Edge(_) | Tree::Look { .. });
        let (is_greedy, groups) = (!self.eat("?"), first_group..self.groups.len());
        Ok(Tree::Repeat(atom.into(), Repeat { min, max, is_greedy, groups }))
    }

    fn counts(&mut self) -> Option<(usize, Option<usize>)> {
        for (sign, counts) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(sign) {
                return Some(counts);
            }
        }
        let inside = self.rest.strip_prefix('{')?;
        let after = inside.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
        let (counts, rest) = (inside.strip_suffix(after)?, after.strip_prefix('}')?);
        // No text is as long as the cap, and it is the same number on every machine.
        let number = |digits: &str| {
            let is_number = !digits.is_empty() && !digits.contains(',');
            is_number.then(|| digits.parse().unwrap_or(usize::MAX).min(1 << 30))
        };
        let (min, max) = counts.split_once(',').unwrap_or((counts, counts));
        let is_open = self.flags.python && min.is_empty() && counts.contains(',');
        self.needs_re |= is_open;
        let counts = (
            if is_open { 0 } else { number(min)? },
            if max.is_empty() { None } else { Some(number(max)?) },
        );
        self.rest = rest;
        Some(counts)
    }

    fn atom(&mut self, depth: usize) -> Reading<Tree> {
        let Flags { multiline, dot_all, python, .. } = self.flags;
        let line_end = if python { "\n\n" } else { LINE_END };
        Ok(match self.next().ok_or("it ends too early")? {
            '^' if python && multiline => self.spelt(r"(?<![^\n])")?,
            '$' if python && multiline => self.spelt(r"(?![^\n])")?,
            '$' if python && self.is_re => self.spelt(r"(?=\n?\z)")?,
            '^' => Tree::Edge(if multiline { Edge::LineStart } else { Edge::Start }),
            '$' => Tree::Edge(if multiline { Edge::LineEnd } else { Edge::End }),
            '.' => self.one(vec![Item::Ranges(if dot_all { "" } else { line_end })], true),
            '(' => self.group(depth + 1)?,
            '[' => {
                let is_negated = self.eat("^");
                let items = self.class()?;
                self.one(items, is_negated)
            }
            '\\' => match self.escaped_term()? {
                Some(tree) => tree,
                None => {
                    let item = self.escaped(false)?.into();
                    self.one(vec![item], false)
                }
            },
            c => {
                self.is_loose |= matches!(c, '{' | '}' | ']');
                self.one(vec![Escaped::Point(c.into()).into()], false)
            }
        })
    }

    /// The tree of something that Python spells in a shorter way.
    fn spelt(&mut self, source: &'static str) -> Reading<Tree> {
        let (rest, needs_re) = (std::mem::replace(&mut self.rest, source), self.needs_re);
        let tree = self.choice(0);
        (self.rest, self.needs_re) = (rest, needs_re);
        tree
    }

    fn one(&mut self, items: Vec<Item>, is_negated: bool) -> Tree {
        self.classes.push(Class::new(items, is_negated, self.flags.ignores_case));
        Tree::One(self.classes.len() - 1)
    }

    fn group(&mut self, depth: usize) -> Reading<Tree> {
        let outer = self.flags;
        let look = ["?=", "?!", "?<=", "?<!"].into_iter().find(|sign| self.eat(sign));
        self.is_loose |= look.is_none() && self.rest.starts_with("?P");
        self.needs_re |= self.flags.python && look.is_some();
        if self.flags.python && self.eat("?P=") {
            let group = self.until(")").ok_or("a group is not closed")?.to_owned();
            self.backreferences.push(group.clone());
            return Ok(Tree::Backreference { group, ignores_case: self.flags.ignores_case });
        }
        let name = if look.is_some() || self.eat("?:") {
            None
        } else if self.eat("?<") || self.eat("?P<") {
            let name = self.until(">").filter(|name| is_group_name(name));
            Some(name.ok_or("a group's name is not valid")?)
        } else if self.eat("?") {
            if self.read_flags()? == ')' {
                return Ok(Tree::Sequence(Vec::new()));
            }
            None
        } else {
            Some("")
        };
        let number = self.groups.len();
        self.is_loose |=
            name.is_some_and(|name| !name.is_empty() && self.groups.iter().any(|n| n == name));
        self.groups.extend(name.map(Into::into));
        let body = Box::new(self.choice(depth)?);
        self.flags = outer;
        match (self.eat(")"), look, name) {
            (false, ..) => Err("a group is not closed"),
            (_, Some(sign), _) => {
                Ok(Tree::Look { behind: sign.contains('<'), negated: sign.contains('!'), body })
            }
            (_, _, Some(_)) => Ok(Tree::Group(number, body)),
            _ => Ok(*body),
        }
    }

    /// Reads the rest of `(?i:` or `(?-s)`, and gives the character that ends it.
    fn read_flags(&mut self) -> Reading<char> {
        self.is_loose = true;
        let mut on = true;
        loop {
            match self.next() {
                Some('i') => self.flags.ignores_case = on,
                Some('m') => self.flags.multiline = on,
                Some('s') => self.flags.dot_all = on,
                Some('x') => self.flags.verbose = on,
                Some('u') => self.flags.python = on,
                Some('U') => {}
                Some('-') if on => on = false,
                Some(end @ (':' | ')')) => return Ok(end),
                _ => return Err("JavaScript has no such kind of group"),
            }
        }
    }
}

fn is_group_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_numeric())
        && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '$'))
}
