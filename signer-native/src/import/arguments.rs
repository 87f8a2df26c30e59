//! The text arguments that a schema describes, wherever they are nested, and the words in names.

use serde_json::Value;
use toolstamp_verifier::json::child_pointer;

/// How many schemas one walk visits. References can make a small schema describe endless places;
/// the largest public tool has about 100.
const MAX_VISITS: usize = 10_000;
/// How many schemas a walk may be inside at once, which bounds its recursion.
const MAX_DEPTH: usize = 64;

/// A place in a call's arguments that can hold text.
pub(super) struct Argument<'a> {
    /// As a target names it, with `*` for every element.
    pub(super) pointer: String,
    /// The words of the nearest property's name.
    pub(super) words: Vec<String>,
    pub(super) description: &'a str,
    pub(super) format: Option<&'a str>,
    pub(super) default: Option<&'a str>,
    pub(super) required: bool,
}

/// What a walk found, and whether that is everything.
pub(super) struct Arguments<'a> {
    pub(super) found: Vec<Argument<'a>>,
    pub(super) complete: bool,
    root: &'a Value,
    inside: Vec<&'a Value>,
    visits: usize,
}

/// What a schema inherits from those around it.
#[derive(Clone, Copy)]
struct Place<'a, 'p> {
    pointer: &'p str,
    name: &'a str,
    description: &'a str,
    default: Option<&'a str>,
    required: bool,
}

impl<'a> Arguments<'a> {
    pub(super) fn of(root: &'a Value) -> Self {
        let mut walk =
            Self { found: Vec::new(), complete: true, root, inside: Vec::new(), visits: 0 };
        let top = Place { pointer: "", name: "", description: "", default: None, required: true };
        walk.visit(root, top);
        walk
    }

    pub(super) fn at(&self, pointer: &str) -> Option<&Argument<'a>> {
        self.found.iter().find(|argument| argument.pointer == pointer)
    }

    fn visit(&mut self, schema: &'a Value, mut place: Place<'a, '_>) {
        self.visits += 1;
        let recursive = self.inside.iter().any(|outer| std::ptr::eq(*outer, schema));
        if recursive || self.visits > MAX_VISITS || self.inside.len() == MAX_DEPTH {
            self.complete = false;
            return;
        }
        let text = |keyword| schema.get(keyword).and_then(Value::as_str);
        place.description = text("description").unwrap_or(place.description);
        place.default = text("default").or(place.default);
        if holds_free_text(schema) && self.at(place.pointer).is_none() {
            self.found.push(Argument {
                pointer: place.pointer.into(),
                words: words(place.name),
                description: place.description,
                format: text("format"),
                default: place.default,
                required: place.required,
            });
        }
        self.inside.push(schema);
        self.descend(schema, place);
        self.inside.pop();
    }

    fn descend(&mut self, schema: &'a Value, place: Place<'a, '_>) {
        let list = |keyword| schema.get(keyword).and_then(Value::as_array).into_iter().flatten();
        let reference = schema.get("$ref").and_then(|to| to.as_str()?.strip_prefix('#'));
        let referred = reference.and_then(|pointer| self.root.pointer(pointer));
        for branch in list("allOf").chain(list("anyOf")).chain(list("oneOf")).chain(referred) {
            self.visit(branch, place);
        }
        if let Some(items) = schema.get("items") {
            let pointer = &format!("{}/*", place.pointer);
            self.visit(items, Place { pointer, default: None, ..place });
        }
        let properties = schema.get("properties").and_then(Value::as_object);
        for (name, property) in properties.into_iter().flatten().take(MAX_VISITS) {
            let pointer = &child_pointer(place.pointer, name);
            let required = place.required && list("required").any(|listed| listed == name);
            self.visit(property, Place { pointer, name, description: "", default: None, required });
        }
    }
}

/// A choice among fixed values is no path or address that a caller picks.
fn holds_free_text(schema: &Value) -> bool {
    let is_text = match schema.get("type") {
        Some(Value::Array(types)) => types.iter().any(|kind| kind == "string"),
        Some(kind) => kind == "string",
        None => ["$ref", "allOf", "anyOf", "oneOf", "items", "properties"]
            .iter()
            .all(|keyword| schema.is_object() && schema.get(keyword).is_none()),
    };
    is_text && schema.get("enum").is_none() && schema.get("const").is_none()
}

/// The lower-case words of a name or a sentence: `repoPath`, `repo_path` and `Repo path` are alike.
pub(super) fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in text.chars() {
        if after_lower && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lower = c.is_ascii_lowercase();
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Whether one of the words is in a list that is written with spaces between its entries.
pub(super) fn any_of(words: &[String], list: &str) -> bool {
    words.iter().any(|word| list.split(' ').any(|listed| listed == word))
}
