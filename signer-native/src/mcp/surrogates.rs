//! JSON as JavaScript and Python write it, which may hold half of a surrogate pair.

/// A program that cuts text by its UTF-16 length can leave half of a pair. That half becomes U+FFFD,
/// as it does when that program writes the text anywhere else.
pub(crate) fn well_formed(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut whole, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(start) = rest.find('\\') {
        let (plain, escape) = rest.split_at(start);
        let (length, is_half) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, false),
            (Some(0xd800..0xe000), _) => (6, true),
            _ => (2, false),
        };
        let Some((escape, after)) = escape.split_at_checked(length) else { break };
        whole.extend([plain, if is_half { "\\ufffd" } else { escape }]);
        rest = after;
    }
    whole + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_half_a_pair_is_replaced() {
        let read = |text| serde_json::from_str::<String>(&well_formed(text)).unwrap();
        assert_eq!(read(r#""\ud83d\ude00 \\ud83d \n\u00e9""#), "😀 \\ud83d \né");
        assert_eq!(read(r#""\ude00\ud83d\ud83d\ude00\ud83d""#), "\u{fffd}\u{fffd}😀\u{fffd}");
        assert_eq!(well_formed("\\é\\"), "\\é\\");
    }
}
