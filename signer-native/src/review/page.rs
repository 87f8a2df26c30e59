//! Lays out a review. All text passes through [`visible`], and a tool's own words stand behind a
//! bar, so that they cannot pass for ours.

use std::fmt;

use anstyle::Style;
use serde_json::{Map, Value};
use toolstamp_verifier::text::visible;

use crate::terminal::{FAINT, paint};

const WIDEST: usize = 100;
const LABEL: usize = 10;

pub(crate) struct Page {
    lines: Vec<String>,
    width: usize,
}

impl Page {
    pub(crate) fn new() -> Self {
        let columns = terminal_size::terminal_size().map(|(width, _)| usize::from(width.0));
        Self { lines: Vec::new(), width: columns.unwrap_or(WIDEST).clamp(40, WIDEST) }
    }

    /// All that a new document says, a member or an entry at a time.
    pub(super) fn of_members(members: &Map<String, Value>) -> Self {
        let mut page = Self::new();
        for (name, value) in members {
            match (name.as_str(), value) {
                ("kind" | "signature", _) => {}
                ("description", Value::String(text)) => page.words(text),
                (_, Value::Array(entries)) if entries.iter().any(Value::is_object) => {
                    entries.iter().for_each(|entry| page.fact(FAINT, name, &plain(entry)));
                }
                _ => page.fact(FAINT, name, &plain(value)),
            }
        }
        page
    }

    /// A line whose foreign text is visible already.
    pub(super) fn line(&mut self, line: impl fmt::Display) {
        self.lines.push(line.to_string());
    }

    pub(super) fn fact(&mut self, style: Style, label: &str, text: &str) {
        let label = format!("  {} ", paint(style, format_args!("{:LABEL$}", visible(label))));
        self.wrapped(&label, &" ".repeat(LABEL + 3), &visible(text));
    }

    /// What the model will read.
    pub(super) fn words(&mut self, text: &str) {
        for line in text.lines().map(str::trim_end).filter(|line| !line.is_empty()) {
            self.painted_words(&visible(line));
        }
    }

    pub(super) fn painted_words(&mut self, line: &str) {
        let bar = format!("{}{} ", " ".repeat(LABEL + 3), paint(FAINT, '│'));
        self.wrapped(&bar, &bar, line);
    }

    fn wrapped(&mut self, first: &str, later: &str, text: &str) {
        let options =
            textwrap::Options::new(self.width).initial_indent(first).subsequent_indent(later);
        let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
        self.lines.extend(textwrap::wrap(text, options).into_iter().map(Into::into));
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines.join("\n"))
    }
}

/// A value without JSON's punctuation, where that leaves no doubt about where its parts end.
pub(super) fn plain(value: &Value) -> String {
    let inner = |value: &Value| match value {
        Value::String(text) if text.is_empty() || text.contains([' ', ',', '"']) => {
            value.to_string()
        }
        Value::Object(_) | Value::Array(_) => format!("({})", plain(value)),
        _ => plain(value),
    };
    match value {
        Value::String(text) => text.clone(),
        Value::Array(elements) => elements.iter().map(inner).collect::<Vec<_>>().join(" "),
        Value::Object(members) => {
            let each = members.iter().map(|(name, member)| format!("{name}={}", inner(member)));
            each.collect::<Vec<_>>().join(" ")
        }
        _ => value.to_string(),
    }
}
