//! Shows other people's text so that it cannot hide anything or steer a terminal.

use std::borrow::Cow;

use icu_normalizer::DecomposingNormalizerBorrowed;
use icu_properties::{CodePointSetData, props::DefaultIgnorableCodePoint};

/// How much of a value a message repeats.
const QUOTED_CHARS: usize = 200;

/// Whether a reader would miss this character or be misled by it: controls, bidirectional marks,
/// zero-width and tag characters, and every blank other than the plain space.
pub fn is_invisible(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control();
    }
    c.is_control()
        || c.is_whitespace()
        || matches!(c, '\u{2800}' | '\u{fff9}'..='\u{fffb}')
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
}

/// The text with each invisible character, line breaks too, written as an escape like `\u{202e}`.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_invisible) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_invisible(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// The start of the text, made [`visible`] and put in double quotes, for use inside a message.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", visible(&shortened(text, QUOTED_CHARS)))
}

/// One spelling for all that differ only in letter case, composition or invisible characters.
pub(crate) fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let decomposed = DecomposingNormalizerBorrowed::new_nfd().normalize(text);
    let ignorable = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let seen = decomposed.chars().filter(|c| !ignorable.contains(*c));
    seen.flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}

pub(crate) fn shortened(text: &str, chars: usize) -> String {
    let mut rest = text.chars();
    let mut start: String = rest.by_ref().take(chars).collect();
    start.extend(rest.next().map(|_| '…'));
    start
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelt_out_and_ordinary_ones_kept() {
        assert_eq!(visible("Grüße, 世界"), "Grüße, 世界");
        assert_eq!(
            visible("a\u{1b}[2J\n\u{202e}\u{200b}\u{e0041}\u{3164}\u{a0}\u{9b}"),
            r"a\u{1b}[2J\n\u{202e}\u{200b}\u{e0041}\u{3164}\u{a0}\u{9b}"
        );
    }

    #[test]
    fn a_long_value_is_cut_in_a_message() {
        assert_eq!(quoted(&"é".repeat(201)), format!("\"{}…\"", "é".repeat(200)));
    }
}
