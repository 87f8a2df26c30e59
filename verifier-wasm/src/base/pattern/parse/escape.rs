//! Reads what follows a backslash, and what stands between square brackets.

use super::{Edge, Parser, Reading, Tree, is_group_name};
use crate::base::pattern::class::{DIGIT, Item, SPACE, WORD};

pub(super) enum Escaped {
    Point(u32),
    Set(Item),
}

impl From<Escaped> for Item {
    fn from(escaped: Escaped) -> Self {
        match escaped {
            Escaped::Point(point) => Self::Range(point, point),
            Escaped::Set(item) => item,
        }
    }
}

impl Parser<'_> {
    /// An escape that stands for something other than one character.
    pub(super) fn escaped_term(&mut self) -> Reading<Option<Tree>> {
        use Edge::*;
        if self.flags.python {
            if self.eat("b") {
                return self.spelt(r"(?<=\w)(?!\w)|(?<!\w)(?=\w)").map(Some);
            } else if self.eat("B") {
                return self.spelt(r"(?<=\w)(?=\w)|(?<!\w)(?!\w)").map(Some);
            } else if self.rest.starts_with(['<', '>', 'N']) {
                return Err("the gate cannot read \\<, \\> or \\N as Python's engines do");
            }
            self.needs_re |= self.rest.starts_with('Z');
        }
        let edges = [("b", Word), ("B", NotWord), ("A", Start), ("z", End), ("Z", End)];
        if let Some((_, edge)) = edges.into_iter().find(|(letter, _)| self.eat(letter)) {
            self.is_loose |= matches!(edge, Start | End);
            return Ok(Some(Tree::Edge(edge)));
        }
        let after = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = self.rest.strip_suffix(after).filter(|digits| !digits.starts_with('0'));
        let number = digits.and_then(|digits| digits.parse::<usize>().ok());
        let group = match number.filter(|&n| self.group_count.is_none_or(|count| n <= count)) {
            Some(number) => {
                self.rest = after;
                number.to_string()
            }
            None if self.eat("k<") => {
                let name = self.until(">").filter(|name| is_group_name(name));
                name.ok_or("a back-reference names no group")?.into()
            }
            None => return Ok(None),
        };
        self.backreferences.push(group.clone());
        Ok(Some(Tree::Backreference { group, ignores_case: self.flags.ignores_case }))
    }

    pub(super) fn escaped(&mut self, in_class: bool) -> Reading<Escaped> {
        let before = self.rest;
        let letter = self.next().ok_or("it ends with a backslash")?;
        let set = |item: Item| Ok(Escaped::Set(item.negated(letter.is_ascii_uppercase())));
        if let Some(item) = self.flags.python.then(|| Item::unicode(letter, self.is_re)).flatten() {
            return set(item);
        }
        let point = match letter {
            'a' if self.flags.python => Some(7),
            'd' | 'D' => return set(Item::Ranges(DIGIT)),
            's' | 'S' => return set(Item::Ranges(SPACE)),
            'w' | 'W' => return set(Item::Ranges(WORD)),
            'p' | 'P' => {
                return set(self.property().ok_or("it names no known Unicode property")?);
            }
            'b' => Some(8),
            't' => Some(9),
            'n' => Some(10),
            'v' => Some(11),
            'f' => Some(12),
            'r' => Some(13),
            'c' => {
                let is_control = |c: &char| {
                    c.is_ascii_alphabetic() || in_class && (c.is_ascii_digit() || *c == '_')
                };
                let control = self.next().filter(is_control);
                self.is_loose |= !control.is_some_and(|c| c.is_ascii_alphabetic());
                if control.is_none() {
                    self.rest = before;
                }
                Some(control.map_or('\\'.into(), |c| u32::from(c) % 32))
            }
            '0'..='7' => {
                self.is_loose |=
                    letter != '0' || self.rest.starts_with(|c: char| c.is_ascii_digit());
                self.rest = before;
                let longest = if letter < '4' { 3 } else { 2 };
                (1..=longest).rev().find_map(|length| self.digits(length, 8))
            }
            'x' => self.digits(2, 16).or_else(|| self.braced().inspect(|_| self.is_loose = true)),
            'U' => self.digits(8, 16).inspect(|_| self.is_loose = true),
            'u' => self.braced().or_else(|| self.code_units()),
            '-' if in_class => Some('-'.into()),
            _ => "^$\\.*+?()[]{}|/".contains(letter).then_some(letter.into()),
        };
        self.is_loose |= point.is_none();
        Ok(Escaped::Point(point.unwrap_or(letter.into())))
    }

    /// The items up to the closing bracket.
    pub(super) fn class(&mut self) -> Reading<Vec<Item>> {
        let mut items = Vec::new();
        // In Python no class is empty, so a bracket that comes first is a member.
        while self.flags.python && items.is_empty() || !self.eat("]") {
            let is_operation = ["&&", "--", "~~"].iter().any(|sign| self.rest.starts_with(sign));
            let is_nested = self.rest.starts_with('[') && !self.rest.starts_with("[:");
            self.has_set_operation |= self.flags.python && (is_operation || is_nested);
            if self.rest.starts_with("&&[") || self.rest.starts_with("--[") {
                return Err("JavaScript has no operations on classes; use a look-ahead");
            }
            let first = self.class_atom()?;
            if self.rest.starts_with("-]") || !self.eat("-") {
                items.push(first.into());
                continue;
            }
            match (first, self.class_atom()?) {
                (Escaped::Point(first), Escaped::Point(last)) if first > last => {
                    return Err("a range of characters is out of order");
                }
                (Escaped::Point(first), Escaped::Point(last)) => {
                    items.push(Item::Range(first, last))
                }
                (first, last) => {
                    self.is_loose = true;
                    items.extend([first.into(), Item::Ranges("--"), last.into()]);
                }
            }
        }
        Ok(items)
    }

    fn class_atom(&mut self) -> Reading<Escaped> {
        let posix = self.rest.strip_prefix("[:").and_then(|rest| {
            let (name, rest) = rest.split_once(":]")?;
            Some((Item::posix(name.trim_start_matches('^'))?.negated(name.starts_with('^')), rest))
        });
        if let Some((item, rest)) = posix {
            (self.rest, self.is_loose) = (rest, true);
            return Ok(Escaped::Set(item));
        }
        match self.next().ok_or("a \"[\" is not closed")? {
            '\\' => self.escaped(true),
            c => Ok(Escaped::Point(c.into())),
        }
    }

    fn property(&mut self) -> Option<Item> {
        if !self.eat("{") {
            self.is_loose = true;
            return Item::property(&self.next()?.to_string());
        }
        let name = self.until("}")?;
        Item::property(name)
            .or_else(|| Item::loose_property(name).inspect(|_| self.is_loose = true))
    }

    fn digits(&mut self, length: usize, radix: u32) -> Option<u32> {
        let (digits, rest) = self.rest.split_at_checked(length)?;
        let number =
            u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
        self.rest = rest;
        Some(number)
    }

    fn braced(&mut self) -> Option<u32> {
        let (digits, rest) = self.rest.strip_prefix('{')?.split_once('}')?;
        let point = u32::from_str_radix(digits, 16).ok().filter(|&point| point <= char::MAX.into());
        point.filter(|_| !digits.starts_with('+')).inspect(|_| self.rest = rest)
    }

    /// Four hex digits, or two such escapes that are a surrogate pair.
    fn code_units(&mut self) -> Option<u32> {
        let (high, after_high) = (self.digits(4, 16)?, self.rest);
        match self.eat("\\u").then(|| self.digits(4, 16)).flatten() {
            Some(low @ 0xdc00..0xe000) if (0xd800..0xdc00).contains(&high) => {
                Some(0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00))
            }
            _ => {
                self.rest = after_high;
                Some(high)
            }
        }
    }
}
