//! Sets of characters.

use icu_properties::{
    CodePointMapData, CodePointSetData, CodePointSetDataBorrowed, PropertyParser,
    props::{GeneralCategory, GeneralCategoryGroup, Script},
    script::ScriptWithExtensions,
};

/// Pairs of characters, each the first and the last of a range.
type Ranges = &'static str;

pub(super) const DIGIT: Ranges = "09";
pub(super) const WORD: Ranges = "09AZ__az";
pub(super) const LINE_END: Ranges = "\n\n\r\r\u{2028}\u{2029}";
pub(super) const SPACE: Ranges = "\t\r  \u{a0}\u{a0}\u{1680}\u{1680}\u{2000}\u{200a}\u{2028}\u{2029}\u{202f}\u{202f}\u{205f}\u{205f}\u{3000}\u{3000}\u{feff}\u{feff}";

const POSIX: [(&str, Ranges); 14] = [
    ("alnum", "09AZaz"),
    ("alpha", "AZaz"),
    ("ascii", "\0\x7f"),
    ("blank", "\t\t  "),
    ("cntrl", "\0\x1f\x7f\x7f"),
    ("digit", DIGIT),
    ("graph", "!~"),
    ("lower", "az"),
    ("print", " ~"),
    ("punct", "!/:@[`{~"),
    ("space", "\t\r  "),
    ("upper", "AZ"),
    ("word", WORD),
    ("xdigit", "09AFaf"),
];

/// One part of a class.
#[derive(Debug, Clone)]
pub(super) enum Item {
    /// Code points, since an escape can name a surrogate.
    Range(u32, u32),
    Ranges(Ranges),
    Category(GeneralCategoryGroup),
    Script(Script),
    ScriptExtension(Script),
    Property(CodePointSetDataBorrowed<'static>),
    Not(Box<Item>),
    Union(Vec<Item>),
}

impl Item {
    /// What `\p{name}` stands for.
    pub(super) fn property(name: &str) -> Option<Self> {
        let category = |name| {
            PropertyParser::<GeneralCategoryGroup>::new().get_strict(name).map(Self::Category)
        };
        let script = |name| PropertyParser::<Script>::new().get_strict(name);
        match name.split_once('=') {
            Some(("General_Category" | "gc", value)) => category(value),
            Some(("Script" | "sc", value)) => script(value).map(Self::Script),
            Some(("Script_Extensions" | "scx", value)) => script(value).map(Self::ScriptExtension),
            Some(_) => None,
            None if name == "Any" => Some(Self::Range(0, char::MAX.into())),
            None if name == "ASCII" => Self::posix("ascii"),
            None if name == "Assigned" => Some(category("Cn")?.negated(true)),
            None => category(name)
                .or_else(|| CodePointSetData::new_for_ecma262(name.as_bytes()).map(Self::Property)),
        }
    }

    /// The same as other languages spell it: a script's bare name, or a name in any letter case.
    pub(super) fn loose_property(name: &str) -> Option<Self> {
        let category = PropertyParser::<GeneralCategoryGroup>::new().get_loose(name);
        let script = || PropertyParser::<Script>::new().get_loose(name).map(Self::Script);
        category.map(Self::Category).or_else(script)
    }

    /// What `[:name:]` stands for.
    pub(super) fn posix(name: &str) -> Option<Self> {
        POSIX.iter().find(|(known, _)| *known == name).map(|(_, ranges)| Self::Ranges(ranges))
    }

    /// What `\d`, `\s` or `\w` stands for in Python's `re`, or else in Pydantic's engine.
    pub(super) fn unicode(letter: char, is_re: bool) -> Option<Self> {
        let (names, more): (&[&str], _) = match (letter.to_ascii_lowercase(), is_re) {
            ('d', _) => (&["Nd"], ""),
            ('s', true) => (&["White_Space"], "\x1c\x1f"),
            ('s', false) => (&["White_Space"], ""),
            ('w', true) => (&["L", "N"], "__"),
            ('w', false) => (&["Alphabetic", "M", "Nd", "Pc"], "\u{200c}\u{200d}"),
            _ => return None,
        };
        let items = names.iter().filter_map(|name| Self::property(name));
        Some(Self::Union(items.chain([Self::Ranges(more)]).collect()))
    }

    pub(super) fn negated(self, yes: bool) -> Self {
        if yes { Self::Not(self.into()) } else { self }
    }

    pub(super) fn contains(&self, c: char) -> bool {
        match self {
            Self::Range(first, last) => (*first..=*last).contains(&c.into()),
            Self::Ranges(ranges) => {
                let mut ends = ranges.chars();
                std::iter::from_fn(|| Some(ends.next()?..=ends.next()?))
                    .any(|range| range.contains(&c))
            }
            Self::Category(group) => {
                group.contains(CodePointMapData::<GeneralCategory>::new().get(c))
            }
            Self::Script(script) => CodePointMapData::<Script>::new().get(c) == *script,
            Self::ScriptExtension(script) => ScriptWithExtensions::new().has_script(c, *script),
            Self::Property(set) => set.contains(c),
            Self::Not(item) => !item.contains(c),
            Self::Union(items) => items.iter().any(|item| item.contains(c)),
        }
    }
}

/// What one character of the text is tested against.
#[derive(Debug, Clone)]
pub(super) struct Class {
    items: Vec<Item>,
    is_negated: bool,
    ignores_case: bool,
    /// The answers for ASCII, one bit each.
    ascii: u128,
}

impl Class {
    pub(super) fn new(items: Vec<Item>, is_negated: bool, ignores_case: bool) -> Self {
        let mut class = Self { items, is_negated, ignores_case, ascii: 0 };
        class.ascii = match class.items.as_slice() {
            [Item::Range(c, last)] if c == last && !is_negated && !ignores_case => {
                1_u128.checked_shl(*c).unwrap_or(0)
            }
            _ => (0..128_u8).filter(|&c| class.search(c.into())).map(|c| 1 << c).sum(),
        };
        class
    }

    pub(super) fn contains(&self, c: char) -> bool {
        if c.is_ascii() { self.ascii >> u32::from(c) & 1 == 1 } else { self.search(c) }
    }

    /// The ticks that testing this character takes.
    pub(super) fn cost(&self, c: char) -> usize {
        if c.is_ascii() { 1 } else { 1 + self.items.len() }
    }

    fn search(&self, c: char) -> bool {
        let has = |c| self.items.iter().any(|item| item.contains(c));
        let found = has(c) || (self.ignores_case && other_cases(c).into_iter().any(has));
        found != self.is_negated
    }
}

/// A character in lower and in upper case, where each is one character.
pub(super) fn other_cases(c: char) -> [char; 2] {
    fn sole(mut mapped: impl ExactSizeIterator<Item = char>, c: char) -> char {
        if mapped.len() == 1 { mapped.next().unwrap_or(c) } else { c }
    }
    // Unicode's folding, unlike its upper case, keeps the dotless i apart from I.
    let upper = if c == 'ı' { c } else { sole(c.to_uppercase(), c) };
    let lower = sole(upper.to_lowercase(), c);
    [lower, if c == 'ı' { c } else { sole(lower.to_uppercase(), upper) }]
}
