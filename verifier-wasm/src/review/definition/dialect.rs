//! Keeps the meaning of patterns that were written for Python, by starting them with `(?u)`.

use serde_json::{Map, Value};

use crate::base::{
    pattern::{MAX_INSTRUCTIONS, PYTHON, Pattern},
    schema::keyword::{outline, rewrite},
    text::quoted,
};

/// Without one of these, a pattern means the same in both languages.
const DIFFERENCES: [&str; 10] = ["\\", ".", "[]", "[^]", "{,", "(?", "[[", "&&", "--", "~~"];

/// Marks the patterns that are Python's, and returns a sentence for each that may be.
pub(super) fn mark_patterns(schema: &mut Value, is_python: bool) -> Vec<String> {
    let (is_python, mut doubts) = (is_python || is_pydantic(schema), Vec::new());
    let mut room = MAX_INSTRUCTIONS;
    let mut marked = |source: &str| {
        let has = |spellings: &[&str]| spellings.iter().any(|one| source.contains(one));
        let mut is_standard =
            || Pattern::compile(source, &mut room).is_ok_and(|one| one.is_standard());
        if source.starts_with(PYTHON) {
            return source.to_owned();
        }
        if is_python && has(&DIFFERENCES) || has(&["[]", "[^]", "{,", "(?P"]) && !is_standard() {
            return format!("{PYTHON}{source}");
        }
        if has(&["\\w", "\\W", "\\b", "\\B"]) {
            doubts.push(format!(
                "the pattern {} is read as JavaScript's, where a word is ASCII; if it is Python's, start it with {PYTHON}",
                quoted(source)
            ));
        }
        source.to_owned()
    };
    rewrite(schema, "", &mut |_, schema| {
        if let Some(Value::String(source)) = schema.get_mut("pattern") {
            *source = marked(source);
        }
        if let Some(Value::Object(named)) = schema.get_mut("patternProperties") {
            let each =
                std::mem::take(named).into_iter().map(|(source, one)| (marked(&source), one));
            *named = each.collect::<Map<_, _>>();
        }
    });
    doubts
}

/// Pydantic gives each property a title, which it makes from the name: `order_id` is "Order Id".
fn is_pydantic(schema: &Value) -> bool {
    let schemas = outline(schema);
    let properties = schemas.iter().filter_map(|(_, one)| one.get("properties")?.as_object());
    let mut titled = properties
        .flatten()
        .filter_map(|(name, one)| Some((name, one.get("title")?.as_str()?)))
        .peekable();
    let is_made = |(name, title): (&String, &str)| {
        title.starts_with(char::is_uppercase) && title.replace(' ', "_").eq_ignore_ascii_case(name)
    };
    titled.peek().is_some() && titled.all(is_made)
}
